#include "nccl.h"

__global__ void elementwise_scale_kernel(float *values, float factor) { values[threadIdx.x] *= factor; }

// Calling NCCL is what makes the linker record that this library needs it.
extern "C" int loaded_nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return version;
}
