// Goes before every kernel source, on every back end.

#if defined(HIPFARM_SIMULATED)
// simulated.h has all of this already.

#elif defined(__CUDACC_RTC__)
#define KERNEL extern "C" __global__

__device__ inline unsigned long long now_ns() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__device__ inline void relax() { __nanosleep(1000); }

#else
#define KERNEL extern "C" __global__

// The constant-rate counter ticks at 100 MHz.
__device__ inline unsigned long long now_ns() { return wall_clock64() * 10ULL; }

__device__ inline void relax() { __builtin_amdgcn_s_sleep(16); }

#endif
