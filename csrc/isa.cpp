#include "isa.h"

#if POLYSEME_HAS_ARM && defined(__APPLE__)
#include <sys/sysctl.h>
#elif POLYSEME_HAS_ARM && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace polyseme {

extern const Kernels portable, avx2, avx512, avx512_vnni, avx512_bf16, avx512_emulated;
extern const Kernels neon, neon_dot;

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
  // These also check that the operating system saves the wider registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  if (has_vnni && __builtin_cpu_supports("avx512bf16"))
    sets.push_back({"avx512-bf16", &avx512_bf16});
  if (has_vnni) sets.push_back({"avx512-vnni", &avx512_vnni});
  if (has_avx512) sets.push_back({"avx512", &avx512});
  if (has_avx2) sets.push_back({"avx2", &avx2});
  can_emulate = has_avx2;
#elif POLYSEME_HAS_ARM
  if (has_dot_product()) sets.push_back({"neon-dot", &neon_dot});
  sets.push_back({"neon", &neon});
#endif
  sets.push_back({"portable", &portable});
#if POLYSEME_HAS_EMULATED
  if (can_emulate) sets.push_back({"avx512-emulated", &avx512_emulated});
#endif
  return sets;
}

}  // namespace polyseme
