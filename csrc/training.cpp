// The binding for training, which nn/kernels.py makes into PyTorch functions.

#include <climits>

#include "binding.h"
#include "taped_layer.h"

namespace polyseme {
namespace {

constexpr double kCostOfWindows = 100;  // one tap of one filter over one word, in multiply-adds

Resources borrowed(int n_threads) {
  Resources threads = resources(n_threads);
  threads.borrows_threads = true;
  return threads;
}

// Runs task(range) on shares of `count` things.
template <class Task>
void divide(std::size_t count, double work, int n_threads, Task task) {
  const Resources threads = borrowed(n_threads);
  const Unlocked unlock;
  run_teams(1, useful_threads(threads, work), work, threads,
            [&](int, const Worker& worker) { task(worker.share(int(count))); });
}

void make_taped_layer(TapedLayer* self, const std::string& isa, const std::string& precision,
                      int dim, int cell_dim, int n_rows, const std::vector<int>& step_sizes,
                      Array<const bool, 2> fresh, std::optional<float> cell_clip,
                      std::optional<float> projection_clip, bool records, int n_threads) {
  require(precision != "int8", "there is no training in int8");
  require(dim > 0 && cell_dim > 0 && cell_dim % kPanelWidth == 0, "the cells don't fill panels");
  require(!step_sizes.empty() && step_sizes.back() > 0 && step_sizes.front() <= n_rows &&
              std::is_sorted(step_sizes.rbegin(), step_sizes.rend()),
          "the steps don't shrink");
  std::vector<int> starts{0};
  for (const int size : step_sizes) {
    require(size < INT_MAX - starts.back(), "there are too many positions");
    starts.push_back(starts.back() + size);
  }
  require_shape("fresh", fresh, 2, starts.back());
  const Kernels& kernels = find_kernels(isa);
  new (self) TapedLayer(
      find_format(isa, precision),
      *(precision == "float32" ? kernels.float32_tape : kernels.bfloat16_tape),
      {dim, cell_dim, n_rows, std::move(starts), limit_of(cell_clip), limit_of(projection_clip)},
      fresh.data(), records, borrowed(n_threads));
}

// Both passes take the weights, turn one sequence into another, and update a state.
void check_pass(const TapedLayer::Shape& shape, const Input<3>& weights, const Input<3>& projection,
                const Input<3>& from, const Output<3>& cells, const Output<3>& hidden,
                const Output<3>& to) {
  require_shape("weights", weights, 2, 2 * shape.dim, 4 * shape.cell_dim);
  require_shape("projection", projection, 2, shape.cell_dim, shape.dim);
  require_shape("a sequence", from, 2, shape.n_positions(), shape.dim);
  require_shape("cells", cells, 2, shape.n_rows, shape.cell_dim);
  require_shape("hidden", hidden, 2, shape.n_rows, shape.dim);
  require_shape("a sequence", to, 2, shape.n_positions(), shape.dim);
}

void forward(TapedLayer& self, Input<3> weights, Input<3> projection, Input<2> bias,
             Input<3> inputs, Output<3> cells, Output<3> hidden, Output<3> outputs) {
  check_pass(self.shape(), weights, projection, inputs, cells, hidden, outputs);
  require_shape("bias", bias, 2, 4 * self.shape().cell_dim);
  const Unlocked unlock;
  self.forward({weights.data(), projection.data()}, bias.data(), inputs.data(),
               {cells.data(), hidden.data()}, outputs.data());
}

void backward(const TapedLayer& self, Input<3> weights, Input<3> projection, Input<3> output_grads,
              Output<3> cell_grads, Output<3> hidden_grads, Output<3> input_grads,
              Output<3> weight_grads, Output<3> projection_grads, Output<2> bias_grads) {
  const TapedLayer::Shape& shape = self.shape();
  require(self.can_go_back(), "no forward pass was recorded");
  check_pass(shape, weights, projection, output_grads, cell_grads, hidden_grads, input_grads);
  require_shape("weight_grads", weight_grads, 2, 2 * shape.dim, 4 * shape.cell_dim);
  require_shape("projection_grads", projection_grads, 2, shape.dim, shape.cell_dim);
  require_shape("bias_grads", bias_grads, 2, 4 * shape.cell_dim);
  const Unlocked unlock;
  self.backward({weights.data(), projection.data()}, output_grads.data(),
                {cell_grads.data(), hidden_grads.data()}, input_grads.data(),
                {weight_grads.data(), bias_grads.data(), projection_grads.data()});
}

using Characters = Array<const std::int32_t, 2>;

// taps[k][c] holds each filter's response to character c at offset k of a window.
void find_best_windows(const std::string& isa, Input<3> taps, Characters characters, Ids lengths,
                       Output<2> responses, Array<std::int32_t, 2> windows, int n_threads) {
  const int width = int(taps.shape(0)), n_characters = int(taps.shape(1));
  const std::size_t n_filters = taps.shape(2), n_positions = characters.shape(1);
  require(n_filters % kPanelCells == 0, "the filters don't fill vectors");
  require(int(n_positions) >= width, "words are shorter than a filter");
  require_below("a character", characters, n_characters);
  require_below("a length", lengths, INT_MAX);
  require_shape("characters", characters, lengths.size(), n_positions);
  require_shape("responses", responses, lengths.size(), n_filters);
  require_shape("windows", windows, lengths.size(), n_filters);
  const Kernels& kernels = find_kernels(isa);
  divide(lengths.size(), kCostOfWindows * width * responses.size(), n_threads, [&](Range words) {
    for (std::size_t word = words.begin; word < std::size_t(words.end); ++word)
      kernels.find_best_windows(
          taps.data(), width, n_characters, int(n_filters), characters.data() + word * n_positions,
          std::min(lengths(word), int(n_positions) - width) + 1,
          responses.data() + word * n_filters, windows.data() + word * n_filters);
  });
}

// Adds each response's gradient to the taps that its best window read.
void credit_windows(Input<2> response_grads, Characters characters, Characters windows,
                    Output<3> tap_grads, int n_threads) {
  const std::size_t width = tap_grads.shape(0), n_characters = tap_grads.shape(1);
  const std::size_t n_filters = tap_grads.shape(2), n_words = characters.shape(0);
  require_shape("response_grads", response_grads, n_words, n_filters);
  require_shape("windows", windows, n_words, n_filters);
  require_below("a character", characters, int(n_characters));
  require_below("a window", windows, int(characters.shape(1)) - int(width) + 1);
  divide(width, kCostOfWindows * width * windows.size(), n_threads, [&](Range offsets) {
    for (std::size_t k = offsets.begin; k < std::size_t(offsets.end); ++k) {
      float* const taps = tap_grads.data() + k * n_characters * n_filters;
      for (std::size_t word = 0; word < n_words; ++word) {
        const std::int32_t* const read = characters.data() + word * characters.shape(1) + k;
        const std::int32_t* const best = windows.data() + word * n_filters;
        const float* const grads = response_grads.data() + word * n_filters;
        for (std::size_t filter = 0; filter < n_filters; ++filter)
          taps[read[best[filter]] * n_filters + filter] += grads[filter];
      }
    }
  });
}

constexpr int kLinearRows = 256;  // multiplied at a time, so that their packed form stays in cache

void make_linear(PackedMatrix* self, const std::string& isa, const std::string& precision,
                 Input<2> weights, Input<1> bias) {
  require(weights.size() > 0, "weights is empty");
  require_shape("bias", bias, weights.shape(1));
  new (self) PackedMatrix(find_format(isa, precision), view(weights), bias.data(), 1, resources(1));
}

void apply_linear(const PackedMatrix& matrix, Input<2> inputs, Output<2> outputs, int n_threads) {
  require(inputs.shape(0) < INT_MAX, "inputs has too many rows");
  require_shape("inputs", inputs, inputs.shape(0), matrix.depth());
  require_shape("outputs", outputs, inputs.shape(0), matrix.n_columns());
  const MatrixView x = view(inputs);
  divide(x.n_rows, double(x.n_rows) * double(matrix.n_weights()), n_threads, [&](Range share) {
    PackedRows rows(matrix.format(), kLinearRows, matrix.depth());
    for (int first = share.begin; first < share.end; first += kLinearRows) {
      const int n_rows = std::min(kLinearRows, share.end - first);
      for (int row = 0; row < n_rows; ++row) rows.set(row, x.row(first + row));
      matrix.apply_all(rows, n_rows, outputs.data() + std::size_t(first) * matrix.n_columns());
    }
  });
}

}  // namespace

void bind_training(nb::module_& module) {
  nb::class_<PackedMatrix>(module, "Linear")
      .def("__init__", make_linear, "isa"_a, "precision"_a, "weights"_a, "bias"_a)
      .def("apply", apply_linear, "inputs"_a, "outputs"_a.noconvert(), "n_threads"_a);
  module.attr("CELL_MULTIPLE") = kPanelWidth;
  module.attr("FILTER_MULTIPLE") = kPanelCells;
  nb::class_<TapedLayer>(module, "TapedLayer")
      .def("__init__", make_taped_layer, "isa"_a, "precision"_a, "dim"_a, "cell_dim"_a, "n_rows"_a,
           "step_sizes"_a, "fresh"_a, "cell_clip"_a.none(), "projection_clip"_a.none(), "records"_a,
           "n_threads"_a)
      .def("forward", forward, "weights"_a, "projection"_a, "bias"_a, "inputs"_a,
           "cells"_a.noconvert(), "hidden"_a.noconvert(), "outputs"_a.noconvert())
      .def("backward", backward, "weights"_a, "projection"_a, "output_grads"_a,
           "cell_grads"_a.noconvert(), "hidden_grads"_a.noconvert(), "input_grads"_a.noconvert(),
           "weight_grads"_a.noconvert(), "projection_grads"_a.noconvert(),
           "bias_grads"_a.noconvert());
  module.def("find_best_windows", find_best_windows, "isa"_a, "taps"_a, "characters"_a, "lengths"_a,
             "responses"_a.noconvert(), "windows"_a.noconvert(), "n_threads"_a);
  module.def("credit_windows", credit_windows, "response_grads"_a, "characters"_a, "windows"_a,
             "tap_grads"_a.noconvert(), "n_threads"_a);
}

}  // namespace polyseme
