#include "headroom/lean_kernels/detail/slab_loss.hpp"

#include <algorithm>
#include <vector>

#include "headroom/core/launch.hpp"
#include "headroom/lean_kernels/detail/sizes.hpp"
#include "headroom/lean_kernels/detail/slab_kernels.hpp"
#include "headroom/lean_kernels/detail/target_chunks.hpp"
#include "headroom/matmul/matmul.hpp"

namespace headroom {
namespace {

// Every unmasked token, as one chunk.
Chunk all_targets(const Pass& pass, std::int64_t tokens) {
  const std::vector<Chunk> chunks = chunks_of(pass.host_targets, tokens, tokens);
  return chunks.empty() ? Chunk() : chunks.front();
}

// The logits of one chunk of tokens, for one slab of the vocabulary.
struct Block {
  std::int64_t first_id;
  const Borrowed& slab;
  Rows chunk;
  Matrix logits;
  Tensor room;     // Which holds them.
  Tensor scratch;  // For a product with the slab, if that must be converted.
};

// Walks the table's slabs. For each, it visits the logits of each chunk of the vectors.
template <class Visitor>
void for_each_block(const Pass& pass, const SlabTable& table, Access access, const Matrix& vectors,
                    std::int64_t most, const Visitor& visit) {
  Device& device = pass.device;
  const SlabLayout& layout = table.layout;
  for (std::int64_t first_id = 0; first_id < layout.rows; first_id += layout.slab_rows) {
    const Borrowed slab = table.borrow_rows(layout.slab_at(first_id), access);
    const Matrix weights = as_matrix(slab.weight);
    const Tensor room = device.empty(Kind::workspace, "logits",
                                     {most, aligned_stride(weights.rows)}, vectors.dtype);
    const Matrix all = matrices_in(room, most, weights.rows, 1, 0);
    // It serves the largest chunk, so the bytes do not depend on which targets are masked.
    const Matrix sums = {nullptr, most, weights.columns};
    const std::int64_t bytes =
        std::max(matmul_scratch_bytes(vectors.some_rows(0, most), weights.t(), all),
                 matmul_scratch_bytes(all, weights, sums));
    const Tensor scratch =
        bytes == 0 ? Tensor() : device.empty(Kind::workspace, "slabs", {bytes}, DType::uint8);

    for (std::int64_t first = 0; first < vectors.rows && !device.is_dry(); first += most) {
      const Rows chunk = {first, std::min(most, vectors.rows - first)};
      const Matrix logits = all.some_rows(0, chunk.count);
      matmul(device, vectors.some_rows(first, chunk.count), weights.t(), logits, Output::overwrite,
             1, scratch);
      visit(Block{first_id, slab, chunk, logits, room, scratch});
    }
  }
}

}  // namespace

Forward loss_by_slabs(const Pass& pass, const SlabTable& table, const Tensor& input, Access access,
                      std::int64_t chunk_tokens) {
  Device& device = pass.device;
  const DType dtype = input.dtype();
  const std::int64_t tokens = input.rows();
  // A slab's logits are narrow, so several chunks fit in one's room, and make a faster product.
  const auto chunks = std::clamp<std::int64_t>(table.layout.rows / table.layout.slab_rows, 1, 4);
  const std::int64_t most = std::min(chunks * chunk_tokens, tokens);
  const bool has_gradient = access != Access::weight;
  const std::int64_t width = has_gradient ? input.columns() : 0;

  const Tensor losses = device.zeros(Kind::activations, "losses", {tokens, 1});
  const Tensor gradient =
      device.zeros(Kind::activations, "loss.input.grad", {tokens, width}, dtype);
  const Tensor sums = device.zeros(Kind::workspace, "loss.sums", {tokens, width});
  const Tensor largest = device.empty(Kind::workspace, "loss.largest_logits", {tokens, 1});
  const Tensor totals = device.zeros(Kind::workspace, "loss.totals", {tokens, 1});

  // The unmasked tokens move together. Each tensor then has theirs at the chunk's place.
  const Chunk all = all_targets(pass, tokens);
  const Tensor packed = device.empty(Kind::workspace, "loss.vectors", input.shape(), dtype);
  const Tensor packed_targets =
      device.empty(Kind::workspace, "loss.targets", {tokens, 1}, DType::int32);
  const Matrix vectors = as_matrix(gather(pass, all, input, packed));
  const Tensor targets = gather(pass, all, pass.targets.slice(0, {tokens, 1}), packed_targets);
  const RunningTotals so_far = {targets.data<std::int32_t>(), place_of(all, largest).data(),
                                place_of(all, totals).data(), place_of(all, losses).data()};
  const Tensor own_sums = place_of(all, sums);
  const Tensor own_gradient = place_of(all, gradient);

  // [walk]
  for_each_block(pass, table, Access::weight, vectors, most, [&](const Block& block) {
    const auto& [first_id, slab, chunk, logits, room, scratch] = block;
    const Tensor chunk_sums = rows_of(own_sums, chunk);
    launch_as<RunningLoss>(dtype, device, chunk.count, so_far.from(chunk.first), room,
                           logits.stride, floats_of(slab.weight), first_id, logits.columns,
                           chunk_sums, rows_of(own_gradient, chunk), width);
    if (!has_gradient) return;
    matmul(device, logits, as_matrix(slab.weight), as_matrix(chunk_sums), Output::add, 1, scratch);
  });
  launch_as<FinishLoss>(dtype, device, all.count, so_far, own_sums, own_gradient, width,
                        pass.loss_weight);
  // [/walk]

  // The table's own gradient needs the final totals, and so each slab's logits again.
  if (has_gradient && !table.is_frozen) {
    for_each_block(pass, table, access, vectors, most, [&](const Block& block) {
      const auto& [first_id, slab, chunk, logits, room, scratch] = block;
      launch_as<SlabGradient>(dtype, device, chunk.count, so_far.from(chunk.first), room,
                              logits.stride, first_id, logits.columns, pass.loss_weight);
      matmul(device, logits.t(), vectors.some_rows(chunk.first, chunk.count),
             as_matrix(slab.gradient), Output::add);
    });
  }

  spread(pass, all, losses, largest);
  Forward result = {losses.slice(0, pass.targets.shape())};
  if (has_gradient) {
    spread(pass, all, gradient, packed);
    result.saved.tensors = {gradient.slice(0, input.shape())};
  }
  return result;
}

}  // namespace headroom
