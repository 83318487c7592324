#include "nccl.h"

__global__ void ncclDevKernel_AllReduce_Sum_f32(float *sum, const float *part) {
#if BUILD_FAIL
  sum[threadIdx.x] += ncclUndeclaredChannel;
#endif
  sum[threadIdx.x] += part[threadIdx.x];
}

extern "C" int ncclGetVersion(int *version) {
  *version = NCCL_VERSION_CODE;
  return 0;
}
