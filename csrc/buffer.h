// Uninitialised memory, aligned for vectors.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "kernels/kernels.h"

namespace polyseme {

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class T>
class Buffer {
 public:
  explicit Buffer(std::size_t count) {
    // Weights are streamed at every step, and with 4 KiB pages the TLB misses would show.
    constexpr std::size_t kHugePage = 2 << 20;
    const std::size_t wanted = count * sizeof(T);
    const std::size_t alignment = wanted >= kHugePage ? kHugePage : kCacheLine;
    void* memory = nullptr;
    if (posix_memalign(&memory, alignment, wanted ? wanted : 1) != 0) throw std::bad_alloc();
    data_.reset(static_cast<T*>(memory));
#ifdef MADV_HUGEPAGE
    if (wanted >= kHugePage) madvise(memory, wanted, MADV_HUGEPAGE);
#endif
  }

  T* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };
  std::unique_ptr<T, Free> data_;
};

}  // namespace polyseme
