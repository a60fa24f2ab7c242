#include "headroom/text/tokenizer/tokenizer_files.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "headroom/text/tokenizer/stage_reader.hpp"
#include "headroom/text/tokenizer/tokenizer_folder.hpp"
#include "headroom/text/tokenizer/word_reader.hpp"

namespace headroom {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Type = Json::value_t;

constexpr const char* special_tokens_file = "special_tokens_map.json";
constexpr std::array standard_names = {"bos_token", "eos_token", "unk_token", "sep_token",
                                       "pad_token", "cls_token", "mask_token"};

// Puts a pipeline together, and reads its added and special tokens.
class Reader {
 public:
  explicit Reader(const fs::path& folder) : folder_(folder) {}

  Pipeline read() {
    read_text_stages(folder_, result_);
    result_.decoding = read_decoders(folder_);
    read_added_tokens();
    read_special_tokens();
    result_.end_of_text = find_end_of_text();
    read_frame();
    return std::move(result_);
  }

 private:
  // Like transformers, this gives a token that is not in the vocabulary the next free id.
  void add_token(const char* file, const Json& entry) {
    const std::string content = folder_.content_of(file, entry);
    if (content.empty() || added_.contains(content)) return;
    if (is_set(field(entry, "single_word"))) folder_.refuse_setting(file, "single_word", true);
    const auto known = vocabulary_.id_of(content);
    added_[content] = {.content = content,
                       .id = known ? *known : next_id_++,
                       .lstrip = is_set(field(entry, "lstrip")),
                       .rstrip = is_set(field(entry, "rstrip")),
                       .normalized = is_set(field(entry, "normalized"))};
  }

  void add_special_token(const char* file, const std::string& name, const Json& entry) {
    add_token(file, entry);
    const std::string content = folder_.content_of(file, entry);
    if (!content.empty()) result_.special_tokens[name] = content;
  }

  // Each version of transformers has kept them in another file, and the newer ones win.
  void read_added_tokens() {
    std::map<std::int32_t, std::pair<const char*, Json>> by_id;
    const auto list = [&](const char* file, const Json& id, const Json& entry) {
      by_id[folder_.id_in(file, id, folder_.content_of(file, entry))] = {file, entry};
    };
    const Json oldest = folder_.json("added_tokens.json");
    for (const auto& [content, id] : oldest.items()) {
      list("added_tokens.json", id, {{"content", content}, {"normalized", true}});
    }
    for (const Json& entry :
         folder_.optional(pipeline_file, pipeline_, "added_tokens", Type::array)) {
      list(pipeline_file, field(entry, "id"), entry);
    }
    for (const auto& [id, entry] :
         folder_.optional(config_file, config_, "added_tokens_decoder", Type::object).items()) {
      std::uint64_t number = 0;
      const auto [end, error] = std::from_chars(id.data(), id.data() + id.size(), number);
      const bool is_number = error == std::errc() && end == id.data() + id.size();
      list(config_file, is_number ? Json(number) : Json(id), entry);
    }
    for (const auto& [id, listed] : by_id) add_token(listed.first, listed.second);
  }

  void read_special_tokens() {
    const Json older = config_.contains("added_tokens_decoder") ? Json::object()
                                                                : folder_.json(special_tokens_file);
    config_.update(older);
    const auto file_of = [&](const std::string& name) {
      return older.contains(name) ? special_tokens_file : config_file;
    };
    const Json defaults = folder_.default_tokens();
    for (const char* name : standard_names) {
      const Json& entry = field(config_.contains(name) ? config_ : defaults, name);
      if (is_set(entry)) add_special_token(file_of(name), name, entry);
    }

    const std::int32_t first_free_id = next_id_;
    for (const auto& [name, entry] : config_.items()) {
      const bool is_token = entry.is_string() || field(entry, "__type") == "AddedToken" ||
                            (entry.is_object() && older.contains(name));
      if (is_token && name.ends_with("_token")) add_special_token(file_of(name), name, entry);
    }
    const char* extra = "extra_special_tokens";
    if (config_[extra].is_object()) {
      for (const auto& [name, entry] : config_[extra].items()) {
        add_special_token(file_of(extra), name, entry);
      }
    }
    // transformers numbers these by the order of the keys, which JSON does not promise to keep.
    if (next_id_ > first_free_id + 1) {
      folder_.refuse(
          fmt::format("{} or the *_token keys name several tokens that have no id", extra));
    }
    for (const char* list : {"additional_special_tokens", extra}) {
      for (const Json& entry : config_[list]) add_token(file_of(list), entry);
    }
  }

