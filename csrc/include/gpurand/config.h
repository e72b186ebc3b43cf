// Macros that let one source file compile for the host, CUDA and HIP.
#pragma once

#include <cassert>
#include <cstdint>
#include <cstring>
#include <type_traits>

#define GPURAND_PRAGMA(text) _Pragma(#text)

// GPURAND_NVCC: defined if the CUDA headers and math library are available.
// GPURAND_PTX: defined in NVIDIA device code, where intrinsics and PTX can replace generic C++.
// GPURAND_FORCE_INTO_REGISTER(word): makes the compiler materialize `word` in a register here.
// GPURAND_UNROLL_BY(count): unrolls a loop by `count`, in GPU builds only.
// GPURAND_ASSERT(condition, message): aborts the kernel if `condition` is false. HIP omits
//   `message`, which would need scratch memory.
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#define GPURAND_ASSERT(condition, message) ((condition) ? void() : __builtin_trap())
#elif defined(__NVCC__) || defined(__CUDA__)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define GPURAND_NVCC
#define GPURAND_ASSERT(condition, message) assert((condition) && (message))
#else
#define GPURAND_ASSERT(condition, message) static_cast<void>(condition)
#endif

#if defined(__HIP_DEVICE_COMPILE__)
#define GPURAND_FORCE_INTO_REGISTER(word) asm volatile("" : "+v"(word))
#elif defined(__CUDA_ARCH__)
#define GPURAND_PTX
#define GPURAND_FORCE_INTO_REGISTER(word) asm volatile("" : "+r"(word))
#else
#define GPURAND_FORCE_INTO_REGISTER(word) static_cast<void>(word)
#endif

// GPURAND_FN forces inlining, so a function is compiled for the instruction set of each CPU caller.
#if defined(__HIP__) || defined(GPURAND_NVCC)
#define GPURAND_FN __host__ __device__ __forceinline__
#define GPURAND_INLINE_LAMBDA
#define GPURAND_UNROLL _Pragma("unroll")
#define GPURAND_UNROLL_BY(count) GPURAND_PRAGMA(unroll count)
#else
#define GPURAND_FN [[gnu::always_inline]] inline
#define GPURAND_INLINE_LAMBDA __attribute__((always_inline))
#define GPURAND_UNROLL _Pragma("GCC unroll 64")
#define GPURAND_UNROLL_BY(count)
#endif
#define GPURAND_NO_UNROLL GPURAND_UNROLL_BY(1)
