#include "headroom/models/gpt2/model.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

namespace headroom::gpt2 {
namespace {

float attention_scale(const Config& config, std::int64_t block) {
  const std::int64_t head_width = config.width / config.heads;
  double scale = 1;
  if (config.scale_by_head_width) scale /= std::sqrt(head_width);
  if (config.scale_by_depth) scale /= static_cast<double>(block + 1);
  return static_cast<float>(scale);
}

std::unique_ptr<Layer> make_block(const Config& config, std::int64_t block, float dropout_rate,
                                  const ModelParts& parts) {
  const auto name = [&](const char* part) { return fmt::format("h.{}.{}", block, part); };
  // The embedding's dropout is number 0, and each block has three more.
  const auto dropout = [&](int part) { return Dropout{3 * block + part, dropout_rate}; };
  const auto epsilon = static_cast<float>(config.layer_norm_epsilon);
  const auto linear = [&](const char* part, std::int64_t inputs, std::int64_t outputs) {
    return parts.linear({name(part), inputs, outputs, true, WeightLayout::inputs_by_outputs});
  };
  const std::int64_t width = config.width;

  auto attention = in_sequence(
      make_layer_norm(name("ln_1"), epsilon), linear("attn.c_attn", width, 3 * width),
      parts.attention({name("attn"), config.heads, attention_scale(config, block), dropout(1)}),
      linear("attn.c_proj", width, width));
  auto mlp = in_sequence(make_layer_norm(name("ln_2"), epsilon),
                         linear("mlp.c_fc", width, config.inner_width), make_gelu(name("mlp.gelu")),
                         linear("mlp.c_proj", config.inner_width, width));
  return in_sequence(make_residual(name("attn"), std::move(attention), dropout(2)),
                     make_residual(name("mlp"), std::move(mlp), dropout(3)));
}

class Gpt2 final : public Architecture {
 public:
  explicit Gpt2(const Config& config) : config_(config) {}

  std::string model_type() const override { return "gpt2"; }
  std::string class_name() const override { return "GPT2LMHeadModel"; }
  SequenceLimit longest_sequence() const override { return {config_.positions, "n_positions"}; }
  std::vector<Parameter> parameters() const override { return parameters_of(config_); }
  std::string output_table() const override { return "wte.weight"; }
  std::string module_prefix() const override { return "transformer."; }

  Dimensions dimensions() const override {
    return {.vocabulary = config_.vocabulary,
            .width = config_.width,
            .inner_width = config_.inner_width,
            .blocks = config_.blocks,
            .heads = config_.heads,
            .key_value_heads = config_.heads,
            .head_width = config_.width / config_.heads};
  }

  std::map<std::string, std::string> identity() const override {
    return {{"vocab_size", std::to_string(config_.vocabulary)},
            {"n_positions", std::to_string(config_.positions)},
            {"n_embd", std::to_string(config_.width)},
            {"n_layer", std::to_string(config_.blocks)},
            {"n_head", std::to_string(config_.heads)},
            {"n_inner", std::to_string(config_.inner_width)},
            {"layer_norm_epsilon", fmt::format("{}", config_.layer_norm_epsilon)},
            {"scale_attn_weights", fmt::format("{}", config_.scale_by_head_width)},
            {"scale_attn_by_inverse_layer_idx", fmt::format("{}", config_.scale_by_depth)}};
  }

  Work work(std::int64_t seq) const override {
    const std::int64_t width = config_.width;
    return {.block_weights = width * (4 * width + 2 * config_.inner_width),
            .attention_multiply_adds = 2 * seq * width,
            .table_weights = width * config_.vocabulary};
  }

  std::string parameter_in_file(std::string_view tensor) const override {
    constexpr std::string_view prefix = "transformer.";
    if (tensor.starts_with(prefix)) tensor.remove_prefix(prefix.size());
    // Older files hold each block's causal mask.
    const bool is_mask = tensor.ends_with(".attn.bias") || tensor.ends_with(".attn.masked_bias");
    return is_mask ? "" : std::string(tensor);
  }

  // Matrices start with a deviation of 0.02, and less where they add to the residual.
  StartingValues starting_values(const Parameter& parameter) const override {
    if (parameter.name.ends_with(".bias")) return {};
    if (parameter.shape.size() == 1) return {.mean = 1};
    const bool adds = parameter.name.ends_with("c_proj.weight");
    return {.deviation = adds ? 0.02 / std::sqrt(2 * config_.blocks) : 0.02};
  }

  std::unique_ptr<Layer> make_body(float dropout, const ModelParts& parts) const override {
    Layers blocks;
    for (std::int64_t block = 0; block < config_.blocks; ++block) {
      blocks.push_back(make_block(config_, block, dropout, parts));
    }
    return in_sequence(make_embedding({"wte.weight", "wpe.weight", {0, dropout}}),
                       parts.stack(std::move(blocks)),
                       make_layer_norm("ln_f", static_cast<float>(config_.layer_norm_epsilon)));
  }

 private:
  Config config_;
};

}  // namespace

std::shared_ptr<const Architecture> make_architecture(const Config& config) {
  return std::make_shared<Gpt2>(config);
}

Family family() {
  Family gpt2 = {{"gpt2"},
                 [](const ConfigKeys& keys) { return make_architecture(read_config(keys)); }};
  for (const char* shape : {"tiny", "small", "medium", "large", "xl"}) {
    gpt2.shapes.emplace_back(shape, new_config_json(config_of_shape(shape)));
  }
  return gpt2;
}

}  // namespace headroom::gpt2
