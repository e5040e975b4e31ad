// The vector types, and the few single instructions that differ between instruction sets.
//
// Everything else in the kernels is written with the compiler's generic vector operators. With
// POLYSEME_EMULATED, plain C++ stands in for x86's instructions, so that tests can run each set's
// packing and tiling on any CPU.
//
// The accumulating instructions are `asm` statements, so that a tile compiles to just what is
// written. Intrinsics leave GCC 12 free to spill its sums, which can cost most of the speed.
#pragma once

#include <cstdint>
#include <cstring>

#define POLYSEME_INLINE inline __attribute__((always_inline))
#define POLYSEME_UNROLL _Pragma("GCC unroll 16")

#if POLYSEME_VECTOR_BYTES > 16 && !POLYSEME_EMULATED
#define POLYSEME_X86 1
#else
#define POLYSEME_X86 0
#endif

namespace polyseme {
namespace {

constexpr int kVectorBytes = POLYSEME_VECTOR_BYTES;
constexpr int kLanes = kVectorBytes / 4;

#if POLYSEME_NEON
constexpr int kRegisters = 32;
constexpr int kByteOffset = 128;  // SDOT multiplies signed bytes by signed bytes
#else
constexpr int kRegisters = kVectorBytes == 64 ? 32 : 16;
constexpr int kByteOffset = 0;
#endif

// Whether `dot_bytes` is one instruction, which needs no register to spare.
#if POLYSEME_VNNI || POLYSEME_DOT
constexpr bool kHasByteDot = true;
#else
constexpr bool kHasByteDot = false;
#endif

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = std::int32_t __attribute__((vector_size(kVectorBytes)));
using Words = std::uint32_t __attribute__((vector_size(kVectorBytes)));

template <class T>
POLYSEME_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
POLYSEME_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// x - 0 is x even where x is -0, so the subtraction compiles to nothing.
POLYSEME_INLINE Floats splat(float value) { return value - Floats{}; }
POLYSEME_INLINE Ints splat(std::int32_t value) { return value - Ints{}; }

// One lane of a row, as a tile's instructions take it. NEON's broadcast it themselves.
template <class Lane>
POLYSEME_INLINE auto broadcast(Lane lane) {
#if POLYSEME_NEON
  return lane;
#else
  return splat(lane);
#endif
}

#if POLYSEME_X86

// Given `a < b ? a : b`, GCC compares and blends.
POLYSEME_INLINE Floats min(Floats a, Floats b) {
  Floats least;
  asm("vminps %2, %1, %0" : "=v"(least) : "v"(a), "v"(b));
  return least;
}

POLYSEME_INLINE Floats max(Floats a, Floats b) {
  Floats greatest;
  asm("vmaxps %2, %1, %0" : "=v"(greatest) : "v"(a), "v"(b));
  return greatest;
}

// sum + a * b, rounded once.
POLYSEME_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

// The same, in the form that overwrites `a`: a step of Horner's rule.
POLYSEME_INLINE Floats scale_and_add(Floats a, Floats b, Floats term) {
  asm("vfmadd213ps %2, %1, %0" : "+v"(a) : "v"(b), "v"(term));
  return a;
}

// Adds to each lane the dot product of its four unsigned and four signed bytes.
POLYSEME_INLINE Ints dot_bytes(Ints unsigned_bytes, const Ints& signed_bytes, Ints sum) {
#if POLYSEME_VNNI && POLYSEME_VECTOR_BYTES == 32
  // The assembler would choose AVX-512's encoding, which CPUs with only AVX-VNNI can't run.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(unsigned_bytes), "x"(signed_bytes));
#elif POLYSEME_VNNI
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
#else
  // Products are added in pairs with 16-bit saturation, which Int8::pack_block rules out. The
  // weights are read from memory each time, as AVX2 has no registers to spare for them.
  Ints pairs;
  asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(unsigned_bytes), "m"(signed_bytes));
  asm("vpmaddwd %1, %0, %0" : "+v"(pairs) : "v"(splat(0x00010001)));
  asm("vpaddd %1, %0, %0" : "+v"(sum) : "v"(pairs));
#endif
  return sum;
}

// Adds to each lane the dot product of its two pairs of bfloat16 values.
POLYSEME_INLINE Floats dot_bfloat16(Ints a, Ints b, Floats sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

#elif POLYSEME_NEON

// These forms return `b` where `a` is NaN, as x86's do.
POLYSEME_INLINE Floats min(Floats a, Floats b) {
  Floats least;
  asm("fminnm %0.4s, %1.4s, %2.4s" : "=w"(least) : "w"(a), "w"(b));
  return least;
}

POLYSEME_INLINE Floats max(Floats a, Floats b) {
  Floats greatest;
  asm("fmaxnm %0.4s, %1.4s, %2.4s" : "=w"(greatest) : "w"(a), "w"(b));
  return greatest;
}

POLYSEME_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
  asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}

POLYSEME_INLINE Floats scale_and_add(Floats a, Floats b, Floats term) {
  return multiply_add(a, b, term);
}

POLYSEME_INLINE Floats multiply_add(float a, Floats b, Floats sum) {
  asm("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(b), "w"(a));
  return sum;
}

POLYSEME_INLINE Ints dot_bytes(std::int32_t offset_bytes, const Ints& signed_bytes, Ints sum) {
  asm("sdot %0.4s, %1.16b, %2.4b[0]"
      : "+w"(sum)
      : "w"(signed_bytes), "w"(load<float>(&offset_bytes)));
  return sum;
}

#else

POLYSEME_INLINE Floats select(Ints mask, Floats a, Floats b) {
  return (Floats)(((Ints)a & mask) | ((Ints)b & ~mask));
}

POLYSEME_INLINE Floats min(Floats a, Floats b) { return select(a < b, a, b); }
POLYSEME_INLINE Floats max(Floats a, Floats b) { return select(a > b, a, b); }

POLYSEME_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  for (int lane = 0; lane < kLanes; ++lane) sum[lane] = __builtin_fmaf(a[lane], b[lane], sum[lane]);
  return sum;
#else
  return sum + a * b;
#endif
}

POLYSEME_INLINE Floats scale_and_add(Floats a, Floats b, Floats term) {
  return multiply_add(a, b, term);
}

POLYSEME_INLINE Ints dot_bytes(Ints unsigned_bytes, const Ints& signed_bytes, Ints sum) {
  for (int shift = 0; shift < 32; shift += 8) {
    const Ints weights = (Ints)((Words)signed_bytes << (24 - shift)) >> 24;
    sum += (unsigned_bytes >> shift & 0xff) * weights;
  }
  return sum;
}

#endif

#if !POLYSEME_X86
POLYSEME_INLINE Floats dot_bfloat16(Ints a, Ints b, Floats sum) {
  sum += (Floats)((Words)a & 0xffff0000) * (Floats)((Words)b & 0xffff0000);
  return sum + (Floats)((Words)a << 16) * (Floats)((Words)b << 16);
}
#endif

POLYSEME_INLINE Floats clip(Floats x, float limit) {
  return min(max(x, splat(-limit)), splat(limit));
}

// With a constant `distance`, one shuffle.
POLYSEME_INLINE Floats swap_lanes(Floats x, int distance) {
  Floats swapped{};
  POLYSEME_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) swapped[lane] = x[lane ^ distance];
  return swapped;
}

// Adding this leaves the nearest whole number in the low bits of a float (for |x| < 2^22).
constexpr float kRoundingShift = 0x1.8p23f;

POLYSEME_INLINE Ints round_to_ints(Floats x) {
  return (Ints)(x + kRoundingShift) - (Ints)splat(kRoundingShift);
}

POLYSEME_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

}  // namespace
}  // namespace polyseme
