// The element-wise kernels, in float32 at every precision. See kernels.h for their contracts.
#pragma once

#include "kernels.h"
#include "simd.h"

namespace polyseme {
namespace {

// e^x to a relative error of 3e-7. Past +-40 a gate is 0 or 1 in float32, and stopping there
// lets two results be multiplied without overflow.
POLYSEME_INLINE Floats exp(Floats x) {
  x = clip(x, 40.0f);
  const Floats shifted = multiply_add(x, splat(1.442695041f), splat(kRoundingShift));  // x / ln 2
  const Floats r = multiply_add(shifted - kRoundingShift, splat(-0.6931471806f), x);
  constexpr float kTaylor[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1.0f, 1.0f};
  Floats series = splat(1.0f / 720);
  POLYSEME_UNROLL for (const float term : kTaylor) series = multiply_add(series, r, splat(term));
  return (Floats)((Words)series + ((Words)shifted << 23));
}

POLYSEME_INLINE Floats tanh(Floats x) {
  const Floats e = exp(-2.0f * x);
  return (1.0f - e) / (1.0f + e);
}

// sigmoid(gate) * tanh(x), with one division.
POLYSEME_INLINE Floats gated_tanh(Floats gate, Floats x) {
  const Floats e = exp(-2.0f * x);
  return (1.0f - e) / ((1.0f + e) * (1.0f + exp(-gate)));
}

// Two passes, because each is a long chain of dependent instructions: the shorter the chain, the
// more rows the CPU can overlap.
void lstm_gates(const float* gates, int n_rows, float cell_clip, float* cells, float* out,
                std::size_t out_stride) {
  const auto gate = [gates](int row, int index, int cell) {
    return load<Floats>(gates + row * kPanelWidth + index * kPanelCells + cell);
  };
  for (int r = 0; r < n_rows; ++r) {
    for (int i = 0; i < kPanelCells; i += kLanes) {
      float* cell = cells + r * kPanelCells + i;
      const Floats kept = load<Floats>(cell) / (1.0f + exp(-gate(r, 2, i)));
      store(cell, clip(kept + gated_tanh(gate(r, 0, i), gate(r, 1, i)), cell_clip));
    }
  }
  for (int r = 0; r < n_rows; ++r) {
    for (int i = 0; i < kPanelCells; i += kLanes) {
      const Floats cell = load<Floats>(cells + r * kPanelCells + i);
      store(out + r * out_stride + i, gated_tanh(gate(r, 3, i), cell));
    }
  }
}

void highway_gates(const float* gates, int n_rows, float* features, std::size_t stride) {
  for (int r = 0; r < n_rows; ++r, gates += kPanelWidth, features += stride) {
    for (int i = 0; i < kPanelHighways; i += kLanes) {
      const Floats transformed = max(load<Floats>(gates + i), Floats{});
      const Floats gate = 1.0f / (1.0f + exp(-load<Floats>(gates + kPanelHighways + i)));
      store(features + i,
            multiply_add(gate, transformed, (1.0f - gate) * load<Floats>(features + i)));
    }
  }
}

void convolve(const float* taps, int width, int n_characters, const std::int32_t* word,
              int n_windows, bool use_tanh, float* out) {
  constexpr int kVectors = 4;
  for (int column = 0; column < kPanelWidth; column += kVectors * kLanes) {
    Floats best[kVectors];
    POLYSEME_UNROLL for (Floats& value : best) value = splat(-__builtin_inff());
    for (int window = 0; window < n_windows; ++window) {
      Floats sums[kVectors] = {};
      for (int k = 0; k < width; ++k) {
        const float* tap = taps + (std::size_t(k) * n_characters + word[window + k]) * kPanelWidth;
        POLYSEME_UNROLL for (int v = 0; v < kVectors; ++v) {
          sums[v] += load<Floats>(tap + column + v * kLanes);
        }
      }
      POLYSEME_UNROLL for (int v = 0; v < kVectors; ++v) best[v] = max(best[v], sums[v]);
    }
    POLYSEME_UNROLL for (int v = 0; v < kVectors; ++v) {
      store(out + column + v * kLanes, use_tanh ? tanh(best[v]) : max(best[v], Floats{}));
    }
  }
}

}  // namespace
}  // namespace polyseme
