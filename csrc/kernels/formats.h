// The three precisions: how each stores weights and activations, and one step of its product.
//
// All of them work in 32-bit lanes. A lane holds `kGroup` consecutive values along the depth: one
// float32, two bfloat16 or four int8. A step broadcasts one lane of a row and multiplies it into
// a strip of `kStripVectors` vectors of weights.
//
//   block: [strip][step][lane]      then, for int8, ColumnScales
//   row:   [step]                   then, for int8, a RowScale at byte kBlockDepth
#pragma once

#include "kernels.h"
#include "simd.h"

namespace polyseme {
namespace {

#if POLYSEME_AMX
constexpr bool kHasMatrixUnit = true;
#else
constexpr bool kHasMatrixUnit = false;
#endif

// To four steps of the deepest group, or to the 16 steps that the matrix unit takes at once.
template <class F>
constexpr int padded(int depth) {
  constexpr int kMultiple = kHasMatrixUnit ? 16 * F::kGroup : 16;
  static_assert(kDepthMultiple % kMultiple == 0);
  return (depth + kMultiple - 1) / kMultiple * kMultiple;
}

// The extra line holds int8's scale, and keeps the rows of a tile in different cache sets.
template <class F>
constexpr std::size_t kRowBytes = kBlockDepth / F::kGroup * 4 + kCacheLine;

// A tile of sums, with its operands, has to fit in the vector registers.
constexpr int kWideStrip = kRegisters == 32 ? 4 : 2;

template <class F>
constexpr std::size_t weight_bytes(int depth) {
  return std::size_t(padded<F>(depth)) / F::kGroup * kPanelWidth * 4;
}

// Stores a block, given `pack(depth, column)` for the vector of lanes that starts there.
template <class F, class Pack>
POLYSEME_INLINE void store_strips(int depth, std::byte* block, Pack pack) {
  constexpr int kStrip = F::kStripVectors * kLanes;
  for (int strip = 0; strip < kPanelWidth; strip += kStrip)
    for (int k = 0; k < padded<F>(depth); k += F::kGroup)
      for (int column = strip; column < strip + kStrip; column += kLanes, block += kVectorBytes)
        store(block, pack(k, column));
}

POLYSEME_INLINE Floats weights_at(const float* weights, int k, int column) {
  return load<Floats>(weights + k * kPanelWidth + column);
}

// Calls `visit(k, vector)` for each vector up to `end`, with `filler` from values[depth] on.
template <class Visit>
POLYSEME_INLINE void for_each_vector(const float* values, int depth, int end, float filler,
                                     Visit visit) {
  int k = 0;
  for (; k + kLanes <= depth; k += kLanes) visit(k, load<Floats>(values + k));
  for (; k < end; k += kLanes) {
    float tail[kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      tail[lane] = k + lane < depth ? values[k + lane] : filler;
    visit(k, load<Floats>(tail));
  }
}

// What float32 and bfloat16 have in common: their sums need no scaling.
struct Unscaled {
  using Sum = Floats;
  static constexpr int kTileRows = 6;
  static constexpr int kStripVectors = kWideStrip;
  static constexpr std::size_t kTrailerBytes = 0;

  static POLYSEME_INLINE Floats finish(Sum sum, Floats addend, const std::byte*, const std::byte*,
                                       int) {
    return addend + sum;
  }
};

struct Float32 : Unscaled {
  using Lane = float;
  using Operand = Floats;
  static constexpr int kGroup = 1;

  static void pack_block(const float* weights, int depth, std::byte* block) {
    store_strips<Float32>(depth, block,
                          [=](int k, int column) { return weights_at(weights, k, column); });
  }

  static void pack_row(const float* values, int depth, std::byte* row) {
    for_each_vector(values, depth, padded<Float32>(depth), 0.0f,
                    [=](int k, Floats x) { store(row + 4 * k, x); });
  }

  static POLYSEME_INLINE Sum step(auto lane, const Floats& weights, Sum sum) {
    return multiply_add(lane, weights, sum);
  }
};

struct BFloat16 : Unscaled {
  using Lane = std::int32_t;
  using Operand = Ints;
  static constexpr int kGroup = 2;

  // The upper 16 bits, rounded to nearest with ties to even.
  static POLYSEME_INLINE Words narrow(Floats x) {
    const Words bits = (Words)x;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }

  static void pack_block(const float* weights, int depth, std::byte* block) {
    store_strips<BFloat16>(depth, block, [=](int k, int column) {
      const Words first = narrow(weights_at(weights, k, column));
      return first | narrow(weights_at(weights, k + 1, column)) << 16;
    });
  }

  static void pack_row(const float* values, int depth, std::byte* row) {
    using Halves = std::uint16_t __attribute__((vector_size(2 * kLanes)));
    for_each_vector(values, depth, padded<BFloat16>(depth), 0.0f, [=](int k, Floats x) {
      store(row + 2 * k, __builtin_convertvector(narrow(x), Halves));
    });
  }

  static POLYSEME_INLINE Sum step(Ints lane, const Ints& weights, Sum sum) {
    return dot_bfloat16(lane, weights, sum);
  }
};

// A weight is scale * q with q in -127..127, and an activation is low + scale * u with u in 0..255.
// Each column of a block has a scale of its own, and so has each row: none looks at a neighbour.
// A row holds u - kByteOffset.
struct Int8 {
  struct ColumnScales {
    float scale[kPanelWidth];
    float total[kPanelWidth];  // the sum of q
  };
  struct RowScale {
    float scale;
    float low;
  };

  using Sum = Ints;
  using Lane = std::int32_t;
  using Operand = Ints;
  static constexpr int kGroup = 4;
  static constexpr int kTileRows = kHasByteDot || kRegisters == 32 ? 6 : 3;
  static constexpr int kStripVectors = kHasByteDot ? kWideStrip : 4;
  static constexpr std::size_t kTrailerBytes = sizeof(ColumnScales);
  static constexpr float kSmallestRange = 1e-30f;  // so that a constant has a finite inverse scale

  // Without VNNI, u0 * q0 + u1 * q1 must fit in 16 bits, so |q0 + q1| may be 128 at most: 127
  // before rounding. Scaling by the largest pair costs bell-shaped weights under half a bit, where
  // 7-bit operands would cost a whole one. VNNI and NEON use the same scales, and so give the
  // same vectors.
  static void pack_block(const float* weights, int depth, std::byte* block) {
    ColumnScales scales;
    float inverse[kPanelWidth];
    for (int column = 0; column < kPanelWidth; column += kLanes) {
      Floats range = splat(kSmallestRange);
      for (int k = 0; k < depth; k += 2) {
        const Floats a = weights_at(weights, k, column), b = weights_at(weights, k + 1, column);
        const Floats high = max(max(a, b), a + b), low = min(min(a, b), a + b);
        range = max(range, max(high, -low));
      }
      store(scales.scale + column, range / 127.0f);
      store(inverse + column, 127.0f / range);
      store(scales.total + column, Floats{});
    }
    store_strips<Int8>(depth, block, [&](int k, int column) {
      Words lanes{};
      Ints total{};
      for (int i = 0; i < kGroup; ++i) {
        const Ints q =
            round_to_ints(weights_at(weights, k + i, column) * load<Floats>(inverse + column));
        lanes |= ((Words)q & 0xff) << (8 * i);
        total += q;
      }
      store(scales.total + column, load<Floats>(scales.total + column) + to_floats(total));
      return lanes;
    });
    store(block + weight_bytes<Int8>(depth), scales);
  }

  static void pack_row(const float* __restrict values, int depth, std::byte* __restrict row) {
    Floats lows = splat(values[0]), highs = lows;
    for_each_vector(values, depth, depth, values[0], [&](int, Floats x) {
      lows = min(lows, x);
      highs = max(highs, x);
    });
    POLYSEME_UNROLL
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      lows = min(lows, swap_lanes(lows, distance));
      highs = max(highs, swap_lanes(highs, distance));
    }
    const float low = lows[0], high = highs[0];
    const float range = high - low + kSmallestRange, inverse = 255.0f / range;
    // Compilers narrow a plain loop to bytes in half the instructions that they spend on vectors.
    for (int k = 0; k < depth; ++k) {
      const float shifted = (values[k] - low) * inverse + kRoundingShift;
      row[k] = std::byte(load<std::uint32_t>(&shifted) - kByteOffset);
    }
    for (int k = depth; k < padded<Int8>(depth); ++k) row[k] = std::byte(-kByteOffset);
    store(row + kBlockDepth, RowScale{range / 255.0f, low});
  }

  static POLYSEME_INLINE Sum step(auto lane, const Ints& weights, Sum sum) {
    return dot_bytes(lane, weights, sum);
  }

  static POLYSEME_INLINE Floats finish(Sum sum, Floats addend, const std::byte* row,
                                       const std::byte* trailer, int column) {
    const auto* columns = reinterpret_cast<const ColumnScales*>(trailer);
    const auto* scale = reinterpret_cast<const RowScale*>(row + kBlockDepth);
    const Floats total = load<Floats>(columns->total + column);
    Floats whole = to_floats(sum);  // exact, as is the next line: a block's sums are below 2^24
    if constexpr (kByteOffset != 0) whole = multiply_add(total, splat(float(kByteOffset)), whole);
    const Floats dot = multiply_add(whole, splat(scale->scale), scale->low * total);
    return multiply_add(dot, load<Floats>(columns->scale + column), addend);
  }
};

}  // namespace
}  // namespace polyseme
