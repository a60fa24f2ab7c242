#include "headroom/text/tokenizer/tokenizer_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "headroom/core/error.hpp"
#include "headroom/core/io/file.hpp"
#include "headroom/core/io/json.hpp"
#include "headroom/core/io/safetensors.hpp"
#include "headroom/core/size.hpp"

namespace headroom {

using Json = nlohmann::json;

namespace {

constexpr std::size_t most_stages = 16;
// Added tokens count on from the vocabulary's size, which leaves them room in an int32.
constexpr std::uint64_t id_limit = 1U << 30U;

// A class of transformers, which fills in what the files leave out.
struct TokenizerClass {
  std::string name;
  std::vector<std::string> model_types;  // Those that get it where no file names a class.
  bool is_byte_level;
  std::map<std::string, std::string> default_tokens;
};

const std::vector<TokenizerClass>& known_classes() {
  constexpr const char* end = end_of_text_token;
  static const std::vector<TokenizerClass> all = {
      {"GPT2Tokenizer",
       {"gpt2"},
       true,
       {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}}},
      {"Qwen2Tokenizer",
       {"qwen2", "qwen3"},
       true,
       {{"eos_token", end}, {"unk_token", end}, {"pad_token", end}}},
      {"LlamaTokenizer",
       {},
       false,
       {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}}},
  };
  return all;
}

std::string class_for(const Json& model_type) {
  if (model_type.is_null()) return "GPT2Tokenizer";  // Only early GPT-2s lack the key.
  for (const TokenizerClass& known : known_classes()) {
    for (const std::string& type : known.model_types) {
      if (model_type == type) return known.name;
    }
  }
  return "TokenizersBackend";
}

}  // namespace

const Json& field(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(std::string(key));
  return found != object.end() ? *found : null;
}

bool is_set(const Json& value) {
  if (value.is_string()) return !value.get<std::string>().empty();
  return !value.empty() && value != Json(false) && value != 0;
}

TokenizerFolder::TokenizerFolder(std::filesystem::path path)
    : path_(std::move(path)),
      config_(json(config_file)),
      model_config_(json("config.json")),
      pipeline_(json(pipeline_file)) {
  check_kind();
  if (!has(pipeline_file)) pipeline_["pre_tokenizer"]["type"] = "ByteLevel";
  class_ = find_class();
  if (!has(pipeline_file) && !is_gpt2_class()) {
    refuse("it has no tokenizer.json, and only GPT2Tokenizer can do without one");
  }
}

std::vector<const Json*> TokenizerFolder::stages(const char* key, const char* list) const {
  std::vector<const Json*> found;
  if (!field(pipeline_, key).is_null()) flatten(pipeline_[key], list, found);
  return found;
}

bool TokenizerFolder::is_byte_level() const {
  const std::vector<const Json*> found = stages("pre_tokenizer", "pretokenizers");
  return !found.empty() && field(*found.back(), "type") == "ByteLevel";
}

Json TokenizerFolder::default_tokens() const {
  for (const TokenizerClass& known : known_classes()) {
    if (known.name == class_) return known.default_tokens;
  }
  return Json::object();
}

bool TokenizerFolder::has(const char* file) const {
  return is_present(path_ / file);  // A broken link counts, so that reading it names the fault.
}

std::string TokenizerFolder::text(const char* file) const {
  refuse_lfs_pointer(InputFile(path_ / file));
  std::string text = read_file(path_ / file, 100 * mebibyte);
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  return text;
}

Json TokenizerFolder::json(const char* file) const {
  if (!has(file)) return Json::object();
  std::string content = text(file);
  // Only in a config can such a number be harmless, as a model_max_length of Infinity is.
  if (std::string_view(file).ends_with("config.json")) blank_out_python_floats(content);
  // A merge is three values, so the largest vocabularies have over a million.
  return parse_json_object(content, (path_ / file).string(), RepeatedKeys::last_wins, 4'000'000);
}

const Json& TokenizerFolder::required(const char* file, const Json& object, const std::string& key,
                                      Json::value_t type) const {
  const Json& value = field(object, key);
  if (value.type() == type) return value;
  refuse_damaged(file, fmt::format("the field {} is missing or of the wrong type: it must be a "
                                   "JSON {}",
                                   shown_name(key), Json(type).type_name()));
}

const Json& TokenizerFolder::optional(const char* file, const Json& object, const std::string& key,
                                      Json::value_t type) const {
  return field(object, key).is_null() ? field(object, key) : required(file, object, key, type);
}