  std::optional<std::int32_t> id_of_special(const char* name) const {
    const auto found = result_.special_tokens.find(name);
    if (found == result_.special_tokens.end()) return std::nullopt;
    return added_.at(found->second).id;
  }

  std::optional<std::int32_t> find_end_of_text() const {
    if (const auto id = id_of_special("eos_token")) return id;
    if (added_.contains(end_of_text_token)) return added_.at(end_of_text_token).id;
    if (const auto id = vocabulary_.id_of(end_of_text_token)) return id;
    const Json& ids = field(folder_.model_config(), "eos_token_id");
    const Json& id = ids.is_array() && !ids.empty() ? ids.front() : ids;
    if (id.is_number_unsigned() && id < next_id_) return id.get<std::int32_t>();
    return std::nullopt;
  }

  // A template holds the text once, among special tokens.
  void read_template(const Json& processor) {
    const char* file = pipeline_file;
    int texts = 0;
    for (const Json& part : folder_.required(file, processor, "single", Type::array)) {
      if (part.contains("Sequence")) {
        ++texts;
        continue;
      }
      const auto name = folder_.required(file, field(part, "SpecialToken"), "id", Type::string)
                            .get<std::string>();
      const Json& token =
          folder_.required(file, field(processor, "special_tokens"), name, Type::object);
      std::optional<std::int32_t>& side = texts == 0 ? result_.prefix : result_.suffix;
      for (const Json& id : folder_.required(file, token, "ids", Type::array)) {
        if (side) folder_.refuse("the template in tokenizer.json adds several ids on one side");
        side = folder_.id_in(file, id, name);
      }
    }
    if (texts != 1) {
      folder_.refuse(fmt::format("the template in {} holds the text {} times", file, texts));
    }
  }

  // Reads the ids that go before and after every text.
  void read_frame() {
    for (const Json* processor : folder_.stages("post_processor", "processors")) {
      if (field(*processor, "type") == "TemplateProcessing") {
        read_template(*processor);
      } else if (field(*processor, "type") != "ByteLevel") {
        folder_.refuse_setting(pipeline_file, "post_processor", *processor);
      }
    }

    const auto apply = [&](const char* flag, const char* token, std::optional<std::int32_t>& side) {
      if (!is_set(field(config_, flag)) || side) return;
      if (folder_.has(pipeline_file)) {
        folder_.refuse(fmt::format(
            "{} sets {}, but {} adds no such token, and tools differ on which to follow",
            config_file, flag, pipeline_file));
      }
      side = id_of_special(token);
      if (!side) folder_.refuse_damaged(config_file, fmt::format("{} is empty", token));
    };
    apply("add_bos_token", "bos_token", result_.prefix);
    apply("add_eos_token", "eos_token", result_.suffix);
  }

  TokenizerFolder folder_;
  Json config_ = folder_.config();  // With `special_tokens_map.json` merged in, once that is read.
  const Json& pipeline_ = folder_.pipeline();
  Pipeline result_{.words = read_word_encoder(folder_)};
  const Vocabulary& vocabulary_ = result_.words.vocabulary();
  std::map<std::string, AddedToken, std::less<>>& added_ = result_.added;
  std::int32_t next_id_ = static_cast<std::int32_t>(vocabulary_.size());
};

}  // namespace

Pipeline read_tokenizer_files(const fs::path& folder) {
  return Reader(folder).read();
}

}  // namespace headroom
