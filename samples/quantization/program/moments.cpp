#include "headroom/quantization/program/moments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "headroom/cli/table.hpp"
#include "headroom/core/adamw.hpp"
#include "headroom/quantization/detail/moment_kernels.hpp"
#include "headroom/quantization/moments.hpp"

namespace headroom::cli {
namespace {

constexpr std::int64_t blocks = 64;
constexpr std::int64_t steps = 500;

// One weight of each block has this gradient. All that no case takes have a gradient of 1.
struct Case {
  const char* key;
  const char* label;
  float early;  // For the first 50 steps.
  float late;
};
constexpr std::array cases = {Case{"zero", "0", 0, 0}, Case{"tiny", "0.0001", 1e-4F, 1e-4F},
                              Case{"small", "0.04", 0.04F, 0.04F},
                              Case{"falling", "1, then 0.1", 1, 0.1F}};

// [naive]
// Rounds a value's share of its block's scale.
using Rounding = float (*)(float share, MomentLevels levels);

float to_even_levels(float share, MomentLevels levels) {
  const auto top = static_cast<float>(levels.top);
  return std::round(share * top) / top;
}

float to_nearest_level(float share, MomentLevels levels) {
  return share == 0 ? 0 : levels.share_of(levels.code_of(share, /*uniform=*/0.5F));
}
// [/naive]

// No gradient here is negative, so no moment is.
void round_blocks(const Tensor& moment, MomentLevels levels, Rounding rounding) {
  for (std::int64_t block = 0; block < blocks; ++block) {
    const std::span<float> values = moment.span().subspan(block * moment_block, moment_block);
    const float scale = std::ranges::max(values);
    for (float& value : values) value = scale * rounding(value / scale, levels);
  }
}

// How far AdamW moves each case's weights, on average. It runs on the CPU.
std::array<double, cases.size()> moved(const StoreFactory& make_store, Rounding rounding) {
  const auto device = make_cpu_device();
  const auto store = make_store(*device, {{"weights", {blocks * moment_block}}}, single_rank());
  for (std::int64_t step = 1; step <= steps; ++step) {
    store->visit({}, {.gradients = true}, [&](const Piece& piece) {
      for (std::int64_t i = 0; i < piece.length; ++i) {
        const std::int64_t place = i % moment_block;
        const Case of = place < std::ssize(cases) ? cases.at(place) : Case{"", "", 1, 1};
        piece.gradients.data()[i] = step <= 50 ? of.early : of.late;
      }
    });
    apply_adamw(*store, {.learning_rate = 1e-3, .clip = 0}, step, /*norm=*/0);
    if (rounding == nullptr) continue;
    store->visit({.moments = true}, {.moments = true}, [&](const Piece& piece) {
      round_blocks(piece.first_moment, first_levels, rounding);
      round_blocks(piece.second_moment, second_levels, rounding);
    });
  }

  std::array<double, cases.size()> means = {};
  const Tensor weights = store->borrow("weights", Access::weight).weight;
  for (std::int64_t place = 0; place < std::ssize(cases); ++place) {
    for (std::int64_t block = 0; block < blocks; ++block) {
      means.at(place) += weights.data()[block * moment_block + place] / double{blocks};
    }
  }
  return means;
}

}  // namespace

void show_roundings(Report& report) {
  Table table = {{fmt::format("moved in {} steps by a gradient of", steps)}};
  for (const Case& each : cases) table.front().emplace_back(each.label);
  const auto add = [&](const char* key, const char* label, const StoreFactory& make_store,
                       Rounding rounding) {
    const auto means = moved(make_store, rounding);
    table.push_back({label});
    for (std::size_t i = 0; i < cases.size(); ++i) {
      report.facts[fmt::format("moved_{}_{}", cases.at(i).key, key)] = means.at(i);
      table.back().push_back(fmt::format("{:.3f}", means.at(i)));
    }
  };
  add("float32", "float32 moments", plain_store(), nullptr);
  add("even", "8 bits, even levels", plain_store(), to_even_levels);
  add("nearest", "8 bits, float levels, the nearest", plain_store(), to_nearest_level);
  add("random", "8 bits, float levels, at random", store_with_8bit_moments(), nullptr);
  report.print("\n" + format_table(table));
}

}  // namespace headroom::cli
