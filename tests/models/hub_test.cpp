#include <fmt/core.h>

#include <cstdlib>
#include <optional>

#include "headroom/core/io/transfer.hpp"
#include "headroom/models/config_keys.hpp"
#include "headroom/models/gpt2/model.hpp"
#include "headroom/models/hub/output_folder.hpp"
#include "headroom/models/hub/weights.hpp"
#include "support/files.hpp"
#include "support/saves.hpp"
#include "support/tensors.hpp"

namespace headroom::gpt2 {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using testing::bytes_of;
using testing::content_of;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::RawTensor;
using testing::refusal_of;
using testing::safetensors_of;
using ::testing::StartsWith;

using RawTensors = std::map<std::string, RawTensor>;

const Config odd{
    .vocabulary = 11, .positions = 5, .width = 6, .blocks = 2, .heads = 3, .inner_width = 7};
constexpr std::string_view odd_keys =
    R"("vocab_size":11,"n_positions":5,"n_embd":6,"n_layer":2,"n_head":3,"n_inner":7)";

Config parse_config(std::string_view text, const std::string& file) {
  read_architecture(text, file);  // For the keys that no family takes.
  return read_config(ConfigKeys(text, file));
}

Config parsed(std::string_view keys) {
  return parse_config(fmt::format("{{{}}}", keys), "config.json");
}

// Sets or unsets a variable while it lives.
class Variable {
 public:
  Variable(const char* name, const std::optional<std::string>& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    set(value);
  }
  ~Variable() { set(before_); }
  void set(const std::optional<std::string>& value) const {
    value ? setenv(name_, value->c_str(), 1) : unsetenv(name_);
  }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

// A folder with the model `odd`. Its values, from 1 to 2 in steps of 1/128, fit every float type.
class Hub : public ::testing::Test {
 protected:
  Hub() { folder.write("model/config.json", fmt::format("{{{}}}", odd_keys)); }

  RawTensors tensors(const std::string& dtype = "F32", const std::string& prefix = "") {
    RawTensors all;
    expected.clear();
    for (const auto& [name, shape] : store->parameters()) {
      RawTensor& tensor = all[prefix + name] = {dtype, shape};
      for (std::int64_t i = 0; i < element_count(shape); ++i) {
        const auto fraction = static_cast<int>(expected.size() % 127);
        expected.push_back(1 + static_cast<float>(fraction) / 128);
        const auto half =
            static_cast<std::uint16_t>(dtype == "F16" ? 0x3c00 + 8 * fraction : 0x3f80 + fraction);
        tensor.bytes +=
            dtype == "F32" ? bytes_of(std::vector{expected.back()}) : bytes_of(std::vector{half});
      }
    }
    return all;
  }
  void write(const RawTensors& all, const std::string& name = "model.safetensors") {
    folder.write(model / name, safetensors_of(all));
  }
  void write_shards() {
    RawTensors first = tensors();
    write({*first.find("wte.weight")}, "2.safetensors");
    first.erase("wte.weight");
    write(first, "1.safetensors");
    folder.write(model / "model.safetensors.index.json",
                 R"({"weight_map":{"wpe.weight":"1.safetensors","wte.weight":"2.safetensors"}})");
  }
  std::vector<float> loaded(const std::string& from) {
    const auto fresh = make_plain_store(*device, parameters_of(odd));
    load_weights(find_model(from), *fresh);
    return testing::all_weights(*fresh);
  }
  std::string refusal() {
    return refusal_of([&] { check_weights(find_model(model)); });
  }
  std::string refusal(const RawTensors& all) {
    write(all);
    return refusal();
  }

