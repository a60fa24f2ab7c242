#include "headroom/core/convert.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "headroom/core/convert_kernels.hpp"
#include "headroom/core/launch.hpp"

namespace headroom {

AnyFloats floats_of(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype != DType::float32 && dtype != DType::bfloat16 && dtype != DType::float16) {
    throw std::invalid_argument(fmt::format("cannot convert {}", dtype_name(dtype)));
  }
  return {tensor.data<std::byte>(), dtype};
}

void convert(Device& device, const Tensor& from, const Tensor& to) {
  if (from.size() != to.size()) throw std::invalid_argument("a conversion between two sizes");
  constexpr std::int64_t width = 1024;
  const Convert kernel = {floats_of(from), width, floats_of(to), width, width, from.size()};
  if (from.dtype() != to.dtype()) {
    launch(device, divide_up(from.size(), width), kernel);
  } else if (kernel.from.data != kernel.to.data) {
    device.stream().copy(from, to);
  }
}

Recast::Recast(Device& device, std::string name, Shape shape, DType own, DType wanted)
    : device_(device) {
  if (own == wanted) return;
  room_ = device.empty(Kind::workspace, std::move(name), std::move(shape), wanted);
}

Tensor Recast::place_of(const Tensor& tensor) const {
  return room_.size() == 0 ? tensor : room_.slice(0, tensor.shape());
}

Tensor Recast::copy_of(const Tensor& tensor) const {
  Tensor copy = place_of(tensor);
  convert(device_, tensor, copy);
  return copy;
}

}  // namespace headroom
