#include "headroom/quantization/nf4.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "headroom/core/error.hpp"
#include "headroom/core/launch.hpp"
#include "headroom/quantization/detail/nf4_kernels.hpp"

namespace headroom {
namespace {

std::int64_t block_count(const Parameter& matrix) {
  return divide_up(element_count(matrix.shape), nf4_block_weights);
}

// From 0.1 to 1 there are 64 even steps, from 0.01 to 0.1 there are 32, and so on.
std::vector<float> scale_levels() {
  std::vector<float> levels = {0, 1};
  double top = 1;
  for (int steps = 64; steps > 0; steps /= 2, top /= 10) {
    for (int step = 0; step < steps; ++step) {
      const auto middle = static_cast<float>(top * (0.1 + 0.9 * (step + 0.5) / steps));
      levels.insert(levels.end(), {middle, -middle});
    }
  }
  std::ranges::sort(levels);
  return levels;
}

// Some blocks as floats. Zeros fill the matrix's last.
struct FloatBlocks {
  FloatBlocks(const Parameter& matrix, const MatrixReader& read, std::int64_t first_block,
              std::int64_t count)
      : weights(count * nf4_block_weights), scales(count) {
    const std::int64_t first = first_block * nf4_block_weights;
    const std::int64_t left = element_count(matrix.shape) - first;
    read(first, std::span(weights).first(std::min(std::ssize(weights), left)));
    launch_on_cpu(count, FindNf4Scales{weights.data(), scales.data()});
  }

  std::vector<float> weights;
  std::vector<float> scales;
};

}  // namespace

const std::array<float, 16>& nf4_levels() {
  static constexpr std::array<float, 16> levels = {
      -1.0F,         -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.18477343F,
      -0.091050036F, 0.0F,          0.0795803F,    0.160930201F,  0.246112302F,  0.337915242F,
      0.440709829F,  0.562617004F,  0.722956836F,  1.0F};
  return levels;
}

Parameter Nf4Matrix::blocks() const {
  return {parameter.name, {block_count(parameter), nf4_code_bytes + (has_float_scales ? 4 : 1)}};
}

Parameter Nf4Matrix::table() const {
  const std::int64_t groups = divide_up(block_count(parameter), nf4_group_blocks);
  return {parameter.name + ".table",
          {has_float_scales ? Nf4Table::scale_levels : Nf4Table::group_scales + groups}};
}

std::vector<float> make_nf4_table(const Parameter& matrix, const MatrixReader& read) {
  constexpr std::int64_t stretch = 16 * nf4_group_blocks;
  const std::int64_t blocks = block_count(matrix);
  std::vector<std::ranges::minmax_result<float>> groups;
  double sum = 0;
  for (std::int64_t first = 0; first < blocks; first += stretch) {
    const FloatBlocks some(matrix, read, first, std::min(stretch, blocks - first));
    sum = std::accumulate(some.scales.begin(), some.scales.end(), sum);
    for (std::span left = some.scales; !left.empty();) {
      const std::size_t count = std::min<std::size_t>(nf4_group_blocks, left.size());
      groups.push_back(std::ranges::minmax(left.first(count)));
      left = left.subspan(count);
    }
  }
  if (!std::isfinite(sum)) {
    throw InputError(matrix.name + " holds NaN or infinity, so it cannot be quantized. " +
                     "Fetch or save the model again.");
  }

  const auto mean = static_cast<float>(sum / static_cast<double>(blocks));
  std::vector<float> table = scale_levels();
  table.insert(table.begin(), nf4_levels().begin(), nf4_levels().end());
  table.push_back(mean);
  for (const auto [least, most] : groups) table.push_back(std::max(most - mean, mean - least));
  return table;
}

void quantize_nf4(const Parameter& matrix, const MatrixReader& read, std::span<const float> table,
                  std::int64_t first_block, std::span<std::byte> blocks) {
  const std::int64_t count = std::ssize(blocks) / (nf4_code_bytes + 1);
  const FloatBlocks some(matrix, read, first_block, count);
  launch_on_cpu(count, QuantizeNf4{some.weights.data(), some.scales.data(), table.data(),
                                   first_block, reinterpret_cast<std::uint8_t*>(blocks.data())});
}

void expand_nf4(Device& device, const Tensor& blocks, const Tensor& table, std::int64_t first_block,
                const Tensor& weights) {
  launch_as<ExpandNf4>(weights.dtype(), device, blocks.rows(), blocks, blocks.columns(), table,
                       first_block, weights);
}

}  // namespace headroom
