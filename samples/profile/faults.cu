// Six kernels with one performance fault each. -DFIXED builds the repaired ones under the same names.
#include <cstdio>

constexpr int N = 1 << 24, SIDE = 2048;

// Reads one field of each 32-byte record; repaired, the field has an array of its own.
__global__ void pick_field(const float* records, float* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FIXED
  out[i] = records[i];
#else
  out[i] = records[i * 8];
#endif
}

// Each thread sums a row of a shared tile, so a warp's threads all read the same bank.
__global__ void row_sums(const float* in, float* out) {
#ifdef FIXED
  __shared__ float tile[128][33];
#else
  __shared__ float tile[128][32];
#endif
#pragma unroll
  for (int k = 0; k < 32; ++k) {
    int i = k * 128 + threadIdx.x;
    tile[i / 32][i % 32] = in[blockIdx.x * 4096 + i];
  }
  __syncthreads();
  float sum = 0;
#pragma unroll 1
  for (int column = 0; column < 32; ++column) sum += tile[threadIdx.x][column];
  out[blockIdx.x * 128 + threadIdx.x] = sum;
}

// An index known only at run time puts the table in local memory; repaired, the signs rotate instead.
__global__ void rotate(const float* in, float* out, unsigned by) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float table[32], x = in[i], sum = 0;
#ifdef FIXED
  for (unsigned k = 0; k < 32; ++k) table[k] = x = x * x + 0.25f;
  for (unsigned k = 0; k < 32; ++k) sum += (k + by) % 2 ? table[k] : -table[k];
#else
  for (unsigned k = 0; k < 32; ++k) table[(k + by) % 32] = x = x * x + 0.25f;
  for (unsigned k = 0; k < 32; ++k) sum += k % 2 ? table[k] : -table[k];
#endif
  out[i] = sum;
}

// One thread in eight takes a long loop; repaired, those threads share their warps.
__global__ void relax(const float* in, float* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FIXED
  int steps = blockIdx.x % 8 ? 0 : 512;
#else
  int steps = threadIdx.x % 8 ? 0 : 512;
#endif
  float x = in[i];
  for (int k = 0; k < steps; ++k) x = x * x * 0.5f + 0.25f;
  out[i] = x;
}

// It is launched with far more shared memory than it uses, so few blocks fit on a multiprocessor.
__global__ void reverse(const float4* in, float4* out) {
  extern __shared__ float4 staged[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  staged[threadIdx.x] = in[i];
  __syncthreads();
  out[i] = staged[blockDim.x - 1 - threadIdx.x];
}

// A 32x32 tile of a matrix product per block: on the fp32 pipe, or repaired on tensor cores in tf32.
__global__ void product(const float* a, const float* b, float* c) {
  __shared__ float a_tile[32][36], b_tile[32][40];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, top = blockIdx.y * 32, left = blockIdx.x * 32;
  float sums[4] = {};
#ifdef FIXED
  int row = warp / 4 * 16 + lane / 4, column = warp % 4 * 8, quad = lane % 4;
#endif
  for (int start = 0; start < SIDE; start += 32) {
    for (int r = warp; r < 32; r += 8) {
      a_tile[r][lane] = a[(top + r) * SIDE + start + lane];
      b_tile[r][lane] = b[(start + r) * SIDE + left + lane];
    }
    __syncthreads();
#ifdef FIXED
    auto x = reinterpret_cast<unsigned(*)[36]>(a_tile);
    auto y = reinterpret_cast<unsigned(*)[40]>(b_tile);
    for (int k = quad; k < 32; k += 8)
      asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(x[row][k]), "r"(x[row + 8][k]), "r"(x[row][k + 4]), "r"(x[row + 8][k + 4]),
            "r"(y[k][column + lane / 4]), "r"(y[k + 4][column + lane / 4]));
#else
    for (int k = 0; k < 32; ++k)
      for (int r = 0; r < 4; ++r) sums[r] += a_tile[warp + 8 * r][k] * b_tile[k][lane];
#endif
    __syncthreads();
  }
#ifdef FIXED
  for (int r = 0; r < 2; ++r)
    *reinterpret_cast<float2*>(&c[(top + row + 8 * r) * SIDE + left + column + 2 * quad]) = {sums[2 * r], sums[2 * r + 1]};
#else
  for (int r = 0; r < 4; ++r) c[(top + warp + 8 * r) * SIDE + left + lane] = sums[r];
#endif
}

int main() {
#ifdef FIXED
  constexpr int staged_bytes = 64 * sizeof(float4);
#else
  constexpr int staged_bytes = 48 * 1024;
#endif
  float *in, *out;
  cudaMalloc(&in, N * 2 * sizeof(float));
  cudaMalloc(&out, N * sizeof(float));
  cudaMemset(in, 0, N * 2 * sizeof(float));
  pick_field<<<N / 4 / 256, 256>>>(in, out);
  row_sums<<<N / 4096, 128>>>(in, out);
  rotate<<<N / 4 / 256, 256>>>(in, out, 7);
  relax<<<N / 4 / 256, 256>>>(in, out);
  reverse<<<N / 4 / 64, 64, staged_bytes>>>((float4*)in, (float4*)out);
  product<<<dim3(SIDE / 32, SIDE / 32), 256>>>(in, in + SIDE * SIDE, out);
  cudaError_t status = cudaDeviceSynchronize();
  if (status != cudaSuccess) puts(cudaGetErrorString(status));
  return status != cudaSuccess;
}