  std::unique_ptr<Device> device = testing::make_test_device();
  std::unique_ptr<ParameterStore> store = make_plain_store(*device, parameters_of(odd));
  testing::TemporaryFolder folder;
  fs::path model = folder / "model";
  fs::path out = folder / "out";
  std::vector<float> expected;
};

TEST(ConfigJson, AbsentKeysTakeTheDefaultsOfTransformers) {
  EXPECT_EQ(parsed(R"("model_type":"gpt2")"), config_of_shape("small"));
  EXPECT_EQ(parsed(R"("n_embd":24,"n_inner":null)").inner_width, 96);
}

TEST(ConfigJson, KeysAndTheirAliasesAreHonoured) {
  EXPECT_EQ(parsed(odd_keys), odd);
  EXPECT_EQ(parsed(R"("vocab_size":11,"max_position_embeddings":5,"hidden_size":6,"n_embd":6,
                      "num_hidden_layers":2,"num_attention_heads":3,"n_inner":7)"),
            odd);
  EXPECT_EQ(
      parsed(R"("layer_norm_epsilon":0.25,"scale_attn_weights":false,"pruned_heads":{},
                      "scale_attn_by_inverse_layer_idx":true,"activation_function":"gelu_pytorch_tanh")"),
      (Config{.layer_norm_epsilon = 0.25, .scale_by_head_width = false, .scale_by_depth = true}));
}

TEST(ConfigJson, WhatCannotBeHonouredIsRefusedByName) {
  for (const auto& [key, value] :
       std::vector<std::pair<std::string, std::string>>{{"activation_function", R"("gelu")"},
                                                        {"activation_function", "null"},
                                                        {"tie_word_embeddings", "false"},
                                                        {"add_cross_attention", "true"},
                                                        {"is_causal", "false"},
                                                        {"pruned_heads", R"({"0":[1]})"},
                                                        {"quantization_config", R"({"bits":4})"},
                                                        {"auto_map", R"({"AutoModel":"a.B"})"},
                                                        {"model_type", R"("bert")"},
                                                        {"architectures", R"(["BertModel"])"},
                                                        {"scale_attn_weights", R"("no")"},
                                                        {"layer_norm_epsilon", "-1"},
                                                        {"layer_norm_epsilon", "1e300"},
                                                        {"n_head", "0"},
                                                        {"n_head", "5"},
                                                        {"n_embd", R"("768")"},
                                                        {"n_inner", "1.5"},
                                                        {"n_positions", "-1"},
                                                        {"n_layer", "1000000000"},
                                                        {"vocab_size", "18446744073709551615"},
                                                        {"vocab_size", "2000000000"},
                                                        {"hidden_size", R"(24,"n_embd":48)"}}) {
    const std::string keys = fmt::format(R"("{}":{})", key, value);
    EXPECT_THAT(refusal_of([&] { parsed(keys); }), AllOf(HasSubstr("config.json"), HasSubstr(key)))
        << keys;
  }
}

TEST(ConfigJson, AByteOrderMarkIsAcceptedAndABadLineIsNamed) {
  EXPECT_EQ(parse_config("\xEF\xBB\xBF{\r\n\"n_layer\": 3\r\n}", "config.json").blocks, 3);
  EXPECT_THAT(refusal_of([] { parsed("\n\"n_layer\": 3,\n"); }), HasSubstr("line 3"));
}

TEST(ConfigJson, ARandomModelsReadsBackAndHasIdsInItsVocabulary) {
  Config config = odd;
  config.layer_norm_epsilon = 1e-3;
  config.scale_by_head_width = false;
  config.scale_by_depth = true;
  EXPECT_EQ(parse_config(new_config_json(config), "config.json"), config);
  EXPECT_THAT(new_config_json(config), HasSubstr(R"("eos_token_id":10)"));
}

TEST(ConfigJson, AnExportSaysFloat32AndKeepsOtherKeys) {
  EXPECT_THAT(exported_config_json(*make_architecture(odd),
                                   R"({"torch_dtype":"float16","dtype":"float16","note":"中文"})"),
              AllOf(HasSubstr(R"("dtype": "float32")"), Not(HasSubstr("float16")),
                    HasSubstr("中文"), HasSubstr("GPT2LMHeadModel")));
}

TEST_F(Hub, EveryFloatTypeLoadsWithOrWithoutThePrefix) {
  for (const char* dtype : {"F32", "F16", "BF16"}) {
    for (const char* prefix : {"", "transformer."}) {
      write(tensors(dtype, prefix));
      EXPECT_EQ(loaded(model), expected) << dtype << prefix;
    }
  }
}

TEST_F(Hub, WeightsOfACompiledModelLoad) {
  for (const char* prefix : {"_orig_mod.", "_orig_mod.transformer.", "transformer._orig_mod."}) {
    RawTensors all = tensors("F32", prefix);
    all["_orig_mod.lm_head.weight"] = all.at(std::string(prefix) + "wte.weight");
    write(all);
    EXPECT_EQ(loaded(model), expected) << prefix;
  }
}

TEST_F(Hub, AFoldersDigestIsThatOfAStoreWithItsWeights) {
  write(tensors("BF16", "transformer."));
  load_weights(find_model(model), *store);
  EXPECT_EQ(weights_digest(find_model(model)), weights_digest(*store));
}

TEST_F(Hub, ALlamaLoadsWithOrWithoutItsPrefixAndAnUntiedHeadMustBeThere) {
  const std::string keys = R"("model_type":"llama","vocab_size":11,"hidden_size":6,
      "intermediate_size":7,"num_hidden_layers":1,"num_attention_heads":3)";
  folder.write(model / "config.json", "{" + keys + R"(,"tie_word_embeddings":true})");
  store = make_plain_store(*device, find_model(model).architecture->parameters());
  RawTensors bare;
  for (const auto& [name, tensor] : tensors()) bare[name.substr(name.find('.') + 1)] = tensor;
  bare["layers.0.self_attn.rotary_emb.inv_freq"] = {"F32", {1}, "1234"};
  for (const RawTensors& all : {tensors(), bare}) {
    write(all);
    testing::fill_state(*store, 1);
    load_weights(find_model(model), *store);
    EXPECT_EQ(testing::all_weights(*store), expected);
  }

