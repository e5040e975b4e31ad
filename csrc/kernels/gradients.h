// The element-wise kernels of training. See kernels.h for their contracts.
#pragma once

#include "formats.h"
#include "gates.h"

namespace polyseme {
namespace {

// What a step leaves for the backward pass: the derivatives of its two results, the cell and the
// gated output. Going back is then six multiplications, with no activation computed again.
enum Slope {
  kCellByInput,
  kCellByCandidate,
  kCellByForget,
  kCellByLastCell,
  kGatedByOutput,
  kGatedByCell,
  kSlopes
};

// The slopes are most of training's memory traffic, so they are kept in the products' precision.
template <class F>
constexpr std::size_t kSlopeBytes = kSlopes * kVectorBytes / F::kGroup;

template <class F>
POLYSEME_INLINE void store_slopes(std::byte* to, const Floats (&slopes)[kSlopes]) {
  POLYSEME_UNROLL
  for (int i = 0; i < kSlopes; i += F::kGroup, to += kVectorBytes) {
    if constexpr (F::kGroup == 1) {
      store(to, slopes[i]);
    } else {
      store(to, F::narrow(slopes[i]) | F::narrow(slopes[i + 1]) << 16);
    }
  }
}

template <class F>
POLYSEME_INLINE Floats load_slope(const std::byte* from, Slope slope) {
  const Words bits = load<Words>(from + slope / F::kGroup * kVectorBytes);
  if constexpr (F::kGroup == 1) return (Floats)bits;
  return (Floats)(slope % 2 ? bits & 0xffff0000 : bits << 16);
}

template <class F>
void record_gates(const float* gates, int n_rows, float cell_clip, float* cells, float* out,
                  std::size_t cell_dim, std::byte* tape) {
  for (int r = 0; r < n_rows; ++r, gates += kPanelWidth, cells += cell_dim, out += cell_dim) {
    for (int at = 0; at < kPanelCells; at += kLanes, tape += kSlopeBytes<F>) {
      const auto gate = [&](int index) { return load<Floats>(gates + index * kPanelCells + at); };
      Floats e[] = {-gate(0), -2.0f * gate(1), -gate(2), -gate(3)};
      exponentiate(e);
      const Floats input = 1.0f / (1.0f + e[0]), candidate = (1.0f - e[1]) / (1.0f + e[1]);
      const Floats forget = 1.0f / (1.0f + e[2]), output = 1.0f / (1.0f + e[3]);
      const Floats kept = forget * load<Floats>(cells + at), added = input * candidate;
      const Floats cell = clip(kept + added, cell_clip), squashed = tanh(cell);
      const Floats gated = output * squashed;
      store(cells + at, cell);
      store(out + at, gated);

      const Ints is_unclipped = cell == kept + added;
      const auto unless_clipped = [&](Floats slope) {
        return (Floats)((Ints)slope & is_unclipped);
      };
      store_slopes<F>(
          tape, {unless_clipped(added * (1.0f - input)), unless_clipped(input - added * candidate),
                 unless_clipped(kept * (1.0f - forget)), unless_clipped(forget),
                 gated * (1.0f - output), output - gated * squashed});
    }
  }
}

template <class F>
void rewind_gates(const std::byte* tape, int n_rows, const float* gated_grads, float* cell_grads,
                  float* gate_grads, std::size_t cell_dim) {
  for (int r = 0; r < n_rows; ++r) {
    for (int at = 0; at < kPanelCells; at += kLanes, tape += kSlopeBytes<F>) {
      const auto slope = [tape](Slope name) { return load_slope<F>(tape, name); };
      const Floats gated = load<Floats>(gated_grads + r * kPanelWidth + at);
      float* const carried = cell_grads + r * cell_dim + at;
      const Floats cell = multiply_add(gated, slope(kGatedByCell), load<Floats>(carried));
      float* const gates = gate_grads + r * 4 * cell_dim + at;
      store(gates, cell * slope(kCellByInput));
      store(gates + cell_dim, cell * slope(kCellByCandidate));
      store(gates + 2 * cell_dim, cell * slope(kCellByForget));
      store(gates + 3 * cell_dim, gated * slope(kGatedByOutput));
      store(carried, cell * slope(kCellByLastCell));
    }
  }
}

template <class F>
constexpr GateTape kGateTape{kSlopeBytes<F> * kPanelCells / kLanes, record_gates<F>,
                             rewind_gates<F>};

void find_best_windows(const float* taps, int width, int n_characters, int n_filters,
                       const std::int32_t* word, int n_windows, float* responses,
                       std::int32_t* windows) {
  for (int filter = 0; filter < n_filters; filter += kLanes) {
    Floats best = splat(-__builtin_inff());
    Ints where{};
    for (int window = 0; window < n_windows; ++window) {
      Floats sum{};
      for (int k = 0; k < width; ++k)
        sum += load<Floats>(taps + (std::size_t(k) * n_characters + word[window + k]) * n_filters +
                            filter);
      const Ints is_better = sum > best;
      where = (splat(window) & is_better) | (where & ~is_better);
      best = max(best, sum);
    }
    store(responses + filter, best);
    store(windows + filter, where);
  }
}

}  // namespace
}  // namespace polyseme
