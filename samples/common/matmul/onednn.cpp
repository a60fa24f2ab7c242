#include <fmt/core.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <array>
#include <vector>

#include "headroom/core/error.hpp"
#include "headroom/core/size.hpp"
#include "headroom/matmul/backends.hpp"

namespace headroom {
namespace {

// Each function returns oneDNN's status. This one multiplies the views' matrices number `i`.
int multiply(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta,
             std::int64_t i = 0) {
  return dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', c.rows, c.columns,
                    a.width(), alpha, a.data + i * a.step, a.stride, b.data + i * b.step, b.stride,
                    beta, c.data + i * c.step, c.stride);
}

// oneDNN spreads one product over the threads. Of several, each thread takes whole ones.
int multiply_each(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta) {
  int status = dnnl_success;
#pragma omp parallel for reduction(max : status)
  for (std::int64_t i = 0; i < c.count; ++i) {
    status = std::max(status, multiply(a, b, c, alpha, beta, i));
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
        std::copy_n(b.data + (top + y) * b.stride + left, width, panel + y * Panel::stride);
      }
      status = std::max(
          status,
          multiply({a.data + top, a.rows, height, a.stride}, {panel, height, width, Panel::stride},
                   {c.data + left, c.rows, width, c.stride}, alpha, top == 0 ? beta : 1));
    }
  }
  return status;
}

}  // namespace

void onednn_matmul(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta) {
  const int status = c.count > 1                 ? multiply_each(a, b, c, alpha, beta)
                     : is_faster_in_panels(a, b) ? multiply_in_panels(a, b, c, alpha, beta)
                                                 : multiply(a, b, c, alpha, beta);
  if (status != dnnl_success) {
    throw Error(fmt::format("oneDNN failed to multiply [{}, {}] by [{}, {}]: {}.", a.height(),
                            a.width(), b.height(), b.width(),
                            status == dnnl_out_of_memory ? "the system has no memory left"
                                                         : fmt::format("status {}", status)));
  }
}

}  // namespace headroom
