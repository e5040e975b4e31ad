#include "lstm.h"

#include <algorithm>
#include <unordered_map>

namespace polyseme {
namespace {

constexpr int kPanelsPerBlock = kBlockDepth / kPanelCells;
// Rows a power of two apart would all fall into the same few cache sets.
constexpr int kRowPadding = kCacheLine / sizeof(float);
// A step's inputs and outputs lie a sentence apart, which the CPU can't foresee.
constexpr int kRowsAhead = 2;

template <class T>
void prefetch(const T* values, int count) {
  for (int i = 0; i < count; i += kCacheLine / sizeof(T)) __builtin_prefetch(values + i);
}

// One thread's part in one layer: some blocks of cells, and some columns of the projection.
//
// A step takes the gates one panel at a time: input product, recurrent product, activations. The
// gates never leave the cache. Some input products are made ahead and kept in a table:
//   - in the first layer, those of repeated words that aren't cached, so that each is made once;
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
        products_(arrays.cached.begin(), arrays.cached.end()),
        sources_(n_rows_),
        addends_(n_rows_) {
    for (InputProduct& product : products_) product.values += panels_.begin * product.panel_stride;
    products_.resize(arrays.inputs.size());
  }

  double run() {
    load_state();
    worker_.sync();
    if (arrays_.input_ids) tabulate(repeated_inputs());
    for (int step = 0; step < schedule_.n_steps(); ++step) {
      const std::span<const int> positions = schedule_.step(step);
      const auto is_ready = [this](int position) { return is_made(input_at(position)); };
      if (positions.size() < kWideStep &&
          !std::all_of(positions.begin(), positions.end(), is_ready))
        tabulate(inputs_from(step));
      const bool is_shared = step == 0 && !schedule_.openings.empty();
      const std::span<const int> distinct = is_shared ? schedule_.openings : positions;
      // Going to and fro, a step starts with the weights that are still in the cache.
      update_cells(distinct, step % 2 == 1);
      if (is_shared) spread_cells();
      worker_.sync();
      project(int(distinct.size()));
      write_outputs(positions, is_shared ? schedule_.opening_of.data() : nullptr);
      worker_.sync();
    }
    if (arrays_.last_cells.values) save_state();
    worker_.sync();
    return work_;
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
  bool is_made(int input) const { return products_[input].values; }
  Range output_panels() const { return worker_.share(ceil_div(layer_.dim(), kPanelWidth)); }
  void count(const PackedMatrix& weights, int n_panels, int n_rows) {
    work_ += double(weights.n_weights()) * n_rows * n_panels / weights.n_panels();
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
    std::vector<int> counts(products_.size());
    for (int step = 0; step < schedule_.n_steps(); ++step) {
      if (schedule_.step(step).size() < kWideStep) break;
      for (const int position : schedule_.step(step))
        counts[input_at(position)] += !is_made(input_at(position));
    }
    std::vector<int> repeated = most_repeated(counts);
    repeated.resize(std::min<std::size_t>(repeated.size(), scratch_.table_rows));
    return repeated;
  }

  // The next distinct inputs that aren't cached, as many as the table holds.
  std::vector<int> inputs_from(int step) const {
    std::vector<int> inputs;
    std::vector<bool> seen(products_.size());
    for (std::size_t i = schedule_.step_starts[step];
         i < schedule_.positions.size() && int(inputs.size()) < scratch_.table_rows; ++i) {
      const int input = input_at(schedule_.positions[i]);
      const bool is_cached = !arrays_.cached.empty() && arrays_.cached[input].values;
      if (!seen[input] && !is_cached) inputs.push_back(input);
      seen[input] = true;
    }
    return inputs;
  }

  void tabulate(std::vector<int> inputs) {
    for (const int input : tabulated_) products_[input] = {};
    tabulated_ = std::move(inputs);
    const int n_inputs = int(tabulated_.size());
    const std::size_t stride = tabulated_.size() * kPanelWidth;
    for (int slot = 0; slot < n_inputs; ++slot) {
      products_[tabulated_[slot]] = {table_.data() + slot * kPanelWidth, stride};
      inputs_.set(slot, arrays_.inputs[tabulated_[slot]]);
    }
    for (int i = 0; i < panels_.size(); ++i)
      layer_.input.apply(panels_.begin + i, inputs_, n_inputs, table_.data() + i * stride,
                         kPanelWidth);
    count(layer_.input, panels_.size(), n_inputs);
  }

  void update_cells(std::span<const int> positions, bool last_block_first) {
    const int n_rows = int(positions.size());
    int n_fresh = 0;
    for (int row = 0; row < n_rows; ++row) {
      if (const int ahead = row + kRowsAhead;
          ahead < n_rows && !is_made(input_at(positions[ahead])))
        prefetch(arrays_.inputs[input_at(positions[ahead])], layer_.dim());
      recurrent_.set(row, hidden_[row]);
      const int input = input_at(positions[row]);
      sources_[row] = products_[input];
      if (!is_made(input)) {
        sources_[row] = {input_products_.data() + n_fresh * kPanelWidth, 0};
        inputs_.set(n_fresh++, arrays_.inputs[input]);
      }
    }
    for (int i = blocks_.begin; i < blocks_.end; ++i)
      update_block(last_block_first ? blocks_.begin + blocks_.end - 1 - i : i, n_rows, n_fresh);
    count(layer_.input, panels_.size(), n_fresh);
    count(layer_.recurrent, panels_.size(), n_rows);
  }

  void update_block(int block, int n_rows, int n_fresh) {
    const Strided<float> gated =
        layer_.projection ? Strided<float>{gated_.data(), kBlockDepth + kRowPadding}
                          : Strided<float>{unclipped_[0] + block * kBlockDepth, unclipped_.stride};
    const auto [begin, end] = panels_of(block);
    for (int panel = begin; panel < end; ++panel) {
      layer_.input.apply(panel, inputs_, n_fresh, input_products_.data(), kPanelWidth);
      for (int row = 0; row < n_rows; ++row)
        addends_[row] = sources_[row].values + (panel - panels_.begin) * sources_[row].panel_stride;
      layer_.recurrent.multiply_add(panel, recurrent_, n_rows, addends_.data(), gates_.data(),
                                    kPanelWidth);
      kernels_.lstm_gates(gates_.data(), n_rows, layer_.cell_clip, cells(panel, 0),
                          gated[0] + (panel - begin) * kPanelCells, gated.stride);
    }
    if (layer_.projection)
      for (int row = 0; row < n_rows; ++row) scratch_.gated.set_block(row, block, gated[row]);
  }

  // From the openings' rows to all rows. Going upwards, none is overwritten before it is read.
  void spread_cells() {
    for (int panel = panels_.begin; panel < panels_.end; ++panel)
      for (int row = int(schedule_.opening_of.size()) - 1; row > 0; --row)
        if (const int from = schedule_.opening_of[row]; from != row)
          std::copy_n(cells(panel, from), kPanelCells, cells(panel, row));
  }

  void project(int n_rows) {
    if (!layer_.projection) return;
    const Range panels = output_panels();
    for (int panel = panels.begin; panel < panels.end; ++panel)
      layer_.projection->apply(panel, scratch_.gated, n_rows, unclipped_[0] + panel * kPanelWidth,
                               unclipped_.stride);
    count(*layer_.projection, panels.size(), n_rows);
  }

  // `computed_in`, unless null, has the row in which each row's values were computed.
  void write_outputs(std::span<const int> positions, const int* computed_in) {
    const auto [begin, end] = output_panels();
    const int first = begin * kPanelWidth, last = std::min(end * kPanelWidth, layer_.dim());
    const int n_rows = int(positions.size()), n = last - first;
    if (n <= 0) return;
    const auto input = [&](int row) { return arrays_.inputs[input_at(positions[row])] + first; };
    const auto output = [&](int row) { return arrays_.outputs[positions[row]] + first; };
    const auto sums = [&](int row) { return arrays_.sums[schedule_.sentences[row]] + first; };
    for (int row = 0; row < n_rows; ++row) {
      if (const int ahead = row + kRowsAhead; ahead < n_rows) {
        prefetch(output(ahead), n);
        if (layer_.adds_input) prefetch(input(ahead), n);
        if (arrays_.sums.values) prefetch(sums(ahead), n);
      }
      kernels_.write_output(unclipped_[computed_in ? computed_in[row] : row] + first, n,
                            layer_.projection_clip, layer_.adds_input ? input(row) : nullptr,
                            hidden_[row] + first, output(row));
      if (arrays_.sums.values) kernels_.accumulate(output(row), n, sums(row));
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
  // By input, and then by row. Both start at this thread's first panel.
  std::vector<InputProduct> products_, sources_;
  std::vector<const float*> addends_;
  double work_ = 0;
};

}  // namespace

Schedule::Schedule(std::vector<int> longest_first, const std::int64_t* offsets, bool backward,
                   const std::int32_t* token_ids)
    : sentences(std::move(longest_first)), step_starts{0} {
  for (int step = 0;; ++step) {
    for (const int sentence : sentences) {
      const std::int64_t begin = offsets[sentence], end = offsets[sentence + 1];
      if (step >= end - begin) break;
      positions.push_back(int(backward ? end - 1 - step : begin + step));
    }
    if (int(positions.size()) == step_starts.back()) break;
    step_starts.push_back(int(positions.size()));
  }

  if (!token_ids || n_steps() == 0) return;
  std::unordered_map<std::int32_t, int> opening_with;
  for (const int position : step(0)) {
    const auto [entry, is_new] = opening_with.emplace(token_ids[position], int(openings.size()));
    if (is_new) openings.push_back(position);
    opening_of.push_back(entry->second);
  }
}

TeamScratch::TeamScratch(const LstmLayer& layer, int n_rows, int table_rows)
    : table_rows(table_rows),
      stride(round_up(layer.dim(), kPanelWidth) + kRowPadding),
      hidden_values(stride * n_rows),
      unclipped_values(stride * n_rows),
      gated(layer.input.format(), n_rows, layer.cell_dim()) {}

std::vector<int> most_repeated(std::span<const int> counts) {
  std::vector<int> indices;
  for (int i = 0; i < int(counts.size()); ++i)
    if (counts[i] > 1) indices.push_back(i);
  std::stable_sort(indices.begin(), indices.end(),
                   [&](int a, int b) { return counts[a] > counts[b]; });
  return indices;
}

double run_layer(const Kernels& kernels, const LstmLayer& layer, const Schedule& schedule,
                 const LayerArrays& arrays, TeamScratch& scratch, const Worker& worker) {
  return LayerRun(kernels, layer, schedule, arrays, scratch, worker).run();
}

}  // namespace polyseme
