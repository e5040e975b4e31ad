// One LSTM layer in one direction, over sentences of different lengths.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "matrix.h"
#include "parallel.h"

namespace polyseme {

// A step with fewer rows than this spends its time reading weights, not multiplying them.
inline constexpr std::size_t kWideStep = 24;

struct LstmLayer {
  PackedMatrix input;      // columns: the gates input, candidate, forget, output; with the bias
  PackedMatrix recurrent;  // the same columns
  std::optional<PackedMatrix> projection;
  float cell_clip;  // infinite for none
  float projection_clip;
  bool adds_input;

  int dim() const { return input.depth(); }
  int cell_dim() const { return input.n_columns() / 4; }
  // The weights that every step reads.
  std::size_t step_bytes() const {
    return recurrent.n_bytes() + (projection ? projection->n_bytes() : 0);
  }
  // A team divides the cells in blocks, so it has no use for more threads than this.
  int n_cell_blocks() const { return ceil_div(cell_dim(), kBlockDepth); }
};

// Some sentences in the order of reading, longest first. Row r is the same sentence at every step,
// and the batch shrinks from the bottom as sentences end, so no padding is ever computed.
struct Schedule {
  // `token_ids` is null unless all the sentences start from one state.
  Schedule(std::vector<int> sentences, const std::int64_t* offsets, bool backward,
           const std::int32_t* token_ids);

  int n_rows() const { return int(sentences.size()); }
  int n_steps() const { return int(step_starts.size()) - 1; }
  // The position in the batch of each row's token.
  std::span<const int> step(int index) const {
    return {positions.data() + step_starts[index], positions.data() + step_starts[index + 1]};
  }

  std::vector<int> sentences;
  std::vector<int> positions;
  std::vector<int> step_starts;
  // Rows that start from one state and read the same first word agree after the first step, which
  // is therefore taken only for these positions.
  std::vector<int> openings;
  std::vector<int> opening_of;  // by row; never greater than the row
};

// Rows of floats, `stride` apart. A stride of 0 repeats one row.
template <class T>
struct Strided {
  T* values;
  std::size_t stride;

  T* operator[](std::size_t row) const { return values + row * stride; }
};

// One input times a layer's input weights, plus the bias. Null if it hasn't been made.
struct InputProduct {
  const float* values = nullptr;
  std::size_t panel_stride = 0;
};

struct LayerArrays {
  // The token at position p reads inputs[input_ids[p]], or inputs[p] where there are no ids.
  std::span<const float* const> inputs;
  const std::int32_t* input_ids;
  std::span<const InputProduct> cached;  // by input, or empty
  float* const* outputs;                 // by position
  // By sentence:
  Strided<double> sums;  // of the outputs, to add to; null if they aren't wanted
  Strided<const float> first_cells, first_hidden;
  Strided<float> last_cells, last_hidden;  // null if they aren't wanted
};

// What a team shares while it runs one layer after another.
struct TeamScratch {
  TeamScratch(const LstmLayer& layer, int n_rows, int table_rows);

  int table_rows;  // how many inputs' products may be kept: at least a narrow step's
  std::size_t stride;
  Buffer<float> hidden_values, unclipped_values;
  PackedRows gated;  // the projection's input
};

// The indices of the counts above 1, the greatest first.
std::vector<int> most_repeated(std::span<const int> counts);

// Returns the number of multiply-adds that this thread did.
double run_layer(const Kernels& kernels, const LstmLayer& layer, const Schedule& schedule,
                 const LayerArrays& arrays, TeamScratch& scratch, const Worker& worker);

}  // namespace polyseme