  folder.write(model / "config.json", "{" + keys + "}");
  EXPECT_THAT(refusal(), HasSubstr("lack the tensor \"lm_head.weight\""));
}

TEST_F(Hub, ShardsLoadAndAMissingOneIsNamed) {
  write_shards();
  EXPECT_EQ(loaded(model), expected);
  fs::remove(model / "2.safetensors");
  EXPECT_THAT(refusal(), HasSubstr("2.safetensors"));
  folder.write(model / "model.safetensors.index.json",
               R"({"weight_map":{"a":"../1.safetensors"}})");
  EXPECT_THAT(refusal(), HasSubstr("not a file beside it"));
}

TEST_F(Hub, MasksAndATiedOutputLayerAreSkipped) {
  RawTensors all = tensors("F32", "transformer.");
  all["transformer.h.0.attn.bias"] = {"BOOL", {1, 1, 5, 5}, std::string(25, '\1')};
  all["transformer.h.1.attn.masked_bias"] = {"F32", {}, "1234"};
  all["lm_head.weight"] = all["transformer.wte.weight"];
  write(all);
  EXPECT_EQ(loaded(model), expected);
  all.erase("transformer.wte.weight");
  write(all);
  EXPECT_EQ(loaded(model), expected);
}

TEST_F(Hub, WeightsThatDoNotFitTheConfigAreRefusedByName) {
  const RawTensors good = tensors();
  const auto with = [&](const std::string& name, const RawTensor& tensor) {
    RawTensors all = good;
    all[name] = tensor;
    return refusal(all);
  };
  RawTensor head = good.at("wte.weight");
  head.bytes.back() ^= 1;
  EXPECT_THAT(with("lm_head.weight", head), HasSubstr("differs from wte.weight"));
  EXPECT_THAT(with("transformer.wte.weight", head), HasSubstr("twice"));
  EXPECT_THAT(with("score.weight", head), HasSubstr("\"score.weight\""));
  EXPECT_THAT(with("wpe.weight", head), HasSubstr("[11,6], but config.json makes it [5,6]"));
  EXPECT_THAT(with("h.0.mlp.c_fc.weight", good.at("h.0.mlp.c_proj.weight")),
              HasSubstr("Transpose"));
  EXPECT_THAT(with("ln_f.bias", {"I8", {6}, "123456"}), HasSubstr("I8"));
  RawTensors fewer = good;
  fewer.erase("h.1.attn.c_attn.bias");
  EXPECT_THAT(refusal(fewer), HasSubstr("lack the tensor \"h.1.attn.c_attn.bias\""));
}

TEST_F(Hub, AFolderThatIsNotWhatItSeemsSaysWhatItIs) {
  EXPECT_THAT(refusal(), HasSubstr("has no model.safetensors"));
  folder.write(model / "pytorch_model.bin", "");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("pytorch_model.bin"), HasSubstr("save_pretrained")));
  folder.write(model / "model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(refusal(), HasSubstr("Git LFS pointer"));
  folder.write(model / "model.safetensors", safetensors_of(tensors()).substr(0, 4000));
  EXPECT_THAT(refusal(), HasSubstr("cut off"));
  EXPECT_THAT(refusal_of([&] { find_model(model / "model.safetensors"); }), HasSubstr("is a file"));
  fs::remove(model / "config.json");
  EXPECT_THAT(refusal(), HasSubstr("has no config.json"));
  folder.write(model / "adapter_config.json", "{}");
  EXPECT_THAT(refusal(), HasSubstr("LoRA adapter"));
}

