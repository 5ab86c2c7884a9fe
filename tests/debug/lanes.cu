// Each thread holds values that tell which it is.
#include <cstdio>
#include <cuda_fp16.h>

__global__ void scale(float *out, int n) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  float value = index * 0.5f;
  __half narrow = __float2half(value);
  value += n;  // all lanes
  if (index % 2) {
    value = -value;  // odd lanes
  }
  out[index] = value + __half2float(narrow);
}

int main() {
  float *out;
  cudaMalloc(&out, 128 * sizeof(float));
  scale<<<2, 64>>>(out, 100);
  printf("finished %d\n", cudaDeviceSynchronize());
}
