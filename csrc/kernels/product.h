// The matrix product of packed rows and one block of weights, written once for every precision.
#pragma once

#include "formats.h"
#if POLYSEME_AMX
#include "tiles.h"
#endif

namespace polyseme {
namespace {

template <class F>
std::size_t block_bytes(int depth) {
  return weight_bytes<F>(depth) + F::kTrailerBytes;
}

constexpr int kStepsPerTurn = 4;
// One for every four lines of weights that a turn reads: four tiles fetch a whole block.
template <class F>
constexpr int kPrefetchesPerTurn = (F::kStripVectors * kVectorBytes + kCacheLine - 1) / kCacheLine;

// Walks through the block that will be needed next, so that it arrives while this one is in use.
// The address is an integer because after the last block it points at nothing.
struct Lookahead {
  std::uintptr_t address;
  std::size_t stride;
};

// kRows rows against one strip, with the sums in registers. Never inlined: on its own, the
// compiler has every register for it.
template <class F, int kRows>
__attribute__((noinline)) void multiply_tile(const BlockProduct& product, int first_row, int column,
                                             Lookahead ahead) {
  constexpr int kVectors = F::kStripVectors;
  const int n_steps = padded<F>(product.depth) / F::kGroup;
  const std::byte* const rows = product.rows + first_row * kRowBytes<F>;
  const auto* weights =
      reinterpret_cast<const typename F::Operand*>(product.block) + column / kLanes * n_steps;

  typename F::Sum sums[kRows][kVectors] = {};
  const std::byte* lanes = rows;
  const std::byte* const end = rows + 4 * n_steps;
  do {
    POLYSEME_UNROLL
    for (int step = 0; step < kStepsPerTurn; ++step) {
      if (step < kPrefetchesPerTurn<F>) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead.address), 0, 2);
        ahead.address += ahead.stride;
      }
      POLYSEME_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const auto lane = broadcast(load<typename F::Lane>(lanes + r * kRowBytes<F>));
        POLYSEME_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = F::step(lane, weights[v], sums[r][v]);
        }
      }
      lanes += 4;
      weights += kVectors;
    }
  } while (lanes != end);

  const std::byte* const trailer = product.block + weight_bytes<F>(product.depth);
  const float* const* const addends = product.addends;
  const std::size_t out_stride = product.out_stride;
  float* out = product.out + first_row * out_stride;
  POLYSEME_UNROLL
  for (int r = 0; r < kRows; ++r, out += out_stride) {
    const float* addend = addends ? addends[first_row + r] : out;
    POLYSEME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int at = column + v * kLanes;
      const Floats start = load<Floats>(addend + at);
      store(out + at, F::finish(sums[r][v], start, rows + r * kRowBytes<F>, trailer, at));
    }
  }
}

template <class F, int kMost = F::kTileRows>
POLYSEME_INLINE void multiply_rows(const BlockProduct& product, int first_row, int n_rows,
                                   int column, Lookahead ahead) {
  if constexpr (kMost > 1) {
    if (n_rows < kMost)
      return multiply_rows<F, kMost - 1>(product, first_row, n_rows, column, ahead);
  }
  multiply_tile<F, kMost>(product, first_row, column, ahead);
}

// A tile's rows stay in the first-level cache while the block streams from the second.
template <class F>
void multiply(const BlockProduct& product) {
  if (product.n_rows == 0) return;
#if POLYSEME_AMX
  // In int8 the matrix unit gives the same bits as the vectors, which suit a few rows better. In
  // bfloat16 it doesn't, so it takes every product, or a row's result would depend on its batch.
  if constexpr (F::kGroup > 1)
    if (F::kGroup == 2 || product.n_rows > F::kTileRows) return multiply_with_tiles<F>(product);
#endif
  constexpr int kStrip = F::kStripVectors * kLanes;
  const int n_tiles = (product.n_rows + F::kTileRows - 1) / F::kTileRows;
  const int n_prefetches =
      padded<F>(product.depth) / F::kGroup / kStepsPerTurn * kPrefetchesPerTurn<F>;
  // The prefetches are spread over all the tiles, and never skip a line. A lone tile is waiting
  // for memory already, and they would only get in its way.
  const int stride = n_tiles == 1 ? 0 : (4 * kCacheLine - 1) / (n_tiles < 4 ? 4 : n_tiles) + 1;
  Lookahead ahead{reinterpret_cast<std::uintptr_t>(product.block) + block_bytes<F>(product.depth),
                  std::size_t(stride)};

  for (int tile = 0, first = 0; tile < n_tiles; ++tile) {
    const int n_rows = (product.n_rows - first) / (n_tiles - tile);  // even tiles: 7 is 3 + 4
    if (product.addends)
      for (int r = first; r < first + n_rows; ++r)
        for (int column = 0; column < kPanelWidth; column += kCacheLine / 4)
          __builtin_prefetch(product.addends[r] + column);
    for (int column = 0; column < kPanelWidth; column += kStrip) {
      multiply_rows<F>(product, first, n_rows, column, ahead);
      ahead.address += ahead.stride * n_prefetches;
    }
    first += n_rows;
  }
}

template <class F>
constexpr Format kFormat{kRowBytes<F>, block_bytes<F>, F::pack_block, F::pack_row, multiply<F>};

}  // namespace
}  // namespace polyseme
