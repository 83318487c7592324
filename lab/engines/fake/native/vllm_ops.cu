__global__ void rms_norm_kernel(float *values, float variance) { values[threadIdx.x] *= rsqrtf(variance); }
