// Compiled once per instruction set. CMakeLists.txt defines:
//   POLYSEME_KERNELS                  the name of this copy's table
//   POLYSEME_VECTOR_BYTES             16, 32 or 64
//   POLYSEME_VNNI, POLYSEME_BF16      whether it has those x86 extensions
//   POLYSEME_AMX                      whether it has Intel's matrix unit
//   POLYSEME_NEON, POLYSEME_DOT       whether it is for 64-bit Arm, and with its dot product
//   POLYSEME_EMULATED                 see simd.h

#include "kernels.h"

#include "gates.h"
#include "gradients.h"
#include "product.h"

namespace polyseme {

extern const Kernels POLYSEME_KERNELS;
constinit const Kernels POLYSEME_KERNELS{
    .float32 = &kFormat<Float32>,
#if POLYSEME_BF16
    .bfloat16 = &kFormat<BFloat16>,
#else
    .bfloat16 = nullptr,
#endif
#if POLYSEME_VECTOR_BYTES > 16 || POLYSEME_DOT
    .int8 = &kFormat<Int8>,
#else
    .int8 = nullptr,
#endif
    .lstm_gates = lstm_gates,
    .write_output = write_output,
    .accumulate = accumulate,
    .highway_gates = highway_gates,
    .convolve = convolve,
    .float32_tape = &kGateTape<Float32>,
    .bfloat16_tape = &kGateTape<BFloat16>,
    .find_best_windows = find_best_windows,
};

}  // namespace polyseme
