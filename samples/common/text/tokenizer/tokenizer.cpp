#include "headroom/text/tokenizer/tokenizer.hpp"

#include <utility>

#include "headroom/core/error.hpp"
#include "headroom/text/tokenizer/normalizers.hpp"
#include "headroom/text/tokenizer/pipeline.hpp"
#include "headroom/text/tokenizer/tokenizer_files.hpp"
#include "headroom/text/tokenizer/tokenizer_folder.hpp"
#include "headroom/text/tokenizer/utf8.hpp"

namespace headroom {
namespace {

std::string_view checked(std::string_view text) {
  if (is_utf8(text)) return text;
  throw InputError("The tokenizer was given text that is not UTF-8. Decode it first.");
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t found = text.find(from); found != text.npos; found = text.find(from)) {
    result.append(text.substr(0, found)).append(to);
    text.remove_prefix(found + from.size());
  }
  return result.append(text);
}

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(Pipeline read) : pipeline(std::move(read)) {
    AddedTokens as_written;
    AddedTokens as_normalized;
    for (auto [content, token] : pipeline.added) {
      if (token.normalized) token.content = normalize(content, pipeline.normalizers);
      (token.normalized ? as_normalized : as_written).add(token);
      added_by_id[token.id] = token.content;
    }
    stages.emplace_back(std::move(as_written));
    stages.insert(stages.end(), pipeline.normalizers.begin(), pipeline.normalizers.end());
    stages.emplace_back(std::move(as_normalized));
    stages.insert(stages.end(), pipeline.pre_tokenizers.begin(), pipeline.pre_tokenizers.end());
    stages.emplace_back(std::cref(pipeline.words));
  }

  Pipeline pipeline;
  std::vector<Stage> stages;
  std::map<std::int32_t, std::string> added_by_id;  // The content that is sought.
};

Tokenizer::Tokenizer(Pipeline pipeline) : tables_(std::make_shared<Tables>(std::move(pipeline))) {}

Tokenizer Tokenizer::load(const std::filesystem::path& folder) {
  return Tokenizer(read_tokenizer_files(folder));
}

Tokenizer Tokenizer::of_bytes(std::int32_t end_of_text_id) {
  Vocabulary bytes;
  for (int byte = 0; byte < 256; ++byte) {
    bytes.add(spell_bytes(std::string(1, static_cast<char>(byte))), byte);
  }
  const AddedToken end{.content = end_of_text_token, .id = end_of_text_id};
  return Tokenizer({.words = WordEncoder(std::move(bytes), {.byte_level = true}),
                    .decoding = {.byte_level = true},
                    .added = {{end.content, end}},
                    .special_tokens = {{"eos_token", end.content}},
                    .end_of_text = end.id});
}

std::int32_t Tokenizer::end_of_text() const {
  if (const auto id = tables_->pipeline.end_of_text) return *id;
  throw InputError(
      "The model's tokenizer has no token to end a text with. Name one as eos_token in its "
      "tokenizer_config.json.");
}

std::optional<std::int32_t> Tokenizer::beginning_of_text() const {
  return tables_->pipeline.prefix;
}

std::optional<std::int32_t> Tokenizer::after_text() const {
  return tables_->pipeline.suffix;
}

const std::map<std::string, std::string>& Tokenizer::special_tokens() const {
  return tables_->pipeline.special_tokens;
}

std::vector<std::string> Tokenizer::added_tokens() const {
  std::vector<std::string> texts;
  for (const auto& [text, token] : tables_->pipeline.added) texts.push_back(text);
  return texts;
}

std::optional<std::int32_t> Tokenizer::id_of_special(std::string_view text) const {
  const auto found = tables_->pipeline.added.find(text);
  return found == tables_->pipeline.added.end() ? std::nullopt : std::optional(found->second.id);
}

std::vector<std::int32_t> Tokenizer::encode(std::string_view text) const {
  std::vector<std::int32_t> ids;
  Flow flow(tables_->stages, [&](std::int32_t id, std::size_t /*end*/) { ids.push_back(id); });
  flow.write({.text = checked(text), .closes = true});
  return ids;
}

void Tokenizer::encode(const std::function<std::string_view()>& next_piece,
                       const TokenSink& sink) const {
  Flow flow(tables_->stages, [&](std::int32_t id, std::size_t /*end*/) { sink(id); });
  for (std::string_view piece = next_piece(); !piece.empty(); piece = next_piece()) {
    flow.write({.text = checked(piece)});
  }
  flow.write({.closes = true});
}

std::vector<PlacedToken> Tokenizer::encode_with_ends(std::string_view text) const {
  checked(text);
  std::vector<std::size_t> ends;
  while (ends.size() < text.size()) {
    const std::size_t end = ends.size() + character_at(text, ends.size()).size();
    ends.resize(end, end);
  }
  std::vector<PlacedToken> tokens;
  Flow flow(tables_->stages,
            [&](std::int32_t id, std::size_t end) { tokens.push_back({id, end}); });
  flow.write({.text = text, .ends = ends.data(), .closes = true});
  return tokens;
}

std::string Tokenizer::decode(std::span<const std::int32_t> ids) const {
  Decoder decoder(*this);
  std::string text;
  for (const std::int32_t id : ids) text += decoder.next(id);
  return text + decoder.finish();
}

Tokenizer::Decoder::Decoder(const Tokenizer& tokenizer) : tables_(tokenizer.tables_) {
  const std::string& refusal = tables_->pipeline.decoding.refusal;
  if (!refusal.empty()) throw InputError(refusal);
}

std::string Tokenizer::Decoder::next(std::int32_t id) {
  const DecodingSteps& steps = tables_->pipeline.decoding;
  const auto added = tables_->added_by_id.find(id);
  const bool is_added = added != tables_->added_by_id.end();
  const std::string* spelling = tables_->pipeline.words.vocabulary().spelling_of(id);
  if (spelling == nullptr && !is_added) return "";

  std::string bytes = is_added ? added->second : *spelling;
  for (const auto& [from, to, to_in_first_token] : steps.replacements) {
    bytes = replaced(bytes, from, is_first_token_ ? to_in_first_token : to);
  }
  is_first_token_ = false;
  // A token from outside the vocabulary is spelled as it was written.
  if (steps.byte_level && spelling != nullptr) bytes = bytes_spelled(bytes);
  if (const auto byte = fallback_byte(bytes); byte && steps.byte_fallback) bytes = *byte;

  incomplete_ += bytes;
  std::string text = take_characters(incomplete_);
  if (!text.empty() && std::exchange(is_first_character_, false) &&
      text.starts_with(steps.stripped)) {
    text.erase(0, steps.stripped.size());
  }
  return text;
}

std::string Tokenizer::Decoder::finish() {
  return std::exchange(incomplete_, {}).empty() ? "" : "\uFFFD";
}

}  // namespace headroom
