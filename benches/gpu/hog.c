// Takes all of the GPU's memory, says so, and keeps it until its input ends.
#include <cuda_runtime_api.h>
#include <stdio.h>

int main(void) {
  void *memory = NULL;
  for (size_t bytes = (size_t)1 << 36; bytes >= (size_t)1 << 20;)
    if (cudaMalloc(&memory, bytes) != cudaSuccess)
      bytes /= 2;
  puts("full");
  fflush(stdout);
  while (getchar() != EOF) {
  }
  return 0;
}
