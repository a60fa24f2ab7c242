// A moment in 8 bits. A block of values has one scale, the largest size among them. A value's code
// is its share of that scale, as a small float: an exponent, and three bits of fraction.
#pragma once

#include <cfloat>
#include <cstdint>

#include "headroom/core/half.hpp"
#include "headroom/core/kernel.hpp"
#include "headroom/core/random.hpp"

namespace headroom {

/// The values that share a scale.
inline constexpr std::int64_t moment_block = 256;

// [levels]
/// The levels of a moment: 0, and then eight for each doubling, up to 1.
struct MomentLevels {
  static constexpr std::int32_t step = 1 << 20;    // Between two levels, in a float's bits.
  static constexpr std::int32_t one = 0x3f800000;  // The bits of 1.

  std::int32_t top;     // The code of 1. The bit above it, if the byte has one, is the sign.
  std::int32_t lowest;  // The lowest code for a value that is not 0.

  HEADROOM_HOST_DEVICE float share_of(std::int32_t code) const {
    return code == 0 ? 0.0F : bits_to_float(one - (top - code) * step);
  }

  // It rounds up as often as the share is near the level above, so small changes add up. The margin
  // keeps a value that is on a level there, whatever the error in its last bits.
  HEADROOM_HOST_DEVICE std::int32_t code_of(float share, float uniform) const {
    constexpr std::int32_t margin = 8;
    const auto bits = static_cast<std::int32_t>(smaller<std::uint32_t>(float_to_bits(share), one));
    const auto noise = margin + static_cast<std::int32_t>(uniform * (step - 2 * margin));
    return larger(top - one / step + (bits + noise) / step, smaller(bits, lowest));
  }
};

inline constexpr MomentLevels first_levels = {.top = 127, .lowest = 0};   // Down to 2e-5.
inline constexpr MomentLevels second_levels = {.top = 255, .lowest = 1};  // Down to its square.
// [/levels]

/// Rounds values to codes and scales. A row is a block.
struct QuantizeMoment {
  /// A smaller scale counts as 0, so that no level is a subnormal number. AdamW's epsilon hides it.
  static constexpr float smallest_scale = 0x1p-90F;

  const float* values;
  float* scales;
  std::uint8_t* codes;
  std::int64_t count;
  MomentLevels levels;
  Random random;
  std::int64_t offset;  // Of the first value, in its whole parameter.

  template <class Lanes>
  HEADROOM_HOST_DEVICE void operator()(Lanes lanes, std::int64_t block) const {
    const std::int64_t first = block * moment_block;
    const std::int64_t length = smaller(count - first, std::int64_t{moment_block});
    const float largest =
        lanes.max(length, [&](std::int64_t i) { return fabsf(values[first + i]); });
    const float scale = largest < smallest_scale ? 0.0F : smaller(largest, FLT_MAX);
    lanes.once([&] { scales[block] = scale; });
    // One draw serves the block: each value turns it on by the golden ratio, and it stays uniform.
    const auto draw = static_cast<std::uint32_t>(random.uniform(offset + first) * 0x1p32F);
    lanes.for_each(length, [&](std::int64_t i) {
      const std::uint32_t turned = draw + static_cast<std::uint32_t>(i) * 0x9e3779b9U;
      const float uniform = bits_to_float(MomentLevels::one | turned >> 9U) - 1;
      const float value = values[first + i];
      const auto sign = static_cast<std::int32_t>(float_to_bits(value) >> 24U) & ~levels.top;
      const std::int32_t code = levels.code_of(fabsf(value) / scale, uniform);
      codes[first + i] = static_cast<std::uint8_t>(sign | code);
    });
  }
};

/// Turns codes and scales into values. A row is a block.
struct ExpandMoment {
  const float* scales;
  const std::uint8_t* codes;
  float* values;
  std::int64_t count;
  MomentLevels levels;

  template <class Lanes>
  HEADROOM_HOST_DEVICE void operator()(Lanes lanes, std::int64_t block) const {
    const std::int64_t first = block * moment_block;
    const float scale = scales[block];
    lanes.for_each(smaller(count - first, std::int64_t{moment_block}), [&](std::int64_t i) {
      const std::int32_t code = codes[first + i];
      const float size = scale * levels.share_of(code & levels.top);
      values[first + i] = code > levels.top ? 0 - size : size;  // 0 - 0 has no sign.
    });
  }
};

}  // namespace headroom
