// What one instruction set provides: a table of leaf functions.
//
// kernels.cpp is compiled once per instruction set, and everything outside this folder once, for
// the baseline CPU. This header is all they share, so it holds no code: the linker keeps a single
// copy of an inline function, and it might be the AVX-512 one.
//
// Each output value is computed by the same operations in the same order, whatever its row, its
// tile or the vector width. That is why batches and threads can't change a result by one bit.
#pragma once

#include <cstddef>
#include <cstdint>

namespace polyseme {

// A weight matrix is cut into panels of columns, and a panel into blocks of rows.
inline constexpr int kPanelWidth = 64;
inline constexpr int kBlockDepth = 512;
// Depths are padded with zeros to a multiple of this, or of one of its factors.
inline constexpr int kDepthMultiple = 64;
// An LSTM panel holds 4 gates of 16 cells; a highway panel, 32 transforms and their 32 gates.
inline constexpr int kPanelCells = kPanelWidth / 4;
inline constexpr int kPanelHighways = kPanelWidth / 2;
inline constexpr int kCacheLine = 64;

// out[r] = addends[r] + rows[r] x block, with kPanelWidth values in each.
struct BlockProduct {
  const std::byte* block;
  int depth;
  const std::byte* rows;
  int n_rows;
  const float* const* addends;  // null adds to what `out` holds
  float* out;
  std::size_t out_stride;
};

// How weights and activations are stored and multiplied in one precision.
struct Format {
  std::size_t row_bytes;
  std::size_t (*block_bytes)(int depth);
  // `weights` has `depth` rows of kPanelWidth, and then zeros up to the padded depth.
  void (*pack_block)(const float* weights, int depth, std::byte* block);
  void (*pack_row)(const float* values, int depth, std::byte* row);
  void (*multiply)(const BlockProduct& product);
};

// An LSTM's activations in training. Both work on the kPanelCells cells of one panel, in n_rows
// rows.
struct GateTape {
  std::size_t row_bytes;
  // Like Kernels::lstm_gates, with rows of `cells` and `out` cell_dim apart. Fills the tape.
  void (*record)(const float* gates, int n_rows, float cell_clip, float* cells, float* out,
                 std::size_t cell_dim, std::byte* tape);
  // From the gradients of `out` (rows kPanelWidth apart) and of the new cells, to those of the old
  // cells, in place, and of the gates, whose rows are [gate][cell_dim].
  void (*rewind)(const std::byte* tape, int n_rows, const float* gated_grads, float* cell_grads,
                 float* gate_grads, std::size_t cell_dim);
};

struct Kernels {
  const Format* float32;
  const Format* bfloat16;  // null where it would be no faster than float32
  const Format* int8;      // likewise

  // gates: n_rows x kPanelWidth. Updates cells (n_rows x kPanelCells), and writes
  // sigmoid(o) * tanh(c) to kPanelCells values of each row of `out`.
  void (*lstm_gates)(const float* gates, int n_rows, float cell_clip, float* cells, float* out,
                     std::size_t out_stride);
  // Clips n values into `hidden`, and writes them to `output`, plus `residual` unless that is null.
  void (*write_output)(const float* unclipped, int n, float limit, const float* residual,
                       float* hidden, float* output);
  void (*accumulate)(const float* values, int n, double* sums);
  // gates: n_rows x kPanelWidth. Updates kPanelHighways values of each row of `features`.
  void (*highway_gates)(const float* gates, int n_rows, float* features, std::size_t stride);
  // One word under a panel of filters: the activation of the best of its first `n_windows`
  // windows. taps[k][c] holds the kPanelWidth responses to character c at offset k of a window.
  void (*convolve)(const float* taps, int width, int n_characters, const std::int32_t* word,
                   int n_windows, bool use_tanh, float* out);

  const GateTape* float32_tape;
  const GateTape* bfloat16_tape;
  // As `convolve` with no activation, under a multiple of kPanelCells filters. Also says which
  // window was the best for each.
  void (*find_best_windows)(const float* taps, int width, int n_characters, int n_filters,
                            const std::int32_t* word, int n_windows, float* responses,
                            std::int32_t* windows);
};

}  // namespace polyseme
