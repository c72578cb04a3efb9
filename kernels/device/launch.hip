KERNEL void add_vectors(const int *left, const int *right, int *sums, size_t count) {
  const size_t stride = static_cast<size_t>(gridDim.x) * blockDim.x;
  for (size_t i = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += stride)
    sums[i] = left[i] + right[i];
}

struct TenDoubles {
  double values[10];
};

KERNEL void sum_struct(TenDoubles terms, double *sum) {
  double total = 0;
  for (const double term : terms.values)
    total += term;
  *sum = total;
}

// The parameters' sizes are mixed so that wrong alignment gives a wrong sum.
KERNEL void sum_mixed(char a, short b, int c, double d, short e, int f, double *sum) {
  *sum = a + b + c + d + e + f;
}
