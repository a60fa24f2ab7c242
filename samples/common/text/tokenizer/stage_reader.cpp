#include "headroom/text/tokenizer/stage_reader.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "headroom/core/io/json.hpp"
#include "headroom/text/tokenizer/normalizers.hpp"
#include "headroom/text/tokenizer/utf8.hpp"
#include "headroom/text/tokenizer/words.hpp"

namespace headroom {
namespace {

using Json = nlohmann::json;

// Each replacement multiplies the text, so a small file could otherwise ask for terabytes.
constexpr std::size_t most_growth = 1024;

bool is_one_character(const Json& value) {
  if (!value.is_string() || !is_set(value)) return false;
  const auto& text = value.get_ref<const std::string&>();
  return character_at(text, 0).size() == text.size();
}

// Older files have only add_prefix_space.
Json prepend_scheme(const Json& metaspace) {
  if (field(metaspace, "add_prefix_space") == false) return "never";
  return metaspace.contains("prepend_scheme") ? metaspace["prepend_scheme"] : Json("always");
}

class StageReader {
 public:
  explicit StageReader(const TokenizerFolder& folder) : folder_(folder) {}

  void add_normalizer(const Json& stage, std::vector<Stage>& stages) {
    const Json& type = field(stage, "type");
    if (type == "NFC") {
      folder_.check_keys(stage, {});
      stages.push_back(compose_characters());
    } else if (type == "Prepend") {
      folder_.check_keys(stage, {"prepend"});
      stages.push_back(prepend(new_text(stage, "prepend"), Prefixed::all));
    } else if (type == "Replace") {
      folder_.check_keys(stage, {"pattern", "content"});
      stages.push_back(replace_matches(pattern_of(stage), new_text(stage, "content")));
    } else {
      folder_.refuse_setting(pipeline_file, "normalizer", stage);
    }
  }

  void add_pre_tokenizer(const Json& stage, bool is_last, std::vector<Stage>& stages) {
    const Json& type = field(stage, "type");
    if (type == "Split") {
      folder_.check_keys(stage, {"pattern", "behavior"});
      require(field(stage, "behavior") == "Isolated", stage, "behavior");
      stages.push_back(split_words(pattern_of(stage)));
    } else if (type == "Digits") {
      folder_.check_keys(stage, {"individual_digits"});
      stages.push_back(split_digits(flag(stage, "individual_digits", false)));
    } else if (type == "Metaspace") {
      add_metaspace(stage, stages);
    } else if (type == "ByteLevel") {
      if (!is_last) folder_.refuse("tokenizer.json has a pre_tokenizer after ByteLevel");
      add_byte_level(stage, stages);
    } else {
      folder_.refuse_setting(pipeline_file, "pre_tokenizer", stage);
    }
  }

 private:
  // The WordEncoder does the rest, which is to take bytes for symbols.
  void add_byte_level(const Json& stage, std::vector<Stage>& stages) const {
    folder_.check_keys(stage, {"add_prefix_space", "use_regex", "trim_offsets"});
    // GPT-2's class in transformers puts its own setting in place of the file's.
    if (folder_.is_gpt2_class() ? is_set(field(folder_.config(), "add_prefix_space"))
                                : flag(stage, "add_prefix_space", false)) {
      stages.push_back(prepend(" ", Prefixed::all_that_lack));
    }
    if (flag(stage, "use_regex", true)) stages.push_back(split_as_gpt2());
  }

  void add_metaspace(const Json& stage, std::vector<Stage>& stages) {
    folder_.check_keys(stage,
                       {"replacement", "prepend_scheme", "split", "add_prefix_space", "str_rep"});
    require(is_one_character(field(stage, "replacement")), stage, "replacement");
    const std::string mark = new_text(stage, "replacement");
    stages.push_back(replace_matches(Pattern(" "), mark));
    const Json scheme = prepend_scheme(stage);
    require(scheme == "always" || scheme == "first" || scheme == "never", stage, "prepend_scheme");
    if (scheme == "always") stages.push_back(prepend(mark, Prefixed::all_that_lack));
    if (scheme == "first") stages.push_back(prepend(mark, Prefixed::first_if_it_lacks));
    if (flag(stage, "split", true)) stages.push_back(split_before(Pattern(Pattern::quote(mark))));
  }

