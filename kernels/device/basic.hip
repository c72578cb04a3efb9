KERNEL void empty() {}

// Keeps its stream busy until the host sets the flag. The limit frees the device if the host never does.
KERNEL void hold(const volatile unsigned *released, unsigned long long limit_ns) {
  const unsigned long long start = now_ns();
  while (*released == 0 && now_ns() - start < limit_ns)
    relax();
}
