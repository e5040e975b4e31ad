#include "taped_layer.h"

#include <cmath>
#include <optional>

namespace polyseme {
namespace {

// With fewer rows than this, a worker would only wait for the weights.
constexpr int kRowsPerWorker = 6;

}  // namespace

// One direction's forward pass.
class TapedLayer::Forward {
 public:
  Forward(const TapedLayer& layer, int direction, Weights weights, const float* bias,
          const float* inputs, Carried state, float* outputs)
      : layer_(layer),
        tape_(layer.tapes_[direction]),
        dim_(layer.shape_.dim),
        cell_dim_(layer.shape_.cell_dim),
        first_(direction * layer.shape_.n_positions()),
        weights_{weights.gates + direction * 8 * dim_ * cell_dim_,
                 weights.projection + direction * dim_ * cell_dim_},
        bias_(bias + direction * 4 * cell_dim_),
        inputs_(inputs),
        state_(layer.part_of(state, direction)),
        outputs_(outputs) {}

  void pack(const Resources& resources) {
    const int dim = int(dim_), cell_dim = int(cell_dim_);
    const Format& format = layer_.format_;
    gates_.emplace(format, MatrixView{weights_.gates, 2 * dim, 4 * cell_dim}, bias_, 4, resources);
    projection_.emplace(format, MatrixView{weights_.projection, cell_dim, dim}, nullptr, 1,
                        resources);
  }

  void run(const Worker& worker) const {
    const Shape& shape = layer_.shape_;
    const int capacity = layer_.rows_at(0, worker).size();
    PackedRows joined(layer_.format_, capacity, 2 * shape.dim);
    PackedRows gated(layer_.format_, capacity, shape.cell_dim);
    const Buffer<float> panel(std::size_t(capacity) * kPanelWidth), values(capacity * cell_dim_);

    for (int step = 0; step < layer_.n_steps(); ++step) {
      const Range rows = layer_.rows_at(step, worker);
      const int n_rows = rows.size();
      const std::size_t position = first_ + shape.step_starts[step] + rows.begin;
      const std::size_t slot = (layer_.records_ ? shape.step_starts[step] : 0) + rows.begin;
      float* const cells = state_.cells + rows.begin * cell_dim_;
      float* const hidden = state_.hidden + rows.begin * dim_;
      float* const unclipped = tape_.unclipped.data() + slot * dim_;

      for (int r = 0; r < n_rows; ++r) {
        if (layer_.fresh_[position + r]) {
          std::fill_n(cells + r * cell_dim_, cell_dim_, 0.0f);
          std::fill_n(hidden + r * dim_, dim_, 0.0f);
        }
        float* const row = tape_.joined.data() + (slot + r) * 2 * dim_;
        std::copy_n(inputs_ + (position + r) * dim_, dim_, row);
        std::copy_n(hidden + r * dim_, dim_, row + dim_);
        joined.set(r, row);
      }
      const std::size_t row_bytes = layer_.gates_.row_bytes;
      std::byte* slopes = tape_.slopes.data() + slot * gates_->n_panels() * row_bytes;
      for (int p = 0; p < gates_->n_panels(); ++p, slopes += n_rows * row_bytes) {
        gates_->apply(p, joined, n_rows, panel.data(), kPanelWidth);
        layer_.gates_.record(panel.data(), n_rows, shape.cell_clip, cells + p * kPanelCells,
                             values.data() + p * kPanelCells, cell_dim_, slopes);
      }
      std::copy_n(values.data(), n_rows * cell_dim_, tape_.gated.data() + slot * cell_dim_);
      for (int r = 0; r < n_rows; ++r) gated.set(r, values.data() + r * cell_dim_);
      projection_->apply_all(gated, n_rows, unclipped);

      for (std::size_t i = 0; i < n_rows * dim_; ++i)
        hidden[i] = std::clamp(unclipped[i], -shape.projection_clip, shape.projection_clip);
      std::copy_n(hidden, n_rows * dim_, outputs_ + position * dim_);
      worker.check();
    }
  }

