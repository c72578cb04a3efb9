// Enough arithmetic on each element that a unit which gets sums wrong can't go unnoticed.
KERNEL void stir(const unsigned *inputs, unsigned *outputs, unsigned rounds) {
  const size_t index = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  unsigned value = inputs[index];
  for (unsigned round = 0; round < rounds; ++round)
    value = (value ^ (value >> 15)) * 0x2C1B3C6DU + round;
  outputs[index] = value;
}
