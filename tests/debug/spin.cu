// A kernel that runs until the program reads a line, so that a debugger finds it under way.
#include <cstdio>
#include <sys/prctl.h>
#include <unistd.h>

enum { STARTED, RELEASED, MARK };

__device__ __noinline__ void wait_for(volatile int *flag) {
  while (!*flag) {
  }
}

__global__ void spin(volatile int *flags) {
  int mark = 1000 + threadIdx.x;
  __syncthreads();
  flags[STARTED] = 1;
  wait_for(flags + RELEASED);
  if (threadIdx.x == 63) flags[MARK] = mark;
}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // The debugger is not this process's parent.
  alarm(240);                                 // A failed test must not leave the device busy.
  volatile int *flags;
  if (cudaMallocHost((void **)&flags, 3 * sizeof(int))) return 1;
  flags[STARTED] = flags[RELEASED] = flags[MARK] = 0;
  spin<<<1, 64>>>(flags);
  while (!flags[STARTED] && cudaStreamQuery(0) == cudaErrorNotReady) usleep(1000);
  usleep(100000);
  puts("spinning");
  fflush(stdout);
  while (getchar() != '\n') usleep(1000);
  flags[RELEASED] = 1;
  int status = cudaDeviceSynchronize();
  printf("finished %d, mark %d\n", status, flags[MARK]);
}