 private:
  const TapedLayer& layer_;
  const Tape& tape_;
  const std::size_t dim_, cell_dim_, first_;
  const Weights weights_;
  const float* const bias_;
  const float* const inputs_;
  const Carried state_;
  float* const outputs_;
  std::optional<PackedMatrix> gates_, projection_;
};

// One direction's backward pass. The weights' gradients are formed for a span of steps at once,
// which makes a deep product of them, while that span's gate gradients are still in the cache.
class TapedLayer::Backward {
 public:
  Backward(const TapedLayer& layer, int direction, Weights weights, const float* output_grads,
           Carried state_grads, float* input_grads, WeightGradients grads)
      : layer_(layer),
        tape_(layer.tapes_[direction]),
        dim_(layer.shape_.dim),
        cell_dim_(layer.shape_.cell_dim),
        first_(direction * layer.shape_.n_positions()),
        span_(std::max(kBlockDepth, layer.shape_.n_rows)),
        weights_{weights.gates + direction * 8 * dim_ * cell_dim_,
                 weights.projection + direction * dim_ * cell_dim_},
        output_grads_(output_grads),
        state_grads_(layer.part_of(state_grads, direction)),
        input_grads_(input_grads),
        grads_{grads.gates + direction * 8 * dim_ * cell_dim_,
               grads.bias + direction * 4 * cell_dim_,
               grads.projection + direction * dim_ * cell_dim_},
        gate_grads_(span_ * 4 * cell_dim_),
        projected_grads_(span_ * dim_) {}

  void pack(const Resources& resources) {
    const int dim = int(dim_), cell_dim = int(cell_dim_);
    const Transposed gates({weights_.gates, 2 * dim, 4 * cell_dim});
    gates_.emplace(layer_.format_, gates.view(), nullptr, 1, resources);
    const Transposed projection({weights_.projection, cell_dim, dim});
    projection_.emplace(layer_.format_, projection.view(), nullptr, 1, resources);
    std::fill_n(grads_.gates, 8 * dim_ * cell_dim_, 0.0f);
    std::fill_n(grads_.bias, 4 * cell_dim_, 0.0f);
    std::fill_n(grads_.projection, dim_ * cell_dim_, 0.0f);
  }

  void run(const Worker& worker) const {
    const std::vector<int>& starts = layer_.shape_.step_starts;
    const int capacity = layer_.rows_at(0, worker).size(), dim = int(dim_), cells = int(cell_dim_);
    Scratch scratch{{layer_.format_, capacity, dim},
                    {layer_.format_, capacity, 4 * cells},
                    Buffer<float>(capacity * std::max<std::size_t>(kPanelWidth, 2 * dim_))};
    for (int end = layer_.n_steps(), begin = end; end > 0; end = begin) {
      while (begin > 0 && starts[end] - starts[begin - 1] <= span_) --begin;
      for (int step = end - 1; step >= begin; --step) {
        rewind(step, layer_.rows_at(step, worker), starts[begin], scratch);
        worker.check();
      }
      worker.sync();
      const int count = starts[end] - starts[begin];
      add_outer_products(layer_.format_,
                         {tape_.joined.data() + starts[begin] * 2 * dim_, count, 2 * dim},
                         {gate_grads_.data(), count, 4 * cells}, grads_.gates, grads_.bias, worker);
      add_outer_products(layer_.format_, {projected_grads_.data(), count, dim},
                         {tape_.gated.data() + starts[begin] * cell_dim_, count, cells},
                         grads_.projection, nullptr, worker);
      worker.sync();
    }
  }

 private:
  struct Scratch {
    PackedRows projected, gates;
    Buffer<float> values;
  };

  void rewind(int step, Range rows, int span_start, Scratch& scratch) const {
    const int n_rows = rows.size();
    const std::size_t slot = layer_.shape_.step_starts[step] + rows.begin, position = first_ + slot;
    float* const cell_grads = state_grads_.cells + rows.begin * cell_dim_;
    float* const hidden_grads = state_grads_.hidden + rows.begin * dim_;
    float* const projected = projected_grads_.data() + (slot - span_start) * dim_;
    float* const gates = gate_grads_.data() + (slot - span_start) * 4 * cell_dim_;
    float* const values = scratch.values.data();

    const float* const unclipped = tape_.unclipped.data() + slot * dim_;
    const float limit = layer_.shape_.projection_clip;
    for (std::size_t i = 0; i < n_rows * dim_; ++i) {
      const float total = output_grads_[position * dim_ + i] + hidden_grads[i];
      projected[i] = std::abs(unclipped[i]) <= limit ? total : 0.0f;
    }
    for (int r = 0; r < n_rows; ++r) scratch.projected.set(r, projected + r * dim_);

    const std::size_t row_bytes = layer_.gates_.row_bytes;
    const std::byte* slopes = tape_.slopes.data() + slot * (cell_dim_ / kPanelCells) * row_bytes;
    for (std::size_t cell = 0; cell < cell_dim_;
         cell += kPanelCells, slopes += n_rows * row_bytes) {
      if (cell % kPanelWidth == 0)
        projection_->apply(int(cell / kPanelWidth), scratch.projected, n_rows, values, kPanelWidth);
      layer_.gates_.rewind(slopes, n_rows, values + cell % kPanelWidth, cell_grads + cell,
                           gates + cell, cell_dim_);
    }
    for (int r = 0; r < n_rows; ++r) scratch.gates.set(r, gates + r * 4 * cell_dim_);
    gates_->apply_all(scratch.gates, n_rows, values);

    for (int r = 0; r < n_rows; ++r) {
      std::copy_n(values + r * 2 * dim_, dim_, input_grads_ + (position + r) * dim_);
      std::copy_n(values + r * 2 * dim_ + dim_, dim_, hidden_grads + r * dim_);
      if (layer_.fresh_[position + r]) {
        std::fill_n(cell_grads + r * cell_dim_, cell_dim_, 0.0f);
        std::fill_n(hidden_grads + r * dim_, dim_, 0.0f);
      }
    }
  }

