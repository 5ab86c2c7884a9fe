// Transposes a matrix in two ways, and checks both. Try:
//
//   ktui transpose.cu
//   ktui compare transpose.cu --run
//   ktui tune transpose.cu --kernel transpose_tiled --set PAD=0,1 --set ROWS=4,8,16

#include <cstdio>
#include <cstdlib>
#include <vector>

#define TILE 32
#define ROWS 8  // A block has TILE x ROWS threads, so each moves TILE / ROWS elements.
#define PAD 1   // With 0, a column of the tile lies in one bank of shared memory.

#define CHECK(call)                                                    \
  do {                                                                 \
    cudaError_t status = (call);                                       \
    if (status != cudaSuccess) {                                       \
      fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status));  \
      exit(2);                                                         \
    }                                                                  \
  } while (0)

// A warp reads one row, and scatters it over 32 rows of the output.
__global__ void transpose_naive(const float* __restrict__ in, float* __restrict__ out, int height, int width) {
  int column = blockIdx.x * TILE + threadIdx.x;
  for (int step = 0; step < TILE; step += ROWS) {
    int row = blockIdx.y * TILE + threadIdx.y + step;
    if (row < height && column < width) out[size_t(column) * height + row] = in[size_t(row) * width + column];
  }
}

// The tile turns in shared memory, so that the reads and the writes both run along rows.
__global__ void transpose_tiled(const float* __restrict__ in, float* __restrict__ out, int height, int width) {
  __shared__ float tile[TILE][TILE + PAD];
  int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
  for (int step = 0; step < TILE; step += ROWS) {
    int row = top + threadIdx.y + step, column = left + threadIdx.x;
    if (row < height && column < width) tile[threadIdx.y + step][threadIdx.x] = in[size_t(row) * width + column];
  }
  __syncthreads();
  for (int step = 0; step < TILE; step += ROWS) {
    int row = top + threadIdx.x, column = left + threadIdx.y + step;
    if (row < height && column < width) out[size_t(column) * height + row] = tile[threadIdx.x][threadIdx.y + step];
  }
}

using Transpose = void (*)(const float*, float*, int, int);

// Returns how many elements are wrong.
size_t check(Transpose kernel, const std::vector<float>& matrix, int height, int width) {
  size_t bytes = matrix.size() * sizeof(float);
  float *in, *out;
  CHECK(cudaMalloc(&in, bytes));
  CHECK(cudaMalloc(&out, bytes));
  CHECK(cudaMemcpy(in, matrix.data(), bytes, cudaMemcpyHostToDevice));
  CHECK(cudaMemset(out, 0xff, bytes));
  dim3 grid((width + TILE - 1) / TILE, (height + TILE - 1) / TILE), block(TILE, ROWS);
  for (int launch = 0; launch < 10; launch++) kernel<<<grid, block>>>(in, out, height, width);
  CHECK(cudaGetLastError());
  std::vector<float> result(matrix.size());
  CHECK(cudaMemcpy(result.data(), out, bytes, cudaMemcpyDeviceToHost));
  CHECK(cudaFree(in));
  CHECK(cudaFree(out));
  size_t wrong = 0;
  for (size_t row = 0; row < size_t(height); row++)
    for (size_t column = 0; column < size_t(width); column++)
      wrong += result[column * height + row] != matrix[row * width + column];
  return wrong;
}

int main(int argc, char** argv) {
  int height = argc > 1 ? atoi(argv[1]) : 4000, width = argc > 2 ? atoi(argv[2]) : 4096;
  std::vector<float> matrix(size_t(height) * width);
  // A float holds every integer below 2^24.
  for (size_t i = 0; i < matrix.size(); i++) matrix[i] = float(i % (1 << 24));
  size_t naive = check(transpose_naive, matrix, height, width);
  size_t tiled = check(transpose_tiled, matrix, height, width);
  printf("%d x %d: %zu wrong with transpose_naive, %zu wrong with transpose_tiled\n", height, width, naive, tiled);
  return naive || tiled;
}
