// Without an external function, nvcc names what is static after its own process.
#ifdef __CUDA_ARCH__
#include "device.cuh"
#else
#define STEP 0
#endif
#if !defined(__OPTIMIZE__) || !defined(__AVX__)
#error the config's flags are missing
#endif

extern "C" int runtime_version;

static __global__ void step(int* value) { *value += STEP; }

__attribute__((constructor)) static void start() {
  cudaRuntimeGetVersion(&runtime_version);
  if (runtime_version < 0) step<<<1, 1>>>(nullptr);
}
