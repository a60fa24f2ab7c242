#include <fmt/core.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <array>
#include <vector>

#include "headroom/core/error.hpp"
#include "headroom/core/launch.hpp"
#include "headroom/core/size.hpp"
#include "headroom/matmul/backends.hpp"

namespace headroom {
namespace {

float* floats_of(const Matrix& matrix) {
  return static_cast<float*>(matrix.data);
}

// Each function returns oneDNN's status.
int multiply(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta) {
  return dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', c.rows, c.columns,
                    a.width(), alpha, floats_of(a), a.stride, floats_of(b), b.stride, beta,
                    floats_of(c), c.stride);
}

// A float32 matrix of that one's shape in `room`, which grows to hold it.
Matrix wide_like(const Matrix& matrix, std::vector<float>& room) {
  if (std::ssize(room) < matrix.rows * matrix.columns) room.resize(matrix.rows * matrix.columns);
  return matrix.packed_at(room.data(), DType::float32);
}

Matrix copy(const Matrix& from, const Matrix& to) {
  if (from.data != to.data) launch_on_cpu(from.rows, conversion(from, to));
  return to;
}

// Most processors have no bfloat16 product, so blocks are widened and multiplied in float32, which
// is exact. Like oneDNN's own buffers, these few MiB stand for a GPU's caches, and are in no
// ledger.
int multiply_bfloat16(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta) {
  constexpr std::int64_t side = 1024;
  constexpr std::int64_t depth = 768;
  thread_local std::array<std::vector<float>, 3> rooms;
  int status = dnnl_success;
  for (std::int64_t top = 0; top < c.rows; top += side) {
    for (std::int64_t left = 0; left < c.columns; left += side) {
      const Matrix result = c.block(top, side, left, side);
      const Matrix sums = c.dtype == DType::float32 ? result : wide_like(result, rooms[2]);
      if (beta != 0) copy(result, sums);
      for (std::int64_t k = 0; k < a.width(); k += depth) {
        const Matrix from_a = a.block(top, side, k, depth);
        const Matrix from_b = b.block(k, depth, left, side);
        status = std::max(status, multiply(copy(from_a, wide_like(from_a, rooms[0])),
                                           copy(from_b, wide_like(from_b, rooms[1])), sums, alpha,
                                           k == 0 ? beta : 1));
      }
      copy(sums, result);
    }
  }
  return status;
}

// oneDNN spreads one product over the threads. Of several, each thread takes whole ones.
int multiply_each(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta) {
  const auto multiply_one = a.dtype == DType::bfloat16 ? multiply_bfloat16 : multiply;
  int status = dnnl_success;
#pragma omp parallel for reduction(max : status)
  for (std::int64_t i = 0; i < c.count; ++i) {
    status = std::max(status, multiply_one(a.one(i), b.one(i), c.one(i), alpha, beta));
  }
  return status;
}

constexpr std::int64_t line_floats = 16;

// A copy of a part of b, which stays in a core's second-level cache.
struct alignas(64) Panel {
  static constexpr std::int64_t rows = 256;
  static constexpr std::int64_t columns = 384;
  static constexpr std::int64_t stride = columns + line_floats;  // An odd number of cache lines.
  std::array<float, rows * stride> values;
};

// With AVX2, oneDNN reads b where it lies if a has few rows, as in a micro-batch of one. It then
// walks down b's columns, and at a width such as 3,072 the rows evict each other from the cache.
bool is_faster_in_panels(const Matrix& a, const Matrix& b) {
  const bool has_few_rows = !a.transposed && a.rows >= 64 && a.rows <= 288;
  const bool fills_panels = !b.transposed && b.rows > Panel::rows &&
                            b.columns >= omp_get_max_threads() * Panel::columns / 4;
  return has_few_rows && fills_panels && dnnl_get_effective_cpu_isa() == dnnl_cpu_isa_avx2;
}

// Each thread takes strips of c's columns, and copies b's part of them one panel at a time.
int multiply_in_panels(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta) {
  const std::int64_t threads = omp_get_max_threads();
  const std::int64_t strips = threads * divide_up(c.columns, threads * Panel::columns);
  const std::int64_t strip_width = line_floats * divide_up(c.columns, strips * line_floats);
  std::vector<Panel> panels(threads);

  int status = dnnl_success;
#pragma omp parallel for reduction(max : status)
  for (std::int64_t left = 0; left < c.columns; left += strip_width) {
    float* const panel = panels[omp_get_thread_num()].values.data();
    const std::int64_t width = std::min(strip_width, c.columns - left);
    for (std::int64_t top = 0; top < b.rows; top += Panel::rows) {
      const std::int64_t height = std::min(Panel::rows, b.rows - top);
      for (std::int64_t y = 0; y < height; ++y) {
        std::copy_n(floats_of(b) + (top + y) * b.stride + left, width, panel + y * Panel::stride);
      }
      status = std::max(
          status,
          multiply({a.at(top), a.rows, height, a.stride}, {panel, height, width, Panel::stride},
                   {c.at(left), c.rows, width, c.stride}, alpha, top == 0 ? beta : 1));
    }
  }
  return status;
}

}  // namespace

void onednn_matmul(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta) {
  // A scaled product is left out, since oneDNN 2 and 3 take a scale in different ways.
  const bool has_instructions = dnnl_get_effective_cpu_isa() == dnnl_cpu_isa_avx512_core_bf16;
  if (has_instructions && a.dtype == DType::bfloat16 && c.count == 1 && alpha == 1) {
    native_bfloat16_matmul(a, b, c, beta);
    return;
  }
  const int status = c.count > 1                  ? multiply_each(a, b, c, alpha, beta)
                     : a.dtype == DType::bfloat16 ? multiply_bfloat16(a, b, c, alpha, beta)
                     : is_faster_in_panels(a, b)  ? multiply_in_panels(a, b, c, alpha, beta)
                                                  : multiply(a, b, c, alpha, beta);
  if (status != dnnl_success) {
    throw Error(fmt::format("oneDNN failed to multiply [{}, {}] by [{}, {}]: {}.", a.height(),
                            a.width(), b.height(), b.width(),
                            status == dnnl_out_of_memory ? "the system has no memory left"
                                                         : fmt::format("status {}", status)));
  }
}

}  // namespace headroom
