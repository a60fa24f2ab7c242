#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "headroom/core/add.hpp"
#include "headroom/core/launch.hpp"
#include "headroom/layers/kernels/embedding_kernels.hpp"
#include "headroom/layers/layers.hpp"
#include "headroom/layers/operations.hpp"

namespace headroom {
namespace {

// The ids on the host, where a store needs them to fetch their rows.
Tensor host_ids(const Pass& pass, const Tensor& ids) {
  if (pass.host_inputs.size() == ids.size()) return pass.host_inputs;
  Tensor copy = pass.device.staging("ids", ids.shape(), DType::int32);
  pass.device.stream().copy(ids, copy);
  pass.device.stream().synchronize();
  return copy;
}

class Embedding final : public Layer {
 public:
  explicit Embedding(EmbeddingOptions options) : options_(std::move(options)) {}

  std::vector<std::string> parameter_names() const override {
    if (!has_positions()) return {options_.tokens};
    return {options_.tokens, options_.positions};
  }

  Forward forward(const Pass& pass, const Tensor& ids) override {
    pass.device.require_precision(pass.precision);
    ParameterStore& store = pass.store;
    const std::int64_t seq = ids.columns();
    // [rows]
    const bool gathers = store.slabs_of(options_.tokens).has_value();
    const Borrowed tokens = gathers
                                ? Borrowed{store.gather_rows(options_.tokens, host_ids(pass, ids))}
                                : store.borrow(options_.tokens, Access::weight);
    // [/rows]
    const Borrowed positions = borrow_positions(pass, seq);
    const std::int64_t width = tokens.weight.columns();

    const Tensor output = pass.device.empty(Kind::activations, "embedding.output",
                                            {ids.rows(), seq, width}, pass.precision);
    launch_as<Embed>(output.dtype(), pass.device, ids.size(), gathers ? Tensor() : ids,
                     floats_of(tokens.weight), floats_of(positions.weight), output, width, seq);
    apply_mask(pass.device, mask_of(pass), output, output);
    return {output, store.is_frozen(options_.tokens) ? Saved() : Saved{{ids}}};
  }

  Tensor backward(const Pass& pass, Saved saved, Tensor gradient) override {
    apply_mask(pass.device, mask_of(pass), gradient, gradient);
    if (has_positions() && !pass.store.is_frozen(options_.positions)) {
      add_to_positions(pass, gradient);
    }
    if (!pass.store.is_frozen(options_.tokens)) add_to_tokens(pass, saved.tensors[0], gradient);
    return {};  // Ids have no gradient.
  }

 private:
  bool has_positions() const { return !options_.positions.empty(); }

  // The rows of the pass's positions.
  Borrowed borrow_positions(const Pass& pass, std::int64_t seq) const {
    if (!has_positions()) return {};
    if (pass.store.slabs_of(options_.positions)) {
      std::vector<std::int32_t> rows(seq);
      std::iota(rows.begin(), rows.end(), pass.first_position);
      const Tensor ids = Tensor::view(rows.data(), {seq}, DType::int32);
      return {pass.store.gather_rows(options_.positions, ids)};
    }
    Borrowed table = pass.store.borrow(options_.positions, Access::weight);
    const std::int64_t width = table.weight.columns();
    table.weight = table.weight.slice(pass.first_position * width, {seq, width});
    return table;
  }

  void add_to_tokens(const Pass& pass, const Tensor& ids, const Tensor& gradient) const {
    const std::int64_t tokens = ids.size();
    const Tensor adding = pass.device.empty(Kind::workspace, "adding_ids", {tokens}, DType::int32);
    launch_as<FindAddingIds>(gradient.dtype(), pass.device, tokens, ids, gradient, adding,
                             gradient.columns(), options_.padding_id);
    const auto add = [&](std::int64_t first, const Borrowed& slab) {
      launch_as<AddToTokenRows>(gradient.dtype(), pass.device, tokens, adding, gradient,
                                slab.gradient, gradient.columns(), tokens, first,
                                slab.gradient.rows());
    };
    // Slabs come without their weights, which the gradient does not depend on.
    const Access access =
        pass.store.slabs_of(options_.tokens) ? Access::gradient : Access::weight_and_gradient;
    pass.store.for_each_slab(options_.tokens, access, add);
  }

  // With each sequence as one long row, the positions' gradient is the sum of the rows.
  void add_to_positions(const Pass& pass, const Tensor& gradient) const {
    const std::int64_t width = gradient.columns();
    const std::int64_t size = gradient.shape()[1] * width;
    const Tensor by_sequence = gradient.slice(0, {gradient.shape()[0], size});
    const std::string& table = options_.positions;
    if (!pass.store.slabs_of(table)) {
      const Borrowed whole = pass.store.borrow(table, Access::weight_and_gradient);
      add_column_sums(pass.device, by_sequence, whole.gradient);
      return;
    }
    const Tensor sums = pass.device.zeros(Kind::workspace, table + ".sums", {size});
    add_column_sums(pass.device, by_sequence, sums);
    pass.store.for_each_slab(
        table, Access::gradient, [&](std::int64_t first, const Borrowed& slab) {
          const std::int64_t count = std::min(slab.gradient.size(), size - first * width);
          if (count <= 0) return;
          add_to(pass.device, slab.gradient.slice(0, {count}), sums.slice(first * width, {count}));
        });
  }

  DropoutMask mask_of(const Pass& pass) const {
    return pass.dropout(options_.dropout.layer, options_.dropout.rate);
  }

  EmbeddingOptions options_;
};

}  // namespace

std::unique_ptr<Layer> make_embedding(const EmbeddingOptions& options) {
  return std::make_unique<Embedding>(options);
}

}  // namespace headroom
