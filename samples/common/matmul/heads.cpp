#include "headroom/matmul/heads.hpp"

#include <utility>

#include "headroom/core/launch.hpp"

namespace headroom {
namespace {

void move_heads(Device& device, const HeadLayout& layout, const Tensor& by_token,
                const Tensor& by_group, bool is_back) {
  const bool has_keys = by_token.columns() > layout.heads() * layout.head_width;
  launch(device, by_token.size() / layout.head_width,
         MoveHeads{layout, floats_of(by_token), floats_of(by_group), has_keys ? 2 : 0, is_back});
}

// A matrix for each group, one straight after another.
Matrix for_each_group(const Tensor& tensor, const HeadLayout& layout, std::int64_t group_rows,
                      std::int64_t columns) {
  Matrix all = matrices_in(tensor, group_rows, columns, layout.sequences * layout.groups,
                           group_rows * columns);
  all.stride = columns;
  return all;
}

}  // namespace

HeadLayout layout_of(const Tensor& input, const AttentionOptions& options) {
  return {.sequences = input.shape()[0],
          .seq = input.shape()[1],
          .groups = options.key_value_heads,
          .members = options.heads / options.key_value_heads,
          .head_width = input.columns() / (options.heads + 2 * options.key_value_heads)};
}

Tensor split_heads(Device& device, std::string name, const HeadLayout& layout,
                   const Tensor& by_token) {
  Tensor by_group =
      device.empty(Kind::activations, std::move(name), by_token.shape(), by_token.dtype());
  move_heads(device, layout, by_token, by_group, false);
  return by_group;
}

Tensor merge_heads(Device& device, std::string name, const HeadLayout& layout,
                   const Tensor& by_group, DType dtype) {
  Tensor by_token = device.empty(Kind::activations, std::move(name), by_group.shape(), dtype);
  move_heads(device, layout, by_token, by_group, true);
  return by_token;
}

Projections projections_in(const Tensor& by_group, const HeadLayout& layout) {
  const std::int64_t seq = layout.seq;
  const std::int64_t queries = seq * layout.members;
  const Matrix all = for_each_group(by_group, layout, queries + 2 * seq, layout.head_width);
  return {all.some_rows(0, queries), all.some_rows(queries, seq),
          all.some_rows(queries + seq, seq)};
}

Matrix lines_in(const Tensor& tensor, const HeadLayout& layout, std::int64_t columns) {
  return for_each_group(tensor, layout, layout.seq * layout.members, columns);
}

}  // namespace headroom
