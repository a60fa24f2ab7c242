// A row of each kernel is one block, with two weights for each of its bytes of codes.
#pragma once

#include <cstdint>

#include "headroom/core/kernel.hpp"
#include "headroom/quantization/nf4.hpp"

namespace headroom {

/// The number of the level that is nearest to a value. The levels rise.
template <int Count>
HEADROOM_HOST_DEVICE int nearest_level(const float* levels, float value) {
  int code = 0;
  for (int i = 1; i < Count; ++i) code += value > (levels[i - 1] + levels[i]) / 2 ? 1 : 0;
  return code;
}

/// What brings values of at most this size into [-1, 1]. It is finite even for a block of zeros.
HEADROOM_HOST_DEVICE inline float inverse_of_scale(float scale) {
  return 1 / larger(scale, 2e-38F);
}

/// Finds each block's scale: its largest weight, by size. It is NaN if one is not finite.
struct FindNf4Scales {
  const float* weights;
  float* scales;
  std::int64_t code_bytes = nf4_code_bytes;

  template <class Lanes>
  HEADROOM_HOST_DEVICE void operator()(Lanes lanes, std::int64_t row) const {
    const float* own = weights + row * 2 * code_bytes;
    const float scale = lanes.max(2 * code_bytes, [&](std::int64_t i) { return fabsf(own[i]); });
    const float zero = lanes.sum(2 * code_bytes, [&](std::int64_t i) { return own[i] * 0; });
    lanes.once([&] { scales[row] = scale + zero; });
  }
};

struct QuantizeNf4 {
  const float* weights;
  const float* scales;
  const float* table;
  std::int64_t first_block;
  std::uint8_t* blocks;
  std::int64_t code_bytes = nf4_code_bytes;

  template <class Lanes>
  HEADROOM_HOST_DEVICE void operator()(Lanes lanes, std::int64_t row) const {
    const float* own = weights + row * 2 * code_bytes;
    std::uint8_t* block = blocks + row * (code_bytes + 1);
    // [quantize]
    const float inverse = inverse_of_scale(scales[row]);
    lanes.for_each(code_bytes, [&](std::int64_t i) {
      const int high = nearest_level<16>(table, own[2 * i] * inverse);
      const int low = nearest_level<16>(table, own[2 * i + 1] * inverse);
      block[i] = static_cast<std::uint8_t>(high * 16 + low);
    });
    // [/quantize]

    const float group = table[Nf4Table::group_scales + (first_block + row) / nf4_group_blocks];
    const float share = (scales[row] - table[Nf4Table::mean_scale]) * inverse_of_scale(group);
    // On a CPU, bitsandbytes first rounds to 65,536 even steps. Doing so gives its codes exactly.
    const float step = floorf((share + 1) * 0.5F * 65535 + 0.5F);
    const int code = nearest_level<256>(table + Nf4Table::scale_levels, 2 * step / 65535 - 1);
    lanes.once([&] { block[code_bytes] = static_cast<std::uint8_t>(code); });
  }
};

template <class T>
struct ExpandNf4 {
  const std::uint8_t* blocks;
  std::int64_t block_bytes;
  const float* table;
  std::int64_t first_block;
  T* weights;
  std::int64_t code_bytes = nf4_code_bytes;

  // [expand]
  template <class Lanes>
  HEADROOM_HOST_DEVICE void operator()(Lanes lanes, std::int64_t row) const {
    const std::uint8_t* block = blocks + row * block_bytes;
    const float scale = scale_of(block + code_bytes, first_block + row);
    T* own = weights + row * 2 * code_bytes;
    lanes.for_each(code_bytes, [&](std::int64_t i) {
      own[2 * i] = table[block[i] / 16] * scale;
      own[2 * i + 1] = table[block[i] % 16] * scale;
    });
  }
  // [/expand]

  HEADROOM_HOST_DEVICE float scale_of(const std::uint8_t* stored, std::int64_t block) const {
    if (block_bytes > code_bytes + 1) {
      float scale = 0;
      memcpy(&scale, stored, sizeof scale);
      return scale;
    }
    const float group = table[Nf4Table::group_scales + block / nf4_group_blocks];
    return table[Nf4Table::scale_levels + *stored] * group + table[Nf4Table::mean_scale];
  }
};

}  // namespace headroom