TEST_F(Hub, ADryRunNeedsTheConfigAloneAndPredictsLoading) {
  const auto dry = make_dry_device();
  load_weights(find_model(model), *make_plain_store(*dry, parameters_of(odd)));
  write(tensors("F16"));
  load_weights(find_model(model), *store);
  EXPECT_EQ(dry->ledger().peak_bytes(), device->ledger().peak_bytes());
  EXPECT_EQ(dry->host_ledger().peak_bytes(), device->host_ledger().peak_bytes());
}

TEST_F(Hub, AnIdIsFoundInTheCacheThatTheFirstVariableNames) {
  const std::array variables = {Variable("HF_HUB_CACHE", {}), Variable("HUGGINGFACE_HUB_CACHE", {}),
                                Variable("HF_HOME", {}), Variable("XDG_CACHE_HOME", {}),
                                Variable("HOME", folder.path())};
  const std::array below = {"", "", "hub", "huggingface/hub", ".cache/huggingface/hub"};
  write(tensors());
  for (int i = 4; i >= 0; --i) {
    if (i < 4) variables[i].set(fmt::format("~/{}", i));
    const fs::path cached =
        folder / (i < 4 ? std::to_string(i) : "") / below[i] / "models--me--tiny";
    EXPECT_THAT(refusal_of([] { find_model("me/tiny"); }),
                HasSubstr("./run finetune --model me/tiny"));

    folder.write(cached / "refs/main", "abc\n");
    fs::create_directories(cached / "snapshots/abc");
    fs::create_symlink(model / "config.json", cached / "snapshots/abc/config.json");
    EXPECT_THAT(refusal_of([] { check_weights(find_model("me/tiny")); }),
                HasSubstr("./run finetune --model me/tiny"));
    fs::create_symlink(model / "model.safetensors", cached / "snapshots/abc/model.safetensors");
    EXPECT_EQ(loaded("me/tiny"), expected);
  }
  EXPECT_THAT(refusal_of([] { find_model("./absent"); }),
              AllOf(HasSubstr("not a folder"), Not(HasSubstr("./run"))));
}

TEST_F(Hub, AnExportLoadsAgainAndHasTheSourcesTokenizer) {
  write(tensors("BF16", "transformer."));
  for (const char* name : {"tokenizer.json", "generation_config.json", "README.md"})
    folder.write(model / name, name);
  load_weights(find_model(model), *store);
  OutputFolder(out, find_model(model)).save(*store, {});
  EXPECT_THAT(testing::names_in(out),
              ElementsAre("config.json", "generation_config.json", StartsWith("headroom-"),
                          "model.safetensors", "tokenizer.json"));
  EXPECT_EQ(content_of(out / "tokenizer.json"), "tokenizer.json");
  EXPECT_EQ(loaded(out), expected);

  OutputFolder(out, {.architecture = make_architecture(odd), .config_json = new_config_json(odd)})
      .save(*store, {});
  EXPECT_THAT(testing::names_in(out),
              ElementsAre("config.json", StartsWith("headroom-"), "model.safetensors"));
  EXPECT_EQ(parse_config(find_model(out).config_json, "config.json"), odd);
}

TEST_F(Hub, OutMayBeTheSourceOnlyIfHeadroomSavedIt) {
  const auto save_in_place = [&](const fs::path& path) {
    return refusal_of(
        [&] { OutputFolder(path / ".", find_model(path)).save(*store, {.step = 2}); });
  };
  folder.write(model / "config.json", new_config_json(odd));
  write_shards();
  EXPECT_THAT(save_in_place(model), HasSubstr("the folder of --model"));
  write(tensors());
  EXPECT_THAT(save_in_place(model), HasSubstr("the folder of --model"));

  OutputFolder(out, find_model(model)).save(*store, {.step = 1});
  const std::string edited = "{\"note\": 1," + content_of(out / "config.json").substr(1);
  folder.write(out / "config.json", edited);
  EXPECT_EQ(save_in_place(out), "accepted");
  EXPECT_EQ(read_save_info(out)->step, 2);
  EXPECT_EQ(content_of(out / "config.json"), edited);
}

}  // namespace
}  // namespace headroom::gpt2
