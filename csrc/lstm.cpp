#include "lstm.h"

#include <algorithm>

namespace polyseme {
namespace {

constexpr int kPanelsPerBlock = kBlockDepth / kPanelCells;
// Rows a power of two apart would all fall into the same few cache sets.
constexpr int kRowPadding = kCacheLine / sizeof(float);

// One thread's part in one layer: some blocks of cells, and some columns of the projection.
//
// A step takes the gates one panel at a time: input product, recurrent product, activations. The
// gates never leave the cache. Some input products are made ahead and kept in a table:
//   - in the first layer, those of repeated words, which are then not multiplied again;
//   - when steps are narrow, those of many steps at once, so that the input weights are read once.
// A product has the same bits whether it was made ahead or not.
class LayerRun {
 public:
  LayerRun(const Kernels& kernels, const LstmLayer& layer, const Schedule& schedule,
           const LayerArrays& arrays, TeamScratch& scratch, const Worker& worker)
      : kernels_(kernels),
        layer_(layer),
        schedule_(schedule),
        arrays_(arrays),
        scratch_(scratch),
        worker_(worker),
        n_rows_(schedule.n_rows()),
        blocks_(worker.share(layer.n_cell_blocks())),
        panels_{panels_of(blocks_.begin).begin, panels_of(blocks_.end - 1).end},
        hidden_{scratch.hidden_values.data(), scratch.stride},
        unclipped_{scratch.unclipped_values.data(), scratch.stride},
        inputs_(layer.input.format(), std::max(n_rows_, scratch.table_rows), layer.dim()),
        recurrent_(layer.input.format(), n_rows_, layer.dim()),
        cells_(n_panels() * n_rows_ * kPanelCells),
        table_(n_panels() * scratch.table_rows * kPanelWidth),
        input_products_(std::size_t(n_rows_) * kPanelWidth),
        gates_(std::size_t(n_rows_) * kPanelWidth),
        gated_(std::size_t(n_rows_) * (kBlockDepth + kRowPadding)),
        slot_of_(arrays.n_inputs, -1),
        sources_(n_rows_),
        addends_(n_rows_) {}

  void run() {
    load_state();
    worker_.sync();
    if (arrays_.input_ids) tabulate(repeated_inputs());
    for (int step = 0; step < schedule_.n_steps(); ++step) {
      const std::span<const int> positions = schedule_.step(step);
      const auto tabulated = [this](int position) { return slot_of_[input_at(position)] >= 0; };
      if (positions.size() < kWideStep &&
          !std::all_of(positions.begin(), positions.end(), tabulated))
        tabulate(inputs_from(step));
      // Going to and fro, a step starts with the weights that are still in the cache.
      update_cells(positions, step % 2 == 1);
      worker_.sync();
      project(positions);
      worker_.sync();
    }
    save_state();
    worker_.sync();
  }

 private:
  Range panels_of(int block) const {
    return {block * kPanelsPerBlock,
            std::min((block + 1) * kPanelsPerBlock, layer_.input.n_panels())};
  }
  std::size_t n_panels() const { return panels_.end - panels_.begin; }
  int input_at(int position) const {
    return arrays_.input_ids ? arrays_.input_ids[position] : position;
  }
  float* cells(int panel, int row) const {
    return cells_.data() + (std::size_t(panel - panels_.begin) * n_rows_ + row) * kPanelCells;
  }
  int cells_in(int panel) const {
    return std::min(kPanelCells, layer_.cell_dim() - panel * kPanelCells);
  }
  float* table(int panel) const {
    return table_.data() + (panel - panels_.begin) * tabulated_.size() * kPanelWidth;
  }

