// Multiply-add loops with nothing else in them: no loads, and no sum that waits for another.
// peak.py compiles and times these. Each takes a number of turns, and returns the operations done.

// `step` is repeated for twelve values of `\sum`.
#define LOOP(name, multiply_adds, step)                                                          \
  extern "C" double name(long n_turns) {                                                         \
    long n_left = n_turns;                                                                       \
    asm volatile("vzeroall\n1:\n.irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n" step                       \
                 "\n.endr\ndec %0\njnz 1b\nvzeroupper"                                           \
                 : "+r"(n_left)                                                                  \
                 :                                                                               \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                \
    return 2.0 * 12 * multiply_adds * n_turns;                                                   \
  }

#define ONE_STEP(instruction, v) instruction " %%" v "15, %%" v "14, %%" v "\\sum"
// Without VNNI, bytes take three instructions to reach a 32-bit sum.
#define PAIRS(v) "vpmaddubsw %%" v "15, %%" v "14, %%" v "13;"
#define FOURS(v) "vpmaddwd %%" v "12, %%" v "13, %%" v "13;"
#define THREE_STEPS(v) PAIRS(v) FOURS(v) "vpaddd %%" v "13, %%" v "\\sum, %%" v "\\sum"

LOOP(avx2_float32, 8, ONE_STEP("vfmadd231ps", "ymm"))
LOOP(avx2_int8, 32, THREE_STEPS("ymm"))
LOOP(avx_vnni_int8, 32, ONE_STEP("%{vex%} vpdpbusd", "ymm"))
LOOP(avx512_float32, 16, ONE_STEP("vfmadd231ps", "zmm"))
LOOP(avx512_int8, 64, THREE_STEPS("zmm"))
LOOP(avx512_vnni_int8, 64, ONE_STEP("vpdpbusd", "zmm"))
LOOP(avx512_bfloat16, 32, ONE_STEP("vdpbf16ps", "zmm"))
