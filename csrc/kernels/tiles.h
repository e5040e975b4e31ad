// The block product on Intel's matrix unit (AMX), which has eight tiles of 16 rows by 64 bytes.
//
// The packed layouts suit it as they are: a tile of rows is 16 steps of 16 rows, and a tile of
// weights is 16 steps of one vector. With POLYSEME_EMULATED, plain C++ stands in for the five
// instructions.
#pragma once

#include "formats.h"

namespace polyseme {
namespace {

constexpr int kMatrixRows = 16;

// The operand of LDTILECFG.
struct alignas(64) TileConfig {
  std::uint8_t palette = 1;
  std::uint8_t reserved[15] = {};
  std::uint16_t row_bytes[16] = {};
  std::uint8_t n_rows[16] = {};  // a tile with none must have no bytes either
};
static_assert(sizeof(TileConfig) == 64);

#if POLYSEME_X86

POLYSEME_INLINE void configure_tiles(const TileConfig& config) {
  asm volatile("ldtilecfg %0" ::"m"(config));
}

template <int kTile>
POLYSEME_INLINE void zero_tile() {
  asm volatile("tilezero %%tmm%c0" ::"i"(kTile));
}

template <int kTile>
POLYSEME_INLINE void load_tile(const void* from, std::size_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
POLYSEME_INLINE void store_tile(void* to, std::size_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(kTile) : "memory");
}

template <class F, int kSums, int kRows, int kWeights>
POLYSEME_INLINE void dot_tiles() {
  if constexpr (F::kGroup == 4) {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kRows), "i"(kWeights));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(kSums), "i"(kRows), "i"(kWeights));
  }
}

#else

thread_local TileConfig tile_config;
thread_local Ints tiles[8][kMatrixRows];

// Where the hardware would raise an illegal instruction, this does too.
int rows_of(int tile) {
  if (tile_config.n_rows[tile] == 0 || tile_config.row_bytes[tile] != 64) __builtin_trap();
  return tile_config.n_rows[tile];
}

void configure_tiles(const TileConfig& config) {
  tile_config = config;
  std::memset(tiles, 0, sizeof tiles);
}

template <int kTile>
void zero_tile() {
  std::memset(tiles[kTile], 0, rows_of(kTile) * kVectorBytes);
}

template <int kTile>
void load_tile(const void* from, std::size_t stride) {
  for (int r = 0; r < rows_of(kTile); ++r)
    tiles[kTile][r] = load<Ints>(static_cast<const std::byte*>(from) + r * stride);
}

template <int kTile>
void store_tile(void* to, std::size_t stride) {
  for (int r = 0; r < rows_of(kTile); ++r)
    store(static_cast<std::byte*>(to) + r * stride, tiles[kTile][r]);
}

// Like the hardware, this sums a tile's products before it adds them to the earlier ones.
template <class F, int kSums, int kRows, int kWeights>
void dot_tiles() {
  if (rows_of(kSums) != rows_of(kRows) || rows_of(kWeights) != kLanes) __builtin_trap();
  const Ints *const rows = tiles[kRows], *const weights = tiles[kWeights];
  for (int r = 0; r < rows_of(kSums); ++r) {
    typename F::Sum sum{};
    for (int k = 0; k < kLanes; ++k) sum = F::step(splat(rows[r][k]), weights[k], sum);
    tiles[kSums][r] = (Ints)((typename F::Sum)tiles[kSums][r] + sum);
  }
}

#endif

// Two tiles of rows, the upper and the lower, meet two of weights, the left and the right.
enum Tile { kUpperLeft, kUpperRight, kLowerLeft, kLowerRight, kUpper, kLower, kLeft, kRight };

POLYSEME_INLINE void configure_rows(int n_rows) {
  const int n_upper = n_rows < kMatrixRows ? n_rows : kMatrixRows, n_lower = n_rows - n_upper;
  const int counts[] = {n_upper, n_upper, n_lower, n_lower, n_upper, n_lower, kLanes, kLanes};
  TileConfig config;
  for (int tile = 0; tile < 8; ++tile) {
    config.n_rows[tile] = std::uint8_t(counts[tile]);
    config.row_bytes[tile] = counts[tile] ? kVectorBytes : 0;
  }
  configure_tiles(config);
}