  void load_state() {
    for (int panel = panels_.begin; panel < panels_.end; ++panel) {
      std::fill_n(cells(panel, 0), n_rows_ * kPanelCells, 0.0f);
      for (int row = 0; row < n_rows_; ++row) {
        const float* from = arrays_.first_cells[schedule_.sentences[row]] + panel * kPanelCells;
        std::copy_n(from, cells_in(panel), cells(panel, row));
      }
    }
    const auto [begin, end] = worker_.share(n_rows_);
    for (int row = begin; row < end; ++row)
      std::copy_n(arrays_.first_hidden[schedule_.sentences[row]], layer_.dim(), hidden_[row]);
  }

  void save_state() const {
    for (int row = 0; row < n_rows_; ++row) {
      float* to = arrays_.last_cells[schedule_.sentences[row]];
      for (int panel = panels_.begin; panel < panels_.end; ++panel)
        std::copy_n(cells(panel, row), cells_in(panel), to + panel * kPanelCells);
    }
    const auto [begin, end] = worker_.share(n_rows_);
    for (int row = begin; row < end; ++row)
      std::copy_n(hidden_[row], layer_.dim(), arrays_.last_hidden[schedule_.sentences[row]]);
  }

  // The inputs that the wide steps read most often, if more than once.
  std::vector<int> repeated_inputs() const {
    std::vector<int> counts(arrays_.n_inputs), repeated;
    for (int step = 0; step < schedule_.n_steps(); ++step) {
      if (schedule_.step(step).size() < kWideStep) break;
      for (const int position : schedule_.step(step))
        if (++counts[input_at(position)] == 2) repeated.push_back(input_at(position));
    }
    std::stable_sort(repeated.begin(), repeated.end(),
                     [&](int a, int b) { return counts[a] > counts[b]; });
    repeated.resize(std::min<std::size_t>(repeated.size(), scratch_.table_rows));
    return repeated;
  }

  // The next distinct inputs, as many as the table holds.
  std::vector<int> inputs_from(int step) const {
    std::vector<int> inputs;
    std::vector<bool> seen(arrays_.n_inputs);
    for (std::size_t i = schedule_.step_starts[step];
         i < schedule_.positions.size() && int(inputs.size()) < scratch_.table_rows; ++i) {
      const int input = input_at(schedule_.positions[i]);
      if (!seen[input]) inputs.push_back(input);
      seen[input] = true;
    }
    return inputs;
  }

  void tabulate(std::vector<int> inputs) {
    for (const int input : tabulated_) slot_of_[input] = -1;
    tabulated_ = std::move(inputs);
    const int count = int(tabulated_.size());
    for (int slot = 0; slot < count; ++slot) {
      slot_of_[tabulated_[slot]] = slot;
      inputs_.set(slot, arrays_.inputs[tabulated_[slot]]);
    }
    for (int panel = panels_.begin; panel < panels_.end; ++panel)
      layer_.input.apply(panel, inputs_, count, table(panel), kPanelWidth);
  }

  void update_cells(std::span<const int> positions, bool last_block_first) {
    const int n_rows = int(positions.size());
    int n_fresh = 0;
    for (int row = 0; row < n_rows; ++row) {
      recurrent_.set(row, hidden_[row]);
      const int input = input_at(positions[row]);
      sources_[row] = slot_of_[input];
      if (sources_[row] < 0) {
        addends_[row] = input_products_.data() + n_fresh * kPanelWidth;
        inputs_.set(n_fresh++, arrays_.inputs[input]);
      }
    }
    for (int i = blocks_.begin; i < blocks_.end; ++i)
      update_block(last_block_first ? blocks_.begin + blocks_.end - 1 - i : i, n_rows, n_fresh);
  }

