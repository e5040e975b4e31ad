// The element-wise kernels, in float32 at every precision. See kernels.h for their contracts.
#pragma once

#include "kernels.h"
#include "simd.h"

namespace polyseme {
namespace {

// Replaces each x with e^x, to a relative error of 3e-7. Past +-40 a gate is 0 or 1 in float32, and
// stopping there lets two results be multiplied without overflow.
//
// It is a long chain of dependent instructions, so several vectors go through it abreast.
template <int kCount>
POLYSEME_INLINE void exponentiate(Floats (&x)[kCount]) {
  constexpr float kTaylor[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2, 1.0f, 1.0f};
  Floats power[kCount], series[kCount];
  POLYSEME_UNROLL
  for (int i = 0; i < kCount; ++i) x[i] = clip(x[i], 40.0f);
  POLYSEME_UNROLL
  for (int i = 0; i < kCount; ++i) {
    power[i] = multiply_add(x[i], splat(1.442695041f), splat(kRoundingShift));  // x / ln 2
  }
  POLYSEME_UNROLL
  for (int i = 0; i < kCount; ++i) {
    x[i] = multiply_add(power[i] - kRoundingShift, splat(-0.6931471806f), x[i]);
    series[i] = splat(1.0f / 720);
  }
  POLYSEME_UNROLL
  for (const float term : kTaylor) {
    POLYSEME_UNROLL
    for (int i = 0; i < kCount; ++i) {
      series[i] = scale_and_add(series[i], x[i], splat(term));
    }
  }
  POLYSEME_UNROLL
  for (int i = 0; i < kCount; ++i) {
    x[i] = (Floats)((Words)series[i] + ((Words)power[i] << 23));
  }
}

// sigmoid(g) * tanh(x), given e^-g and e^-2x.
POLYSEME_INLINE Floats gated_tanh(Floats gate, Floats x) {
  return (1.0f - x) / ((1.0f + x) * (1.0f + gate));
}

void lstm_gates(const float* gates, int n_rows, float cell_clip, float* cells, float* out,
                std::size_t out_stride) {
  constexpr int kVectors = kPanelCells / kLanes;
  enum Gate { kInput, kCandidate, kForget, kOutput };
  const auto gate = [gates](int row, Gate name, int v) {
    return load<Floats>(gates + row * kPanelWidth + name * kPanelCells + v * kLanes);
  };
  for (int r = 0; r < n_rows; ++r) {
    Floats e[3 * kVectors];
    POLYSEME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      e[3 * v] = -gate(r, kInput, v);
      e[3 * v + 1] = -2.0f * gate(r, kCandidate, v);
      e[3 * v + 2] = -gate(r, kForget, v);
    }
    exponentiate(e);
    POLYSEME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* const cell = cells + r * kPanelCells + v * kLanes;
      const Floats kept = load<Floats>(cell) / (1.0f + e[3 * v + 2]);
      store(cell, clip(kept + gated_tanh(e[3 * v], e[3 * v + 1]), cell_clip));
    }
  }
  for (int r = 0; r < n_rows; ++r) {
    Floats e[2 * kVectors];
    POLYSEME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      e[2 * v] = -gate(r, kOutput, v);
      e[2 * v + 1] = -2.0f * load<Floats>(cells + r * kPanelCells + v * kLanes);
    }
    exponentiate(e);
    POLYSEME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(out + r * out_stride + v * kLanes, gated_tanh(e[2 * v], e[2 * v + 1]));
    }
  }
}

void write_output(const float* unclipped, int n, float limit, const float* residual, float* hidden,
                  float* output) {
  for (int i = 0; i < n; ++i) {
    const float floored = unclipped[i] < -limit ? -limit : unclipped[i];
    hidden[i] = limit < floored ? limit : floored;
  }
  for (int i = 0; i < n; ++i) output[i] = residual ? hidden[i] + residual[i] : hidden[i];
}

void accumulate(const float* values, int n, double* sums) {
  for (int i = 0; i < n; ++i) sums[i] += values[i];
}

void highway_gates(const float* gates, int n_rows, float* features, std::size_t stride) {
  constexpr int kVectors = kPanelHighways / kLanes;
  for (int r = 0; r < n_rows; ++r, gates += kPanelWidth, features += stride) {
    Floats e[kVectors];
    POLYSEME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      e[v] = -load<Floats>(gates + kPanelHighways + v * kLanes);
    }
    exponentiate(e);
    POLYSEME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Floats gate = 1.0f / (1.0f + e[v]);
      const Floats transformed = max(load<Floats>(gates + v * kLanes), Floats{});
      const Floats carried = (1.0f - gate) * load<Floats>(features + v * kLanes);
      store(features + v * kLanes, multiply_add(gate, transformed, carried));
    }
  }
}

POLYSEME_INLINE Floats tanh(Floats x) {
  Floats e[] = {-2.0f * x};
  exponentiate(e);
  return (1.0f - e[0]) / (1.0f + e[0]);
}

void convolve(const float* taps, int width, int n_characters, const std::int32_t* word,
              int n_windows, bool use_tanh, float* out) {
  constexpr int kVectors = 4;
  for (int column = 0; column < kPanelWidth; column += kVectors * kLanes) {
    Floats best[kVectors];
    POLYSEME_UNROLL
    for (Floats& value : best) value = splat(-__builtin_inff());
    for (int window = 0; window < n_windows; ++window) {
      Floats sums[kVectors] = {};
      for (int k = 0; k < width; ++k) {
        const float* tap = taps + (std::size_t(k) * n_characters + word[window + k]) * kPanelWidth;
        POLYSEME_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[v] += load<Floats>(tap + column + v * kLanes);
        }
      }
      POLYSEME_UNROLL
      for (int v = 0; v < kVectors; ++v) best[v] = max(best[v], sums[v]);
    }
    POLYSEME_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(out + column + v * kLanes, use_tanh ? tanh(best[v]) : max(best[v], Floats{}));
    }
  }
}

}  // namespace
}  // namespace polyseme
