#include "headroom/generate/key_value_cache.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "headroom/core/convert.hpp"
#include "headroom/core/launch.hpp"
#include "headroom/generate/detail/cache_kernels.hpp"
#include "headroom/matmul/matmul.hpp"

namespace headroom {
namespace {

// `count` matrices inside a tensor, each `step` elements after the last.
Matrix view(const Tensor& tensor, std::int64_t rows, std::int64_t first_column,
            std::int64_t columns, std::int64_t count, std::int64_t step) {
  Matrix matrices = matrices_in(tensor, rows, columns, count, step);
  matrices.data = matrices.at(first_column);
  return matrices;
}

// A product for each query head, where `b` has one matrix for each group of heads. No key or value
// is copied: one call takes the first head of every group, the next call the second, and so on.
void matmul_by_head(Device& device, const Matrix& a, const Matrix& b, const Matrix& c,
                    Output output = Output::overwrite, float scale = 1) {
  const std::int64_t members = a.count / b.count;
  for (std::int64_t member = 0; member < members; ++member) {
    const auto own = [&](Matrix all) {
      all.data = all.at(member * all.step);
      all.step *= members;
      all.count = b.count;
      return all;
    };
    matmul(device, own(a), b, own(c), output, scale);
  }
}

class CachedAttention final : public Layer {
 public:
  // [allocate]
  CachedAttention(Device& device, AttentionOptions options, const CacheSizes& sizes)
      : options_(std::move(options)),
        sizes_(sizes),
        entries_(std::min(sizes.tokens, options_.window)),
        cache_(device.empty(Kind::cache, options_.name + ".cache",
                            {entries_, 2 * options_.key_value_heads * sizes.head_width},
                            sizes.precision)) {}
  // [/allocate]

  Forward forward(const Pass& pass, const Tensor& input) override {
    require_next(pass, input);
    const std::int64_t tokens = input.rows();
    const Tensor output =
        pass.device.empty(Kind::activations, options_.name + ".weighted_values",
                          {1, tokens, options_.heads * sizes_.head_width}, input.dtype());
    // It has room for a full cache, so that no later pass needs more than the first.
    const Tensor scores = pass.device.empty(Kind::workspace, options_.name + ".scores",
                                            {options_.heads, tokens, entries_ + tokens});
    // Scores and sums are float32 in any precision.
    const Recast narrow(pass.device, options_.name + ".rounded", scores.shape(), DType::float32,
                        input.dtype());
    const Recast wide(pass.device, options_.name + ".sums", output.shape(), input.dtype(),
                      DType::float32);
    if (!pass.device.is_dry())
      attend(pass, input, scores, narrow.place_of(scores), wide.place_of(output));
    convert(pass.device, wide.place_of(output), output);
    next_position_ = pass.first_position + tokens;
    return {output};
  }

  Tensor backward(const Pass& /*pass*/, Saved /*saved*/, Tensor /*gradient*/) override {
    throw std::logic_error("a cached attention has no backward");
  }

 private:
  void require_next(const Pass& pass, const Tensor& input) const {
    const std::int64_t heads = options_.heads + 2 * options_.key_value_heads;
    if (input.shape()[0] != 1 || input.columns() != heads * sizes_.head_width ||
        input.dtype() != cache_.dtype() || options_.dropout.rate > 0) {
      throw std::logic_error(
          "a cached attention takes one sequence of its width and dtype, and no dropout");
    }
    if (pass.first_position != 0 && pass.first_position != next_position_) {
      throw std::logic_error("a pass must go on where the last one ended, or start at 0");
    }
    if (pass.first_position + input.rows() > sizes_.tokens) {
      throw std::logic_error("the text is longer than its cache was made for");
    }
  }

  void attend(const Pass& pass, const Tensor& input, const Tensor& scores,
              const Tensor& probabilities, const Tensor& output) const {
    Device& device = pass.device;
    const std::int64_t first = pass.first_position;
    const std::int64_t tokens = input.rows();
    const std::int64_t held = std::min(first, entries_);
    const std::int64_t heads = options_.heads;
    const std::int64_t shared = options_.key_value_heads;
    const std::int64_t width = sizes_.head_width;

    const Matrix queries = view(input, tokens, 0, width, heads, width);
    const Matrix new_keys = view(input, tokens, heads * width, width, shared, width);
    const Matrix new_values = view(input, tokens, (heads + shared) * width, width, shared, width);
    const Matrix old_keys = view(cache_, held, 0, width, shared, width);
    const Matrix old_values = view(cache_, held, shared * width, width, shared, width);
    const std::int64_t step = tokens * scores.columns();
    const auto of_old = [&](const Tensor& all) { return view(all, tokens, 0, held, heads, step); };
    const auto of_new = [&](const Tensor& all) {
      return view(all, tokens, held, tokens, heads, step);
    };
    const Matrix out = view(output, tokens, 0, width, heads, width);
    const float scale = options_.scale;

    // [attend]
    matmul_by_head(device, queries, old_keys.t(), of_old(scores), Output::overwrite, scale);
    matmul_by_head(device, queries, new_keys.t(), of_new(scores), Output::overwrite, scale);
    launch(device, heads * tokens,
           CachedSoftmax{scores.data(), entries_, held, first, tokens, options_.window});
    convert(device, scores, probabilities);
    matmul_by_head(device, of_new(probabilities), new_values, out);
    matmul_by_head(device, of_old(probabilities), old_values, out, Output::add);

    // Only now, since the new tokens may take the entries of keys that the first queries needed.
    launch_as<WriteToCache>(input.dtype(), device, std::min(tokens, entries_),
                            input.slice(heads * width, {width}), input.columns(), cache_,
                            cache_.columns(), entries_, first, tokens);
    // [/attend]
  }

  AttentionOptions options_;
  CacheSizes sizes_;
  std::int64_t entries_;
  Tensor cache_;  // A row for each entry: a token's keys, and then its values.
  std::int64_t next_position_ = 0;
};

}  // namespace

std::int64_t block_cache_bytes(const AttentionOptions& attention, const CacheSizes& sizes) {
  // [formula]
  const std::int64_t token_bytes =
      attention.key_value_heads * sizes.head_width * 2 * bytes_per_element(sizes.precision);
  return token_bytes * std::min(sizes.tokens, attention.window);
  // [/formula]
}

std::function<std::unique_ptr<Layer>(const AttentionOptions&)> cached_attention(
    Device& device, const CacheSizes& sizes) {
  return [&device, sizes](const AttentionOptions& options) {
    return std::make_unique<CachedAttention>(device, options, sizes);
  };
}

}  // namespace headroom
