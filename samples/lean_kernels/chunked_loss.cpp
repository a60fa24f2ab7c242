#include <algorithm>
#include <functional>
#include <stdexcept>
#include <utility>

#include "headroom/core/launch.hpp"
#include "headroom/core/loss_kernels.hpp"
#include "headroom/lean_kernels/detail/sizes.hpp"
#include "headroom/lean_kernels/detail/slab_loss.hpp"
#include "headroom/lean_kernels/detail/target_chunks.hpp"
#include "headroom/lean_kernels/lean_kernels.hpp"
#include "headroom/matmul/matmul.hpp"

namespace headroom {
namespace {

void cross_entropy(const Pass& pass, const Chunk& chunk, const Tensor& logits,
                   std::int64_t vocabulary, const Tensor& losses) {
  const auto [first, count] = chunk.tokens;
  launch_as<CrossEntropy>(logits.dtype(), pass.device, count, logits,
                          pass.targets.slice(first, {count}), losses.slice(first, {count}),
                          vocabulary, logits.columns(), pass.loss_weight, chunk.has_gaps());
}

// Room to convert the table in, if its dtype is not the vectors'. It serves the largest chunk, so
// the bytes do not depend on which targets are masked.
Tensor new_slabs(Device& device, const Matrix& vectors, const Matrix& table, const Matrix& logits) {
  const std::int64_t bytes = std::max(matmul_scratch_bytes(vectors, table.t(), logits),
                                      matmul_scratch_bytes(logits, table, vectors));
  return bytes == 0 ? Tensor() : device.empty(Kind::workspace, "slabs", {bytes}, DType::uint8);
}

class ChunkedLoss final : public Layer {
 public:
  ChunkedLoss(std::string table, std::int64_t chunk_tokens)
      : table_(std::move(table)), chunk_tokens_(chunk_tokens) {}

  std::vector<std::string> parameter_names() const override { return {table_}; }

  Forward forward(const Pass& pass, const Tensor& input) override {
    if (pass.recomputing) {
      throw std::logic_error("recomputing a chunked loss would add its gradient twice");
    }
    return compute(pass, input, Access::weight_and_gradient);
  }

  Tensor infer(const Pass& pass, const Tensor& input) override {
    return compute(pass, input, Access::weight).output;
  }

  // The forward has done all the work.
  Tensor backward(const Pass& /*pass*/, Saved saved, Tensor /*gradient*/) override {
    return std::move(saved.tensors[0]);
  }

 private:
  Forward compute(const Pass& pass, const Tensor& input, Access access) const {
    const std::int64_t most = tokens_in_chunk(input.shape()[0], input.shape()[1], chunk_tokens_);
    const bool is_frozen = pass.store.is_frozen(table_);
    if (const auto layout = pass.store.slabs_of(table_)) {
      const auto borrow = std::bind_front(&ParameterStore::borrow_rows, &pass.store, table_);
      return loss_by_slabs(pass, {*layout, is_frozen, borrow}, input, access, most);
    }

    // A table in another dtype is converted in slabs anyway. If it is frozen, walking those costs
    // no more products, and holds the logits of one slab only.
    const Borrowed table = pass.store.borrow(table_, access);
    const auto layout = cut_into_slabs(table.weight.shape(), table.weight.dtype(), 4 * mebibyte);
    if (layout && is_frozen && layout->dtype != input.dtype()) {
      const auto slice = [&](Rows rows, Access) { return Borrowed{rows_of(table.weight, rows)}; };
      return loss_by_slabs(pass, {*layout, is_frozen, slice}, input, access, most);
    }

    Device& device = pass.device;
    const std::int64_t vocabulary = table.weight.rows();
    const std::int64_t tokens = input.rows();
    const Tensor losses = device.zeros(Kind::activations, "losses", pass.targets.shape());
    const Tensor input_gradient =
        device.zeros(Kind::activations, "loss.input.grad", input.shape(), input.dtype());
    // `spread` needs a scratch as wide as the input, which only a toy's vocabulary is not.
    const auto targets =
        vocabulary >= input.columns() ? pass.host_targets : pass.host_targets.first(0);

    // [chunks]
    const Tensor scratch =
        device.empty(Kind::workspace, "logits", {most, aligned_stride(vocabulary)}, input.dtype());
    const Matrix room = matrices_in(scratch, most, vocabulary, 1, 0);
    const Matrix weights = as_matrix(table.weight);
    const Tensor slabs = new_slabs(device, as_matrix(input).some_rows(0, most), weights, room);
    if (device.is_dry()) return {losses, {{input_gradient}}};  // The loop allocates nothing.

    for (const Chunk& chunk : chunks_of(targets, tokens, most)) {
      const Matrix vectors = as_matrix(gather(pass, chunk, input, input_gradient));
      const Matrix logits = room.some_rows(0, chunk.count);
      matmul(device, vectors, weights.t(), logits, Output::overwrite, 1, slabs);

      // This overwrites the logits with their gradient, which is used at once.
      cross_entropy(pass, chunk, scratch, vocabulary, losses);
      if (access == Access::weight) continue;
      if (!is_frozen) {
        matmul(device, logits.t(), vectors, as_matrix(table.gradient), Output::add);
      }
      matmul(device, logits, weights, as_matrix(place_of(chunk, input_gradient)), Output::overwrite,
             1, slabs);
      spread(pass, chunk, input_gradient, scratch);
    }
    return {losses, {{input_gradient}}};
    // [/chunks]
  }

  std::string table_;
  std::int64_t chunk_tokens_;
};

}  // namespace

std::function<std::unique_ptr<Layer>(const std::string&)> chunked_loss(std::int64_t chunk_tokens) {
  if (chunk_tokens < 1) throw std::invalid_argument("a chunk needs at least one token");
  return [chunk_tokens](const std::string& table) {
    return std::make_unique<ChunkedLoss>(table, chunk_tokens);
  };
}

}  // namespace headroom