  void update_block(int block, int n_rows, int n_fresh) {
    const Strided<float> gated =
        layer_.projection ? Strided<float>{gated_.data(), kBlockDepth + kRowPadding}
                          : Strided<float>{unclipped_[0] + block * kBlockDepth, unclipped_.stride};
    const auto [begin, end] = panels_of(block);
    for (int panel = begin; panel < end; ++panel) {
      layer_.input.apply(panel, inputs_, n_fresh, input_products_.data(), kPanelWidth);
      const float* const kept = table(panel);
      for (int row = 0; row < n_rows; ++row)
        if (sources_[row] >= 0) addends_[row] = kept + sources_[row] * kPanelWidth;
      layer_.recurrent.multiply_add(panel, recurrent_, n_rows, addends_.data(), gates_.data(),
                                    kPanelWidth);
      kernels_.lstm_gates(gates_.data(), n_rows, layer_.cell_clip, cells(panel, 0),
                          gated[0] + (panel - begin) * kPanelCells, gated.stride);
    }
    if (layer_.projection)
      for (int row = 0; row < n_rows; ++row) scratch_.gated.set_block(row, block, gated[row]);
  }

  void project(std::span<const int> positions) {
    const int n_rows = int(positions.size());
    const auto [begin, end] = worker_.share(ceil_div(layer_.dim(), kPanelWidth));
    for (int panel = begin; layer_.projection && panel < end; ++panel)
      layer_.projection->apply(panel, scratch_.gated, n_rows, unclipped_[0] + panel * kPanelWidth,
                               unclipped_.stride);

    const int first = begin * kPanelWidth, last = std::min(end * kPanelWidth, layer_.dim());
    const float limit = layer_.projection_clip;
    for (int row = 0; row < n_rows; ++row) {
      const float* const input = arrays_.inputs[input_at(positions[row])];
      const float* const unclipped = unclipped_[row];
      float* const hidden = hidden_[row];
      float* const output = arrays_.outputs[positions[row]];
      for (int i = first; i < last; ++i) hidden[i] = std::clamp(unclipped[i], -limit, limit);
      for (int i = first; i < last; ++i)
        output[i] = layer_.adds_input ? hidden[i] + input[i] : hidden[i];
    }
  }

  const Kernels& kernels_;
  const LstmLayer& layer_;
  const Schedule& schedule_;
  const LayerArrays& arrays_;
  TeamScratch& scratch_;
  const Worker& worker_;
  const int n_rows_;
  const Range blocks_, panels_;
  const Strided<float> hidden_, unclipped_;

  PackedRows inputs_, recurrent_;
  Buffer<float> cells_;           // [panel][row][kPanelCells]
  Buffer<float> table_;           // [panel][slot][kPanelWidth]
  Buffer<float> input_products_;  // one panel, of the rows that are not in the table
  Buffer<float> gates_;           // one panel
  Buffer<float> gated_;           // one block
  std::vector<int> tabulated_;    // the input in each slot
  std::vector<int> slot_of_;      // the slot of each input, or -1
  std::vector<int> sources_;      // the slot of each row, or -1
  std::vector<const float*> addends_;
};

}  // namespace

Schedule::Schedule(std::vector<int> longest_first, const std::int64_t* offsets, bool backward)
    : sentences(std::move(longest_first)), step_starts{0} {
  for (int step = 0;; ++step) {
    for (const int sentence : sentences) {
      const std::int64_t begin = offsets[sentence], end = offsets[sentence + 1];
      if (step >= end - begin) break;
      positions.push_back(int(backward ? end - 1 - step : begin + step));
    }
    if (int(positions.size()) == step_starts.back()) return;
    step_starts.push_back(int(positions.size()));
  }
}

TeamScratch::TeamScratch(const LstmLayer& layer, int n_rows, int table_rows)
    : table_rows(table_rows),
      stride(round_up(layer.dim(), kPanelWidth) + kRowPadding),
      hidden_values(stride * n_rows),
      unclipped_values(stride * n_rows),
      gated(layer.input.format(), n_rows, layer.cell_dim()) {}

void run_layer(const Kernels& kernels, const LstmLayer& layer, const Schedule& schedule,
               const LayerArrays& arrays, TeamScratch& scratch, const Worker& worker) {
  LayerRun(kernels, layer, schedule, arrays, scratch, worker).run();
}

}  // namespace polyseme