// The configured rows against half a panel. `sums` has four vectors for each row.
template <class F, bool kHasLower>
void multiply_half(const std::byte* rows, const std::byte* weights, int n_steps,
                   typename F::Sum* sums, std::uintptr_t& ahead, int n_prefetches) {
  constexpr std::size_t kStride = 4 * kVectorBytes;  // of the weights' steps, and of the sums' rows
  zero_tile<kUpperLeft>();
  zero_tile<kUpperRight>();
  if constexpr (kHasLower) {
    zero_tile<kLowerLeft>();
    zero_tile<kLowerRight>();
  }
  for (int step = 0; step < n_steps; step += kLanes) {
    load_tile<kUpper>(rows + 4 * step, kRowBytes<F>);
    load_tile<kLeft>(weights + step * kStride, kStride);
    dot_tiles<F, kUpperLeft, kUpper, kLeft>();
    load_tile<kRight>(weights + step * kStride + kVectorBytes, kStride);
    dot_tiles<F, kUpperRight, kUpper, kRight>();
    if constexpr (kHasLower) {
      load_tile<kLower>(rows + kMatrixRows * kRowBytes<F> + 4 * step, kRowBytes<F>);
      dot_tiles<F, kLowerLeft, kLower, kLeft>();
      dot_tiles<F, kLowerRight, kLower, kRight>();
    }
    for (int line = 0; line < n_prefetches; ++line, ahead += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
  }
  store_tile<kUpperLeft>(sums, kStride);
  store_tile<kUpperRight>(sums + 1, kStride);
  if constexpr (kHasLower) {
    store_tile<kLowerLeft>(sums + 4 * kMatrixRows, kStride);
    store_tile<kLowerRight>(sums + 4 * kMatrixRows + 1, kStride);
  }
}

template <class F>
void multiply_with_tiles(const BlockProduct& product) {
  constexpr int kMostRows = 2 * kMatrixRows;
  const int n_steps = padded<F>(product.depth) / F::kGroup;
  const std::byte* const trailer = product.block + weight_bytes<F>(product.depth);
  // Two tiles of weights are 32 lines. Between them, the groups of rows fetch the next block.
  const int n_groups = (product.n_rows + kMostRows - 1) / kMostRows;
  const int n_prefetches = (2 * kLanes + n_groups - 1) / n_groups;
  auto ahead = reinterpret_cast<std::uintptr_t>(trailer) + F::kTrailerBytes;

  typename F::Sum sums[kMostRows * 4];
  for (int first = 0; first < product.n_rows; first += kMostRows) {
    const int n_rows = product.n_rows - first < kMostRows ? product.n_rows - first : kMostRows;
    // At every call, because oneDNN resets the configuration on the threads that we share with it.
    if (first == 0 || n_rows < kMostRows) configure_rows(n_rows);
    const std::byte* const rows = product.rows + first * kRowBytes<F>;
    const auto half = n_rows > kMatrixRows ? multiply_half<F, true> : multiply_half<F, false>;
    for (int v = 0; v < 4; v += 2)
      half(rows, product.block + v * kVectorBytes, n_steps, sums + v, ahead, n_prefetches);

    for (int r = 0; r < n_rows; ++r) {
      float* const out = product.out + (first + r) * product.out_stride;
      const float* const addend = product.addends ? product.addends[first + r] : out;
      POLYSEME_UNROLL
      for (int at = 0; at < kPanelWidth; at += kLanes) {
        const Floats start = load<Floats>(addend + at);
        store(out + at,
              F::finish(sums[4 * r + at / kLanes], start, rows + r * kRowBytes<F>, trailer, at));
      }
    }
  }
}

}  // namespace
}  // namespace polyseme
