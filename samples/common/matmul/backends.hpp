// One function for each library that multiplies matrices. matmul() has checked the shapes,
// and gives them two factors of one dtype, float32 or bfloat16, and a result of that or float32.
#pragma once

#include "headroom/core/convert_kernels.hpp"
#include "headroom/matmul/matmul.hpp"

namespace headroom {

/// The kernel that copies one matrix into another of its shape. It has a row for each stored row.
inline Convert conversion(const Matrix& from, const Matrix& to) {
  return {{from.data, from.dtype}, from.stride, {to.data, to.dtype}, to.stride, from.columns,
          from.rows * from.columns};
}

/// c = alpha * a * b + beta * c, on the CPU.
void onednn_matmul(const Matrix& a, const Matrix& b, const Matrix& c, float alpha, float beta);

/// The same, queued on a CUDA device. Throws InputError if an extent does not fit 32 bits.
void cublas_matmul(Device& device, const Matrix& a, const Matrix& b, const Matrix& c, float alpha,
                   float beta);

/// c = a * b + beta * c, for one pair of bfloat16 factors, on a CPU with instructions for them.
void native_bfloat16_matmul(const Matrix& a, const Matrix& b, const Matrix& c, float beta);

}  // namespace headroom
