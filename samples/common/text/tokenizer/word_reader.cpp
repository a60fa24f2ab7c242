#include "headroom/text/tokenizer/word_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "headroom/core/io/json.hpp"

namespace headroom {
namespace {

using Json = nlohmann::json;
using Type = Json::value_t;

Vocabulary read_vocabulary(const TokenizerFolder& folder, const Json& model) {
  const bool has_pipeline = folder.has(pipeline_file);
  const char* file = has_pipeline ? pipeline_file : "vocab.json";
  const Json tokens = has_pipeline ? field(model, "vocab") : folder.json(file);
  if (!tokens.is_object() || tokens.empty()) folder.refuse_damaged(file, "it has no vocabulary");
  Vocabulary vocabulary;
  for (const auto& [token, id] : tokens.items()) {
    if (vocabulary.add(token, folder.id_in(file, id, token))) continue;
    folder.refuse_damaged(file,
                          fmt::format("the token {} has no id of its own", shown_name(token)));
  }
  return vocabulary;
}

// Adds the rules of one file to an encoder, in their order.
struct Merges {
  const TokenizerFolder& folder;
  const char* file;
  WordEncoder& words;
  std::int64_t count = 0;

  // A rule is two tokens: in a list, or in one string with a space between them.
  bool try_add(const Json& rule) const {
    if (rule.is_array() && rule.size() == 2) {
      return words.add_merge(folder.content_of(file, rule[0]), folder.content_of(file, rule[1]));
    }
    if (!rule.is_string()) return false;
    const auto& both = rule.get_ref<const std::string&>();
    const std::size_t space = both.find(' ');
    return space != both.npos && words.add_merge(both.substr(0, space), both.substr(space + 1));
  }

  void add(const Json& rule) {
    ++count;
    if (try_add(rule)) return;
    folder.refuse_damaged(
        file, fmt::format("merge {} does not join two tokens of the vocabulary", count));
  }

  void add_lines(std::string text) {
    // Even a tokenizer with no merges has the line that gives the version.
    if (text.find_first_not_of(" \t\r\n") == text.npos) folder.refuse_damaged(file, "it is empty");
    std::ranges::replace(text, '\r', '\n');
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      line.erase(line.find_last_not_of(" \t") + 1);
      // Other lines that start with # are rules.
      if (!line.empty() && !(count == 0 && line.starts_with("#version"))) add(Json(line));
    }
  }
};

}  // namespace

WordEncoder read_word_encoder(const TokenizerFolder& folder) {
  const Json& model = field(folder.pipeline(), "model");
  folder.check_keys(model,
                    {"vocab", "merges", "byte_fallback", "unk_token", "fuse_unk", "ignore_merges"});
  Vocabulary vocabulary = read_vocabulary(folder, model);
  WordOptions options{.byte_level = folder.is_byte_level(),
                      .byte_fallback = is_set(field(model, "byte_fallback")),
                      .fuse_unknown = is_set(field(model, "fuse_unk")),
                      .ignore_merges = is_set(field(model, "ignore_merges"))};
  const Json& unknown = folder.optional(pipeline_file, model, "unk_token", Type::string);
  if (is_set(unknown)) options.unknown = vocabulary.id_of(unknown.get<std::string>());

  WordEncoder words(std::move(vocabulary), options);
  if (folder.has(pipeline_file)) {
    Merges merges = {folder, pipeline_file, words};
    for (const Json& rule : folder.required(pipeline_file, model, "merges", Type::array)) {
      merges.add(rule);
    }
  } else {
    Merges merges = {folder, "merges.txt", words};
    merges.add_lines(folder.text(merges.file));
  }
  return words;
}

}  // namespace headroom
