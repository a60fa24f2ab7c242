#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "headroom/text/data/data_source.hpp"
#include "headroom/text/data/holdout.hpp"
#include "headroom/text/data/token_stream.hpp"
#include "headroom/text/data/tokenized_examples.hpp"

namespace headroom {

/// A text or a token file that has been read, and is not yet cut into sequences. Prompts and chats
/// may still choose their length.
class DataFile {
 public:
  /// Reads the file once to the end, to check and digest every id. A text's ids then stay in
  /// memory, at 4 bytes each, and a token file's stay on disk. Throws InputError.
  ///
  /// With `only_prompts`, it reads a pipe or a file only if that has prompts or chats.
  explicit DataFile(DataSource source, bool only_prompts = false);

  /// Whether it was read.
  bool is_read() const { return examples_ || stream_; }
  /// Its examples, or null for a stream.
  const ExampleList* examples() const { return examples_.get(); }
  /// What reading them found out.
  const ReadingNotes& notes() const { return notes_; }
  /// The tokenizer, if it is a text.
  const std::optional<Tokenizer>& tokenizer() const { return tokenizer_; }

  /// Its sequences, which share its ids, with that share of them held out. No example is on both
  /// sides. Throws InputError if a side has nothing to learn.
  DividedData sequences(std::int64_t seq, double holdout = 0) const;

 private:
  void open_tokens();
  void open_plain_text(TextReader& reader);
  void open_examples(TextReader& reader);
  DividedData divide_examples(const DataSource& source, double fraction) const;

  DataSource source_;
  std::optional<Tokenizer> tokenizer_;
  std::shared_ptr<const ExampleList> examples_;
  ReadingNotes notes_;
  TokenStream::Reader stream_;
  std::int64_t stream_tokens_ = 0;
  std::string stream_digest_;
};

}  // namespace headroom
