#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "headroom/text/data/dataset.hpp"
#include "headroom/text/data/examples.hpp"
#include "headroom/text/data/file_kind.hpp"
#include "headroom/text/data/order.hpp"

namespace headroom {

/// Where the training data comes from, and what the model asks of it. It names at most one file.
struct DataSource {
  /// `--text`: plain text, or examples as JSON Lines or a JSON array. It may be a pipe.
  std::filesystem::path text;
  /// `--encoding`: the encoding of a text that has no byte-order mark. Empty means UTF-8.
  std::string encoding;
  /// `--tokens`: a `.npy` file, or nanoGPT's or llm.c's `.bin`.
  std::filesystem::path tokens;
  /// The folder of the tokenizer. If empty, a token is a byte, and end-of-text is the last id.
  std::filesystem::path model_folder;
  /// The model's vocabulary size. Every id must be below it.
  std::int64_t vocabulary = 0;
  /// The sequence length.
  std::int64_t seq = 0;
  /// `--format`: how to read the text. If empty, its content and its name decide.
  std::optional<Format> format;
  /// `--long-examples`: what to do with an example that does not fit one sequence.
  LongExamples long_examples = LongExamples::split;
  /// `--order`: the order in which training will take the sequences.
  Order order = Order::shuffled;
  /// `--chat-template`: a Jinja file, in place of the model's template.
  std::filesystem::path chat_template;
  /// `--chat-date`: the date that a template sees, such as 2024-07-26. Empty means today.
  std::string chat_date;
  /// The flag that named the text, for messages.
  std::string flag = "--text";
  /// If it is set, it is told now and then how many examples have been read.
  std::function<void(std::int64_t)> progress;

  /// The rules for its examples. In file order and cut, sequence i is example i, even an empty one.
  ExampleRules rules() const {
    return {seq, long_examples, order == Order::file && long_examples == LongExamples::cut};
  }
};

}  // namespace headroom
