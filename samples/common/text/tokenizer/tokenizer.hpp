#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headroom {

struct Pipeline;

/// Receives token ids, one at a time.
using TokenSink = std::function<void(std::int32_t)>;

/// A token, and its place in the text that it came from.
struct PlacedToken {
  std::int32_t id = 0;  ///< The token.
  std::size_t end = 0;  ///< The byte offset just after the last character that it holds any of.
};

/// A BPE tokenizer, which gives the ids that the tokenizers library gives.
///
/// Text flows through the stages of `tokenizer.json`: added tokens are found, the rest is
/// normalized and cut into words, and each word is encoded. Copies share its tables, and so may
/// threads.
class Tokenizer {
 public:
  class Decoder;

  /// Reads `tokenizer.json`, or else `vocab.json` and `merges.txt`, and the settings beside them.
  /// Throws InputError if they are missing or damaged, or ask for what it does not implement.
  static Tokenizer load(const std::filesystem::path& folder);
  /// A tokenizer that needs no files: each byte is the token of that number.
  static Tokenizer of_bytes(std::int32_t end_of_text_id);

  /// The id that closes a document, which is that of `eos_token`. Where the files have no such key,
  /// it is `<|endoftext|>`, or else the model's `eos_token_id`. Throws InputError if none exists.
  std::int32_t end_of_text() const;
  /// The id that transformers puts before every text, if any. `encode` leaves it out.
  std::optional<std::int32_t> beginning_of_text() const;
  /// The id that transformers puts after every text, if any. `encode` leaves it out.
  std::optional<std::int32_t> after_text() const;
  /// The text of each special token that has a name, such as `bos_token` or `eos_token`.
  const std::map<std::string, std::string>& special_tokens() const;
  /// The text of every special or other added token.
  std::vector<std::string> added_tokens() const;
  /// The id of the special or other added token with just this text, if there is one.
  std::optional<std::int32_t> id_of_special(std::string_view text) const;

  /// The ids of a text. Throws InputError unless it is UTF-8 that the vocabulary can spell.
  std::vector<std::int32_t> encode(std::string_view text) const;
  /// The same for a text that comes in pieces of whole characters, until an empty one. Where they
  /// end makes no difference. It holds a few pieces at a time, or else the longest word.
  void encode(const std::function<std::string_view()>& next_piece, const TokenSink& sink) const;
  /// The same ids, each with where it ends in `text`, however the normalizers changed that.
  std::vector<PlacedToken> encode_with_ends(std::string_view text) const;

  /// The text of some ids, as a Decoder gives it.
  std::string decode(std::span<const std::int32_t> ids) const;

 private:
  struct Tables;
  explicit Tokenizer(Pipeline pipeline);

  std::shared_ptr<const Tables> tables_;
};

/// Turns the ids of one text into UTF-8, as they come.
///
/// Some tokenizers drop the space that starts a text. To decode what follows a prompt, give it the
/// prompt's ids first.
class Tokenizer::Decoder {
 public:
  /// Shares the tokenizer's tables. Throws InputError if it does not implement the files' decoder.
  explicit Decoder(const Tokenizer& tokenizer);

  /// The characters that this id completes. Bytes that can be no character become U+FFFD, and an id
  /// that the tokenizer lacks gives nothing.
  std::string next(std::int32_t id);
  /// Ends the text: U+FFFD if its last character is incomplete, and otherwise nothing.
  std::string finish();

 private:
  std::shared_ptr<const Tables> tables_;
  std::string incomplete_;
  bool is_first_token_ = true;
  bool is_first_character_ = true;
};

}  // namespace headroom