std::int32_t TokenizerFolder::id_in(const char* file, const Json& id,
                                    std::string_view token) const {
  if (id.is_number_unsigned() && id < id_limit) return id.get<std::int32_t>();
  refuse_damaged(file,
                 fmt::format("the token {} has the id {}, and not a whole number from 0 to {}",
                             shown_name(token), shown(id), id_limit - 1));
}

std::string TokenizerFolder::content_of(const char* file, const Json& entry) const {
  const Json& content = entry.is_object() ? field(entry, "content") : entry;
  if (content.is_string()) return content.get<std::string>();
  refuse_damaged(file, fmt::format("{} is not a token", shown(entry)));
}

void TokenizerFolder::check_keys(const Json& stage,
                                 std::initializer_list<std::string_view> known) const {
  for (const auto& [key, value] : stage.items()) {
    if (key == "type" || !is_set(value) || std::ranges::count(known, key) > 0) continue;
    refuse_setting(pipeline_file, shown_name(key).c_str(), value);
  }
}

void TokenizerFolder::refuse(std::string_view why) const {
  constexpr std::string_view message = R"(Cannot tokenize --text for the model in {}: {}.
Make the ids with transformers, and pass --tokens tokens.npy in place of --text:

import numpy as np
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained({})
text = open("book.txt", encoding="utf-8-sig").read()
np.save("tokens.npy", np.array(tokenizer.encode(text, verbose=False), dtype=np.int32)))";
  // A JSON string is a Python string too.
  const std::string quoted =
      Json(path_.string()).dump(-1, ' ', false, Json::error_handler_t::replace);
  throw InputError(fmt::format(message, path_.string(), why, quoted));
}

void TokenizerFolder::refuse_setting(const char* file, const char* name, const Json& value) const {
  const Json& type = field(value, "type");
  refuse(fmt::format("{} sets {} to {}, which Headroom does not implement", file, name,
                     shown(type.is_null() ? value : type)));
}

void TokenizerFolder::refuse_damaged(const char* file, std::string_view how) const {
  throw InputError(
      fmt::format("{} is damaged: {}. Fetch or copy it again.", (path_ / file).string(), how));
}

void TokenizerFolder::check_kind() const {
  const bool has_bpe_files = has("tokenizer.json") || (has("vocab.json") && has("merges.txt"));
  if (field(field(pipeline_, "model"), "type") == "WordPiece" ||
      (has("vocab.txt") && !has_bpe_files)) {
    refuse("its tokenizer is WordPiece (vocab.txt), and Headroom's is BPE");
  }
  if (!has_bpe_files) {
    refuse(
        "it has neither tokenizer.json nor vocab.json with merges.txt. Copy them there from "
        "the model that it was made from, or name that model in the lines below");
  }
  for (const char* name : {"split_special_tokens", "fix_mistral_regex"}) {
    if (is_set(field(config_, name))) refuse_setting(config_file, name, true);
  }
  if (!has(pipeline_file)) return;
  const Json& model = field(pipeline_, "model");
  if (!model.is_object()) refuse_damaged(pipeline_file, "it has no model");
  if (model.contains("type") && model["type"] != "BPE")
    refuse_setting(pipeline_file, "model", model);
}

// The class that transformers would use, or nothing for its general one, which has no defaults.
std::string TokenizerFolder::find_class() const {
  const bool is_in_config = is_set(field(config_, "tokenizer_class"));
  Json name = field(is_in_config ? config_ : model_config_, "tokenizer_class");
  if (!is_set(name)) name = class_for(field(model_config_, "model_type"));
  if (name == "PreTrainedTokenizerFast" || name == "TokenizersBackend") return "";
  for (const TokenizerClass& known : known_classes()) {
    if (name != known.name && name != known.name + "Fast") continue;
    // Some folders name a class for another kind of vocabulary than their own.
    return is_byte_level() == known.is_byte_level ? known.name : "";
  }
  refuse_setting(is_in_config ? config_file : "config.json", "tokenizer_class", name);
}

void TokenizerFolder::flatten(const Json& stage, const char* list,
                              std::vector<const Json*>& stages) const {
  if (field(stage, "type") == "Sequence") {
    for (const Json& inner : required(pipeline_file, stage, list, Json::value_t::array)) {
      flatten(inner, list, stages);
    }
    return;
  }
  stages.push_back(&stage);
  if (stages.size() > most_stages) {
    refuse(fmt::format("{} has more than {} {}", pipeline_file, most_stages, list));
  }
}

}  // namespace headroom
