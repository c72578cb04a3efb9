KERNEL void write_at(volatile int *buffer, size_t index) { buffer[index] = 1; }

KERNEL void spin(unsigned long long duration_ns) {
  const unsigned long long start = now_ns();
  while (now_ns() - start < duration_ns)
    relax();
}
