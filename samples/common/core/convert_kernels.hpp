// For kernels that learn a dtype only when they run: float32, bfloat16 or float16.
#pragma once

#include <cstdint>

#include "headroom/core/dtype.hpp"
#include "headroom/core/kernel.hpp"

namespace headroom {

class Tensor;

/// An array of any of the three.
struct AnyFloats {
  void* data;
  DType dtype;

  /// Calls `body` with a pointer of the right type, so that a loop in it has no branch.
  template <class Body>
  HEADROOM_HOST_DEVICE void visit(Body body) const {
    if (dtype == DType::bfloat16) {
      body(static_cast<BFloat16*>(data));
    } else if (dtype == DType::float16) {
      body(static_cast<Float16*>(data));
    } else {
      body(static_cast<float*>(data));
    }
  }

  HEADROOM_HOST_DEVICE float operator[](std::int64_t i) const {
    float value = 0;
    visit([&](const auto* values) { value = values[i]; });
    return value;
  }
};

/// Throws `std::invalid_argument` if the tensor has another dtype.
AnyFloats floats_of(const Tensor& tensor);

/// Copies `count` elements, in rows of `width`, from one dtype to another.
struct Convert {
  AnyFloats from;
  std::int64_t from_stride;  // The elements from one row to the next.
  AnyFloats to;
  std::int64_t to_stride;
  std::int64_t width;
  std::int64_t count;

  std::int64_t row_length() const { return width; }

  template <class Lanes>
  HEADROOM_HOST_DEVICE void operator()(Lanes lanes, std::int64_t row) const {
    from.visit([&](const auto* source) {
      to.visit([&](auto* target) { copy(lanes, row, source, target); });
    });
  }

  template <class Lanes, class From, class To>
  HEADROOM_HOST_DEVICE void copy(Lanes lanes, std::int64_t row, const From* source,
                                 To* target) const {
    source += row * from_stride;
    target += row * to_stride;
    lanes.for_each(smaller(width, count - row * width),
                   [&](std::int64_t i) { target[i] = static_cast<float>(source[i]); });
  }
};

}  // namespace headroom
