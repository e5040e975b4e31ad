// What an x86 CPU has and its operating system supports, read from CPUID.
//
// GCC 12's __builtin_cpu_supports finds nothing on CPUs of vendors that it doesn't know.
#pragma once

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace polyseme {

struct X86Features {
  bool avx2 = false;  // with FMA
  bool avx_vnni = false;
  bool avx512 = false;  // F, DQ, BW and VL
  bool avx512_vnni = false;
  bool fast_avx512_bf16 = false;
  bool amx = false;  // int8 and bfloat16
};

// Linux saves the tiles only for a process that has asked, and it may refuse.
inline bool request_tiles() {
#ifdef __linux__
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

inline X86Features detect_x86_features() {
  struct Leaf {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    Leaf(unsigned leaf, unsigned subleaf) {
      __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
    }
  };
  const auto has = [](unsigned word, auto... bits) { return ((word >> bits & 1) && ...); };
  const Leaf vendor(0, 0), basic(1, 0), extended(7, 0), more(7, 1);
  if (!has(basic.ecx, 12, 27, 28)) return {};  // FMA, OSXSAVE, AVX

  unsigned saved, unused;  // the kinds of register that the operating system saves
  asm("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
#ifdef __APPLE__
  saved |= 0b11100000;  // macOS enables AVX-512's at their first use
#endif

  X86Features found;
  found.avx2 = has(saved, 1, 2) && has(extended.ebx, 5);
  found.avx_vnni = found.avx2 && has(more.eax, 4);
  found.avx512 = found.avx2 && has(saved, 5, 6, 7) && has(extended.ebx, 16, 17, 30, 31);
  found.avx512_vnni = found.avx512 && has(extended.ecx, 11);
  const bool has_bf16 = found.avx512_vnni && has(more.eax, 5);
  // On Intel's CPUs, VDPBF16PS is slower than the float32 instructions that it would replace.
  found.fast_avx512_bf16 = has_bf16 && vendor.ebx != signature_INTEL_ebx;
  found.amx = has_bf16 && has(extended.edx, 22, 24, 25) && has(saved, 17, 18) && request_tiles();
  return found;
}

}  // namespace polyseme
