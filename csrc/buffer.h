// Uninitialised memory, aligned for vectors.
#pragma once

#include <sys/mman.h>

#include <memory>

#include "kernels/kernels.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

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
    // Aligned by hand: the gaps that glibc's aligned allocator leaves add up over a long run.
    std::size_t space = wanted + alignment;
    memory_.reset(new std::byte[space]);
    void* start = memory_.get();
    data_ = static_cast<T*>(std::align(alignment, wanted, start, space));
#ifdef __SANITIZE_ADDRESS__  // or an overrun could hide in the room left for aligning
    ASAN_POISON_MEMORY_REGION(memory_.get(), wanted + alignment);
    ASAN_UNPOISON_MEMORY_REGION(data_, wanted);
#endif
#ifdef MADV_HUGEPAGE
    if (wanted >= kHugePage) madvise(data_, wanted, MADV_HUGEPAGE);
#endif
  }

  T* data() const { return data_; }

 private:
  std::unique_ptr<std::byte[]> memory_;
  T* data_;
};

}  // namespace polyseme
