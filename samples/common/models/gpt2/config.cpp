#include "headroom/models/gpt2/config.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "headroom/core/error.hpp"
#include "headroom/core/io/json.hpp"
#include "headroom/models/config_keys.hpp"

namespace headroom::gpt2 {
namespace {

using nlohmann::json;

// reorder_and_upcast_attn is accepted either way: it asks for float32, which is what is computed.
void refuse_what_is_not_implemented(const ConfigKeys& keys) {
  if (!keys.has("model_type") && keys.has_value("architectures") &&
      !shown(keys.at("architectures")).starts_with("[\"GPT2")) {
    keys.refuse("architectures", "That is no GPT-2, so the file needs a model_type. Add it.");
  }
  if (!keys.flag("tie_word_embeddings", true)) {
    keys.refuse_unimplemented("tie_word_embeddings", "a GPT-2 with a separate output layer");
  }

  const json tanh_gelu = {"gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh",
                          "gelu_python_tanh"};
  if (keys.has("activation_function") &&
      std::find(tanh_gelu.begin(), tanh_gelu.end(), keys.at("activation_function")) ==
          tanh_gelu.end()) {
    keys.refuse_unimplemented("activation_function",
                              "any activation but the tanh form of GELU, gelu_new");
  }
}

}  // namespace

Config read_config(const ConfigKeys& keys) {
  refuse_what_is_not_implemented(keys);

  Config config;
  config.vocabulary = keys.count("vocab_size", config.vocabulary, ConfigKeys::most_ids);
  config.positions =
      keys.count("n_positions", "max_position_embeddings", config.positions, ConfigKeys::most_ids);
  config.width = keys.count("n_embd", "hidden_size", config.width, ConfigKeys::most_width);
  config.blocks =
      keys.count("n_layer", "num_hidden_layers", config.blocks, ConfigKeys::most_blocks);
  config.heads = keys.count("n_head", "num_attention_heads", config.heads, ConfigKeys::most_width);
  config.inner_width = keys.has_value("n_inner")
                           ? keys.count("n_inner", 0, ConfigKeys::most_inner_width)
                           : 4 * config.width;
  config.layer_norm_epsilon = keys.epsilon("layer_norm_epsilon", config.layer_norm_epsilon);
  config.scale_by_head_width = keys.flag("scale_attn_weights", config.scale_by_head_width);
  config.scale_by_depth = keys.flag("scale_attn_by_inverse_layer_idx", config.scale_by_depth);

  if (config.width % config.heads != 0) {
    throw InputError(
        fmt::format("In {}, n_head ({}) does not divide n_embd ({}). Correct one of them.",
                    keys.file(), config.heads, config.width));
  }
  return config;
}

std::string new_config_json(const Config& config) {
  const json keys = {
      {"model_type", "gpt2"},
      {"vocab_size", config.vocabulary},
      {"n_positions", config.positions},
      {"n_embd", config.width},
      {"n_layer", config.blocks},
      {"n_head", config.heads},
      {"n_inner", config.inner_width},
      {"activation_function", "gelu_new"},
      {"layer_norm_epsilon", config.layer_norm_epsilon},
      {"scale_attn_weights", config.scale_by_head_width},
      {"scale_attn_by_inverse_layer_idx", config.scale_by_depth},
      // The last id, as in GPT-2. The default, 50256, lies outside a smaller vocabulary.
      {"bos_token_id", config.vocabulary - 1},
      {"eos_token_id", config.vocabulary - 1},
  };
  return keys.dump();
}

Config config_of_shape(std::string_view shape) {
  const auto sized = [](std::int64_t width, std::int64_t blocks, std::int64_t heads) {
    return Config{.width = width, .blocks = blocks, .heads = heads, .inner_width = 4 * width};
  };
  if (shape == "tiny") {
    return {.vocabulary = 4096, .width = 96, .blocks = 8, .heads = 3, .inner_width = 384};
  }
  if (shape == "small") return sized(768, 12, 12);
  if (shape == "medium") return sized(1024, 24, 16);
  if (shape == "large") return sized(1280, 36, 20);
  if (shape == "xl") return sized(1600, 48, 25);
  throw InputError(
      fmt::format("--shape {} is not a shape. Use tiny, small, medium, large or xl.", shape));
}

std::vector<Parameter> parameters_of(const Config& config) {
  const std::int64_t width = config.width;
  std::vector<Parameter> all = {{"wte.weight", {config.vocabulary, width}},
                                {"wpe.weight", {config.positions, width}}};
  const auto add = [&](const std::string& layer, const Shape& weight) {
    all.push_back({layer + ".weight", weight});
    all.push_back({layer + ".bias", {weight.back()}});
  };
  for (std::int64_t i = 0; i < config.blocks; ++i) {
    const std::string block = fmt::format("h.{}.", i);
    add(block + "ln_1", {width});
    add(block + "attn.c_attn", {width, 3 * width});
    add(block + "attn.c_proj", {width, width});
    add(block + "ln_2", {width});
    add(block + "mlp.c_fc", {width, config.inner_width});
    add(block + "mlp.c_proj", {config.inner_width, width});
  }
  add("ln_f", {width});
  return all;
}

std::int64_t parameter_count(const Config& config) {
  std::int64_t count = 0;
  for (const Parameter& parameter : parameters_of(config)) count += element_count(parameter.shape);
  return count;
}

}  // namespace headroom::gpt2