  const TapedLayer& layer_;
  const Tape& tape_;
  const std::size_t dim_, cell_dim_, first_;
  const int span_;
  const Weights weights_;
  const float* const output_grads_;
  const Carried state_grads_;
  float* const input_grads_;
  const WeightGradients grads_;
  const Buffer<float> gate_grads_, projected_grads_;  // of one span
  std::optional<PackedMatrix> gates_, projection_;    // transposed
};

TapedLayer::TapedLayer(const Format& format, const GateTape& gates, Shape shape, const bool* fresh,
                       bool records, Resources resources)
    : format_(format),
      gates_(gates),
      shape_(std::move(shape)),
      fresh_(fresh, fresh + 2 * shape_.n_positions()),
      records_(records),
      resources_(std::move(resources)) {
  const std::size_t n_slots = records ? shape_.n_positions() : shape_.n_rows;
  for (int direction = 0; direction < 2; ++direction)
    tapes_.push_back(
        {Buffer<float>(n_slots * 2 * shape_.dim), Buffer<float>(n_slots * shape_.cell_dim),
         Buffer<float>(n_slots * shape_.dim),
         Buffer<std::byte>(n_slots * shape_.cell_dim / kPanelCells * gates.row_bytes)});
}

Range TapedLayer::rows_at(int step, const Worker& worker) const {
  const int n_active = shape_.step_starts[step + 1] - shape_.step_starts[step];
  const auto [begin, end] = worker.share(shape_.step_starts[1]);
  return {std::min(begin, n_active), std::min(end, n_active)};
}

TapedLayer::Carried TapedLayer::part_of(Carried both, int direction) const {
  const std::size_t row = std::size_t(direction) * shape_.n_rows;
  return {both.cells + row * shape_.cell_dim, both.hidden + row * shape_.dim};
}

// Both passes divide the rows in the same way, as the layout of the slopes needs.
template <class Pass>
void TapedLayer::run(Pass (&passes)[2], int n_products) const {
  const double work = 2.0 * 9 * shape_.dim * shape_.cell_dim * shape_.n_positions();
  const int n_threads = useful_threads(resources_, work), n_teams = std::min(n_threads, 2);
  const int n_packers = n_threads / n_teams;
  const int team_size = std::min(n_packers, ceil_div(shape_.step_starts[1], kRowsPerWorker));
  run_teams(n_teams, team_size, n_products * work, resources_, [&](int team, const Worker& worker) {
    for (int direction = team; direction < 2; direction += n_teams) {
      if (worker.leads()) passes[direction].pack({n_packers, [] {}});
      worker.sync();
      passes[direction].run(worker);
    }
  });
}

void TapedLayer::forward(Weights weights, const float* bias, const float* inputs, Carried state,
                         float* outputs) {
  Forward passes[] = {{*this, 0, weights, bias, inputs, state, outputs},
                      {*this, 1, weights, bias, inputs, state, outputs}};
  run(passes, 1);
  has_run_ = true;
}

void TapedLayer::backward(Weights weights, const float* output_grads, Carried state_grads,
                          float* input_grads, WeightGradients grads) const {
  Backward passes[] = {{*this, 0, weights, output_grads, state_grads, input_grads, grads},
                       {*this, 1, weights, output_grads, state_grads, input_grads, grads}};
  run(passes, 2);
}

}  // namespace polyseme
