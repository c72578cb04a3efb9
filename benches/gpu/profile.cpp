// The cases of the suite that profile.rs plans. Each executable reads its own from the file beside it.
// Apart from the delay kernels, work is a fixed amount and not a fixed time, so that it slows when
// the GPU is shared. The rates below make it take about the planned time on an idle Hopper GPU.
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <map>
#include <vector>

void launch_increment(int *values, size_t count, int rounds);
void launch_delay(double seconds);
void launch_fault();

#define CUDA(call) REQUIRE((call) == cudaSuccess)

namespace {

constexpr size_t COUNT = 1 << 20;
constexpr double COPIES_PER_SECOND = 1000, ROUNDS_PER_SECOND = 400000, ALLOCATIONS_PER_SECOND = 250;
constexpr double CONTEXTS_PER_SECOND = 4.5;

void round_trip(int copies, int rounds) {
  std::vector<int> host(COUNT, 1);
  void *device = nullptr;
  CUDA(cudaMalloc(&device, COUNT * sizeof(int)));
  for (int copy = 0; copy < copies; ++copy) {
    CUDA(cudaMemcpy(device, host.data(), COUNT * sizeof(int), cudaMemcpyHostToDevice));
    launch_increment(static_cast<int *>(device), COUNT, rounds);
    CUDA(cudaMemcpy(host.data(), device, COUNT * sizeof(int), cudaMemcpyDeviceToHost));
  }
  REQUIRE(host.back() == 1 + copies * rounds);
  CUDA(cudaFree(device));
}

void allocate(double seconds) {
  for (int nth = 0; nth < seconds * ALLOCATIONS_PER_SECOND; ++nth) {
    void *device = nullptr;
    CUDA(cudaMalloc(&device, size_t{1} << 30));
    CUDA(cudaMemset(device, 0, size_t{1} << 30));
    CUDA(cudaFree(device));
  }
}

void use_contexts(double seconds) {
  REQUIRE(cuInit(0) == CUDA_SUCCESS);
  for (int nth = 0; nth < 1 + seconds * CONTEXTS_PER_SECOND; ++nth) {
    CUcontext context = nullptr;
    CUdeviceptr memory = 0;
    REQUIRE(cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS);
    REQUIRE(cuCtxPushCurrent(context) == CUDA_SUCCESS);
    REQUIRE(cuMemAlloc(&memory, COUNT) == CUDA_SUCCESS);
    REQUIRE(cuMemFree(memory) == CUDA_SUCCESS);
    REQUIRE(cuCtxPopCurrent(&context) == CUDA_SUCCESS);
    REQUIRE(cuDevicePrimaryCtxRelease(0) == CUDA_SUCCESS);
  }
}

void delay(double seconds) {
  launch_delay(seconds);
  CUDA(cudaDeviceSynchronize());
}

void fault(double after_seconds) {
  delay(after_seconds);
  launch_fault();
  CUDA(cudaDeviceSynchronize());
}

void run(const std::string &kind, double seconds) {
  int devices = 0;
  if (kind == "host")
    return;
  if (kind == "contexts")
    return use_contexts(seconds);
  CUDA(cudaGetDeviceCount(&devices));
  if (kind == "query")
    return;
  round_trip(kind == "copy" ? 1 + static_cast<int>(seconds * COPIES_PER_SECOND) : 1,
             kind == "compute" ? 1 + static_cast<int>(seconds * ROUNDS_PER_SECOND) : 1);
  if (kind == "allocate")
    allocate(seconds);
  else if (kind == "delay")
    delay(seconds);
  else if (kind == "hang")
    delay(30);
  else if (kind == "fault")
    fault(seconds);
  else if (kind == "skip")
    std::cout << "Skipping test. Reason: it needs more devices\nHIP_SKIP_THIS_TEST\n";
  else if (kind == "fail")
    CUDA(cudaSetDevice(devices));
  else if (kind == "crash")
    std::raise(SIGSEGV);
  else if (kind == "spoil")
    REQUIRE(cudaSetDevice(devices) != cudaSuccess);
  else if (kind == "spoilt")
    CUDA(cudaGetLastError());
}

std::map<std::string, std::pair<std::string, double>> planned;

void run_current() {
  const auto &[kind, seconds] = planned.at(Catch::getResultCapture().getCurrentTestName());
  run(kind, seconds);
}

} // namespace

int main(int count, char **arguments) {
  std::ifstream list(std::string(arguments[0]) + ".cases");
  std::string name, kind;
  for (double seconds = 0; list >> name >> kind >> seconds;) {
    planned[name] = {kind, seconds};
    REGISTER_TEST_CASE(run_current, name);
  }
  return Catch::Session().run(count, arguments);
}
