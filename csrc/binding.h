// What the parts of the Python binding share. They check every shape and index, so that the code
// beneath can trust them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <limits>
#include <span>

#include "gil.h"
#include "isa.h"
#include "matrix.h"

namespace polyseme {

namespace nb = nanobind;
using namespace nb::literals;

template <class T, std::size_t kRank>
using Array = nb::ndarray<T, nb::ndim<kRank>, nb::c_contig, nb::device::cpu>;
template <std::size_t kRank>
using Input = Array<const float, kRank>;
template <std::size_t kRank>
using Output = Array<float, kRank>;
using Ids = Array<const std::int32_t, 1>;

inline void require(bool condition, const std::string& message) {
  if (!condition) throw std::invalid_argument(message);
}

template <class A, class... Sizes>
void require_shape(const char* name, const A& array, Sizes... sizes) {
  std::size_t axis = 0;
  require(((array.shape(axis++) == std::size_t(sizes)) && ...),
          std::string(name) + " has the wrong shape");
}

template <class A>
void require_below(const char* name, const A& ids, int limit) {
  int outside = 0;  // with no early exit, so that it is vectorised
  for (const int id : std::span(ids.data(), ids.size())) outside |= (id < 0) | (id >= limit);
  require(!outside, std::string(name) + " is out of range");
}

inline MatrixView view(const Input<2>& matrix) {
  return {matrix.data(), int(matrix.shape(0)), int(matrix.shape(1))};
}

inline Resources resources(int n_threads) {
  require(n_threads >= 1, "n_threads must be positive");
  return {n_threads, check_signals};
}

inline const Kernels& find_kernels(const std::string& isa) {
  for (const InstructionSet& set : instruction_sets())
    if (set.name == isa) return *set.kernels;
  throw std::invalid_argument("this CPU can't run " + isa);
}

inline std::vector<std::pair<std::string, const Format*>> formats(const Kernels& kernels) {
  return {{"float32", kernels.float32}, {"bfloat16", kernels.bfloat16}, {"int8", kernels.int8}};
}

inline const Format& find_format(const std::string& isa, const std::string& precision) {
  for (const auto& [name, format] : formats(find_kernels(isa)))
    if (name == precision && format) return *format;
  throw std::invalid_argument(isa + " has no " + precision);
}

inline float limit_of(std::optional<float> clip) {
  return clip.value_or(std::numeric_limits<float>::infinity());
}

void bind_training(nb::module_& module);

}  // namespace polyseme
