// Both stacks of LSTM layers, and how their work is divided between threads.
#pragma once

#include <array>

#include "lstm.h"
#include "product_cache.h"

namespace polyseme {

struct Batch {
  MatrixView token_vectors;
  // For each direction, the row of token_vectors that it reads at each position.
  std::array<const std::int32_t*, 2> token_ids;
  const std::int64_t* offsets;  // n_sentences + 1 positions
  int n_sentences;

  std::size_t n_tokens() const { return offsets[n_sentences]; }
};

// [direction][layer][row][value]
template <class T>
struct State {
  T* cells;
  T* hidden;
  int n_rows;  // one for each sentence, 1 for all, or 0 (with null pointers) for none
};

// The vectors of some consecutive positions: (n_layers + 1) x n_tokens x 2 dim
struct Destination {
  float* values;
  std::size_t n_tokens;
};

// What a run writes: every token's vectors, or only each sentence's sums of them.
struct Results {
  std::span<const Destination> vectors;  // together, they cover the batch
  double* sums;                          // [layer][sentence][2 dim] to add to, or null
};

class BiLstm {
 public:
  // `stacks` are equally deep, and their layers all have one shape.
  BiLstm(const Kernels& kernels, std::array<std::vector<const LstmLayer*>, 2> stacks,
         std::size_t cache_bytes)
      : kernels_(kernels), stacks_(std::move(stacks)), cache_(cache_bytes) {}

  int n_layers() const { return int(stacks_[0].size()); }
  int dim() const { return stacks_[0][0]->dim(); }
  int cell_dim() const { return stacks_[0][0]->cell_dim(); }

  // Returns the number of multiply-adds that it took.
  double run(const Batch& batch, State<const float> first, State<float> last,
             const Results& results, const Resources& resources) const;

 private:
  struct Task;
  struct Arrays;
  std::vector<float*> find_outputs(const Results& results, std::size_t n_tokens, float* scratch,
                                   int direction) const;
  double run_stack(Task& task, const Arrays& arrays, const Worker& worker) const;

  const Kernels& kernels_;
  std::array<std::vector<const LstmLayer*>, 2> stacks_;
  mutable ProductCache cache_;
};

}  // namespace polyseme
