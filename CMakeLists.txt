cmake_minimum_required(VERSION 3.20...3.31)
project(polyseme LANGUAGES CXX)

option(POLYSEME_EMULATE "Add emulated x86 paths, so that tests can run them on any CPU" OFF)

if(WIN32 OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "The kernels need GCC or Clang, on Linux or macOS.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
find_package(Threads REQUIRED)
find_package(nanobind CONFIG REQUIRED)

# Left to fuse a * b + c where it likes, the compiler could round one tile differently from another.
# With a user's -ffast-math, it could drop the additions that round to whole numbers.
set(common_options -Wall -Wextra -fno-fast-math -ffp-contract=off)

# Before Python 3.12, nanobind can target the stable ABI only with its back end in another package.
if(SKBUILD_SABI_VERSION)
  set(split_mode BACKEND_MODULE nanobind_backend)
endif()

nanobind_add_module(_kernels NOMINSIZE NB_SUPPRESS_WARNINGS ${split_mode}
  csrc/bilstm.cpp csrc/encoder.cpp csrc/isa.cpp csrc/lstm.cpp csrc/matrix.cpp csrc/module.cpp
  csrc/parallel.cpp csrc/product_cache.cpp csrc/taped_layer.cpp csrc/thread_pool.cpp
  csrc/training.cpp)
target_compile_options(_kernels PRIVATE ${common_options})
target_link_libraries(_kernels PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS _kernels LIBRARY DESTINATION polyseme/engine)

# One copy of the kernels, whose table is called `name`. The other arguments are compiler options.
function(add_kernels name vector_bytes)
  add_library(${name} OBJECT csrc/kernels/kernels.cpp)
  target_compile_definitions(${name} PRIVATE
    POLYSEME_KERNELS=${name} POLYSEME_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE ${common_options} -Wno-psabi ${ARGN})
  # Each stops GCC 12 from spilling a tile's sums in the inner loop: it would keep two copies of
  # them, and on Arm it would load several steps' operands ahead.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(${name} PRIVATE -fno-tree-coalesce-vars -fno-schedule-insns)
  endif()
  target_link_libraries(_kernels PRIVATE ${name})
endfunction()

add_kernels(portable 16)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" targets_x86)
if(targets_x86)
  set(avx2 -mavx2 -mfma)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(vnni ${avx512} -mavx512vnni -DPOLYSEME_VNNI)
  add_kernels(avx2 32 ${avx2})
  add_kernels(avx512 64 ${avx512})
  add_kernels(avx512_vnni 64 ${vnni})
  add_kernels(avx512_bf16 64 ${vnni} -mavx512bf16 -DPOLYSEME_BF16)
  target_compile_definitions(_kernels PRIVATE POLYSEME_HAS_X86)

  # Assemblers have known these instructions since 2021.
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles(
    [[int main() { asm("tilezero %tmm0; {vex} vpdpbusd %ymm0, %ymm1, %ymm2"); }]] has_recent_x86)
  if(has_recent_x86)
    add_kernels(avx_vnni 32 ${avx2} -DPOLYSEME_VNNI)
    add_kernels(amx 64 ${vnni} -mavx512bf16 -DPOLYSEME_BF16 -DPOLYSEME_AMX)
    target_compile_definitions(_kernels PRIVATE POLYSEME_HAS_RECENT_X86)
  endif()
else()
  check_cxx_symbol_exists(__AARCH64EL__ "" targets_arm)
endif()

if(targets_arm)
  add_kernels(neon 16 -DPOLYSEME_NEON)
  add_kernels(neon_dot 16 -DPOLYSEME_NEON -march=armv8.2-a+dotprod -DPOLYSEME_DOT)
  target_compile_definitions(_kernels PRIVATE POLYSEME_HAS_ARM)
endif()

if(POLYSEME_EMULATE)
  add_kernels(avx512_emulated 64 ${avx2} -DPOLYSEME_EMULATED -DPOLYSEME_BF16)
  add_kernels(amx_emulated 64 ${avx2} -DPOLYSEME_EMULATED -DPOLYSEME_BF16 -DPOLYSEME_AMX)
  add_kernels(avx_vnni_emulated 32 ${avx2} -DPOLYSEME_EMULATED -DPOLYSEME_VNNI)
  target_compile_definitions(_kernels PRIVATE POLYSEME_HAS_EMULATED)
endif()
