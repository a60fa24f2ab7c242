#include <oneapi/dnnl/dnnl.hpp>

#include "headroom/matmul/backends.hpp"

namespace headroom {
namespace {

using dnnl::memory;

// oneDNN writes code for each shape, and keeps that of the latest 1,024. With examples of many
// lengths that comes to 100 MiB, though a pass has only a few dozen shapes.
dnnl::engine make_engine() {
  dnnl::set_primitive_cache_capacity(64);
  return {dnnl::engine::kind::cpu, 0};
}

memory memory_of(const Matrix& matrix, const dnnl::engine& engine) {
  const bool is_narrow = matrix.dtype == DType::bfloat16;
  const memory::desc layout(
      {matrix.height(), matrix.width()},
      is_narrow ? memory::data_type::bf16 : memory::data_type::f32,
      matrix.transposed ? memory::dims{1, matrix.stride} : memory::dims{matrix.stride, 1});
  return {layout, engine, matrix.data};
}

}  // namespace

void native_bfloat16_matmul(const Matrix& a, const Matrix& b, const Matrix& c, float beta) {
  static const dnnl::engine engine = make_engine();
  const memory left = memory_of(a, engine);
  const memory right = memory_of(b, engine);
  const memory result = memory_of(c, engine);

  dnnl::post_ops sum;
  if (beta != 0) sum.append_sum(beta);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(sum);

#if DNNL_VERSION_MAJOR < 3
  const dnnl::matmul::primitive_desc shape({left.get_desc(), right.get_desc(), result.get_desc()},
                                           attributes, engine);
#else
  const dnnl::matmul::primitive_desc shape(engine, left.get_desc(), right.get_desc(),
                                           result.get_desc(), attributes);
#endif
  const dnnl::matmul product(shape);
  product.execute(dnnl::stream(engine),
                  {{DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_DST, result}});
}

}  // namespace headroom