  void require(bool holds, const Json& stage, const char* key) const {
    if (!holds) folder_.refuse_setting(pipeline_file, key, field(stage, key));
  }

  bool flag(const Json& stage, const char* key, bool otherwise) const {
    const Json& value = folder_.optional(pipeline_file, stage, key, Json::value_t::boolean);
    return value.is_null() ? otherwise : value.get<bool>();
  }

  std::string text(const Json& object, const char* key) const {
    const Json& value = folder_.required(pipeline_file, object, key, Json::value_t::string);
    require(is_set(value), object, key);
    return value.get<std::string>();
  }

  std::string new_text(const Json& stage, const char* key) {
    std::string added = text(stage, key);
    growth_ *= added.size();
    if (growth_ > most_growth) {
      folder_.refuse(fmt::format("the stages in {} could make a text over {} times as long",
                                 pipeline_file, most_growth));
    }
    return added;
  }

  Pattern pattern_of(const Json& stage) const {
    const Json& pattern = field(stage, "pattern");
    try {
      return Pattern(pattern.contains("String") ? Pattern::quote(text(pattern, "String"))
                                                : text(pattern, "Regex"));
    } catch (const std::invalid_argument& construct) {
      folder_.refuse(fmt::format("a pattern in {} has {}, which Headroom does not implement",
                                 pipeline_file, shown_name(construct.what())));
    }
  }

  const TokenizerFolder& folder_;
  std::size_t growth_ = 1;
};

// Adds one decoder to the steps. Returns false if it is not one of them, or comes out of order.
bool add_decoder(const Json& decoder, bool is_fused, DecodingSteps& steps) {
  const Json& type = field(decoder, "type");
  if (type == "Fuse") return true;
  if (!steps.stripped.empty()) return false;
  if (type == "Strip") {
    if (!is_fused || !is_one_character(field(decoder, "content"))) return false;
    if (field(decoder, "start") == 1) steps.stripped = decoder["content"].get<std::string>();
    return (field(decoder, "start") == 0 || field(decoder, "start") == 1) &&
           field(decoder, "stop") == 0;
  }
  if (is_fused || steps.byte_fallback) return false;
  steps.byte_level = type == "ByteLevel";
  steps.byte_fallback = type == "ByteFallback";
  if (steps.byte_level || steps.byte_fallback) return true;
  if (type == "Metaspace" && is_one_character(field(decoder, "replacement"))) {
    steps.replacements.push_back({decoder["replacement"].get<std::string>(), " ",
                                  prepend_scheme(decoder) == "never" ? " " : ""});
    return true;
  }
  const Json& from = field(field(decoder, "pattern"), "String");
  const Json& to = field(decoder, "content");
  if (type != "Replace" || !is_one_character(from) || !is_one_character(to)) return false;
  steps.replacements.push_back(
      {from.get<std::string>(), to.get<std::string>(), to.get<std::string>()});
  return true;
}

}  // namespace

void read_text_stages(const TokenizerFolder& folder, Pipeline& pipeline) {
  StageReader reader(folder);
  for (const Json* stage : folder.stages("normalizer", "normalizers")) {
    reader.add_normalizer(*stage, pipeline.normalizers);
  }
  const std::vector<const Json*> stages = folder.stages("pre_tokenizer", "pretokenizers");
  for (const Json* stage : stages) {
    reader.add_pre_tokenizer(*stage, stage == stages.back(), pipeline.pre_tokenizers);
  }
}

DecodingSteps read_decoders(const TokenizerFolder& folder) {
  const auto refusal = [&](const Json& decoder) {
    return DecodingSteps{.refusal = fmt::format(
                             "Cannot decode tokens for the model in {}: {} has the decoder {}, "
                             "which Headroom does not implement. Decode the ids with transformers.",
                             folder.path().string(), pipeline_file, shown(decoder))};
  };
  if (folder.is_gpt2_class()) return {.byte_level = true};
  const std::vector<const Json*> decoders = folder.stages("decoder", "decoders");
  if (decoders.empty()) return refusal(nullptr);
  DecodingSteps steps;
  bool is_fused = false;  // Whether the tokens have become one string.
  for (const Json* decoder : decoders) {
    if (!add_decoder(*decoder, is_fused, steps)) return refusal(field(*decoder, "type"));
    is_fused = is_fused || steps.byte_level || field(*decoder, "type") == "Fuse";
  }
  return steps;
}

}  // namespace headroom
