#include "isa.h"

#if POLYSEME_HAS_X86
#include "x86_features.h"
#elif POLYSEME_HAS_ARM && defined(__APPLE__)
#include <sys/sysctl.h>
#elif POLYSEME_HAS_ARM && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace polyseme {

extern const Kernels portable, neon, neon_dot;
extern const Kernels avx2, avx_vnni, avx512, avx512_vnni, avx512_bf16, amx;
extern const Kernels avx_vnni_emulated, avx512_emulated, amx_emulated;

#if POLYSEME_HAS_ARM
// Only the operating system may read Arm's feature registers.
static bool has_dot_product() {
#if defined(__APPLE__)
  int answer = 0;
  std::size_t size = sizeof answer;
  return sysctlbyname("hw.optional.arm.FEAT_DotProd", &answer, &size, nullptr, 0) == 0 && answer;
#elif defined(__linux__)
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
  return false;
#endif
}
#endif

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets;
  [[maybe_unused]] bool can_emulate = true;
#if POLYSEME_HAS_X86
  static const X86Features cpu = detect_x86_features();  // CPUID is slow in a virtual machine
#if POLYSEME_HAS_RECENT_X86
  if (cpu.amx) sets.push_back({"amx", &amx});
#endif
  if (cpu.fast_avx512_bf16) sets.push_back({"avx512-bf16", &avx512_bf16});
  if (cpu.avx512_vnni) sets.push_back({"avx512-vnni", &avx512_vnni});
  if (cpu.avx512) sets.push_back({"avx512", &avx512});
#if POLYSEME_HAS_RECENT_X86
  if (cpu.avx_vnni) sets.push_back({"avx-vnni", &avx_vnni});
#endif
  if (cpu.avx2) sets.push_back({"avx2", &avx2});
  can_emulate = cpu.avx2;
#elif POLYSEME_HAS_ARM
  if (has_dot_product()) sets.push_back({"neon-dot", &neon_dot});
  sets.push_back({"neon", &neon});
#endif
  sets.push_back({"portable", &portable});
#if POLYSEME_HAS_EMULATED
  if (can_emulate) {
    sets.push_back({"amx-emulated", &amx_emulated});
    sets.push_back({"avx512-emulated", &avx512_emulated});
    sets.push_back({"avx-vnni-emulated", &avx_vnni_emulated});
  }
#endif
  return sets;
}

}  // namespace polyseme
