#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace headroom {

inline constexpr const char* pipeline_file = "tokenizer.json";
inline constexpr const char* config_file = "tokenizer_config.json";
/// How GPT-2 spells the end of a document.
inline constexpr const char* end_of_text_token = "<|endoftext|>";

/// A field of a JSON object, or null if it has none.
const nlohmann::json& field(const nlohmann::json& object, std::string_view key);

/// Whether a setting is on: not null, false, zero or empty.
bool is_set(const nlohmann::json& value);

/// A folder that holds a BPE tokenizer.
class TokenizerFolder {
 public:
  /// Parses and keeps the main files. Throws InputError if the tokenizer is of another kind.
  explicit TokenizerFolder(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  /// The content of `tokenizer.json`, or GPT-2's stages if there is no such file.
  const nlohmann::json& pipeline() const { return pipeline_; }
  /// The content of `tokenizer_config.json`.
  const nlohmann::json& config() const { return config_; }
  /// The content of the model's `config.json`.
  const nlohmann::json& model_config() const { return model_config_; }

  /// The stages under a key of `tokenizer.json`, in order. A Sequence gives those in its `list`.
  std::vector<const nlohmann::json*> stages(const char* key, const char* list) const;
  /// Whether the symbols are bytes, and not characters.
  bool is_byte_level() const;
  /// Whether transformers would use GPT-2's own class, which overrides some of `tokenizer.json`.
  bool is_gpt2_class() const { return class_ == "GPT2Tokenizer"; }
  /// The special tokens that the class of transformers brings, where the files name none.
  nlohmann::json default_tokens() const;

  /// Whether the folder holds that file.
  bool has(const char* file) const;
  /// A file's content, with no byte-order mark. Throws InputError.
  std::string text(const char* file) const;
  /// A file's JSON object, which is empty if there is no such file. Throws InputError.
  nlohmann::json json(const char* file) const;
  /// A field of an object from `file`. Throws InputError unless it is there, and of that type.
  const nlohmann::json& required(const char* file, const nlohmann::json& object,
                                 const std::string& key, nlohmann::json::value_t type) const;
  /// The same for a field that may be missing, and is then null.
  const nlohmann::json& optional(const char* file, const nlohmann::json& object,
                                 const std::string& key, nlohmann::json::value_t type) const;
  /// The id that `file` gives a token. Throws InputError unless it is a whole number that fits.
  std::int32_t id_in(const char* file, const nlohmann::json& id, std::string_view token) const;
  /// A token of `file`: a string, or an object that holds it with its options. Throws InputError.
  std::string content_of(const char* file, const nlohmann::json& entry) const;

  /// Refuses a stage that sets any key but these and `type`.
  void check_keys(const nlohmann::json& stage, std::initializer_list<std::string_view> known) const;

  /// Throws InputError with the reason, and the lines of Python that make a `--tokens` file.
  [[noreturn]] void refuse(std::string_view why) const;
  /// The same, for a setting that Headroom does not implement.
  [[noreturn]] void refuse_setting(const char* file, const char* name,
                                   const nlohmann::json& value) const;
  /// Throws InputError for a file that no tool could read.
  [[noreturn]] void refuse_damaged(const char* file, std::string_view how) const;

 private:
  void check_kind() const;
  std::string find_class() const;
  void flatten(const nlohmann::json& stage, const char* list,
               std::vector<const nlohmann::json*>& stages) const;

  std::filesystem::path path_;
  nlohmann::json config_;
  nlohmann::json model_config_;
  nlohmann::json pipeline_;
  std::string class_;
};

}  // namespace headroom
