// Measures the device's best rate of float32 matrix products, on square ones that suit it.
//
// Usage: matmul_rate THREADS DEVICE

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <string>
#include <vector>

#include "headroom/core/open_device.hpp"
#include "headroom/matmul/matmul.hpp"

namespace headroom {
namespace {

// Products of zeros take less power, so a device may run them at a higher clock.
Tensor random_square(Device& device, std::int64_t side, unsigned seed) {
  const Tensor values = device.staging("values", {side, side});
  std::minstd_rand generator(seed);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::ranges::generate(values.span(), [&] { return uniform(generator); });
  Tensor square = device.empty(Kind::activations, "square", values.shape());
  device.stream().copy(values, square);
  return square;
}

double best_flops(Device& device) {
  const std::int64_t side = device.type() == DeviceType::cuda ? 8192 : 2048;
  const Tensor a = random_square(device, side, 1);
  const Tensor b = random_square(device, side, 2);
  const Tensor c = device.empty(Kind::activations, "product", a.shape());
  double best = 0;
  for (int turn = 0; turn < 20; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    matmul(device, as_matrix(a), as_matrix(b), as_matrix(c));
    device.stream().synchronize();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(2 * side * side * side) / time.count());
  }
  return best;
}

void print_rate(const std::vector<std::string>& words) {
  set_cpu_threads(std::stoi(words.at(1)));
  const auto device = open_device(words.at(2)).device;
  fmt::print(R"({{"runs": [{{"flops": {}, "device": "{}"}}]}})", best_flops(*device),
             device->description());
}

}  // namespace
}  // namespace headroom

int main(int count, char** arguments) {
  try {
    headroom::print_rate({arguments, arguments + count});
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
