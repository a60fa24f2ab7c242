#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/models/families.hpp"

namespace headroom::gpt2 {

/// The shape of a GPT-2. The defaults are those of GPT-2 124M.
struct Config {
  std::int64_t vocabulary = 50257;   ///< The number of tokens: `vocab_size`.
  std::int64_t positions = 1024;     ///< The longest sequence: `n_positions`.
  std::int64_t width = 768;          ///< The length of a token's vector: `n_embd`.
  std::int64_t blocks = 12;          ///< The number of blocks: `n_layer`.
  std::int64_t heads = 12;           ///< The attention heads of a block: `n_head`.
  std::int64_t inner_width = 3072;   ///< The width inside a block's MLP: `n_inner`.
  double layer_norm_epsilon = 1e-5;  ///< Added to the variance in each layer norm.
  /// Whether attention scores are divided by the root of a head's width: `scale_attn_weights`.
  bool scale_by_head_width = true;
  /// Whether they are also divided by the block's number, from 1:
  /// `scale_attn_by_inverse_layer_idx`.
  bool scale_by_depth = false;

  /// Whether every field is the same.
  bool operator==(const Config&) const = default;
};

/// Reads the keys of a `config.json`. Throws InputError.
Config read_config(const ConfigKeys& keys);

/// The `config.json` of a model with random weights.
std::string new_config_json(const Config& config);

/// The config of `tiny`, `small` (124M), `medium`, `large` or `xl`. Throws InputError.
Config config_of_shape(std::string_view shape);

/// Every parameter, named as in Hugging Face's files, without `transformer.` in front. A matrix is
/// [inputs, outputs]. The token embedding `wte.weight` is also the output layer.
std::vector<Parameter> parameters_of(const Config& config);

/// The number of elements in all those parameters.
std::int64_t parameter_count(const Config& config);

}  // namespace headroom::gpt2
