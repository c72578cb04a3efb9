// The event benchmark with nothing around it. Prints the two medians, in seconds.
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WARM_UPS = 100, SAMPLES = 1000 };

static void check(cudaError_t status) {
  if (status != cudaSuccess) {
    fputs(cudaGetErrorName(status), stderr);
    exit(1);
  }
}

static long long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int ascending(const void *left, const void *right) {
  const long long a = *(const long long *)left, b = *(const long long *)right;
  return (a > b) - (a < b);
}

static double median_wait(unsigned flags) {
  long long waits[WARM_UPS + SAMPLES];
  for (int i = 0; i < WARM_UPS + SAMPLES; ++i) {
    cudaEvent_t event = NULL;
    check(cudaEventCreateWithFlags(&event, flags));
    check(cudaEventRecord(event, NULL));
    const long long start = now_ns();
    check(cudaEventSynchronize(event));
    waits[i] = now_ns() - start;
    check(cudaEventDestroy(event));
  }
  qsort(waits + WARM_UPS, SAMPLES, sizeof *waits, ascending);
  const long long median = waits[WARM_UPS + SAMPLES / 2];
  return (double)median / 1e9;
}

int main(void) {
  printf("%.9f\n", median_wait(cudaEventDefault));
  printf("%.9f\n", median_wait(cudaEventBlockingSync));
  return 0;
}
