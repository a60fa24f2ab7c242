#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "headroom/text/data/data_source.hpp"
#include "headroom/text/data/examples.hpp"
#include "headroom/text/data/json_examples.hpp"
#include "headroom/text/tokenizer/tokenizer.hpp"

namespace headroom {

/// What reading found out, beside the examples.
struct ReadingNotes {
  std::int64_t chats = 0;                   ///< The examples that went through a template.
  std::int64_t unused_chats = 0;            ///< The prompts and chats that a `text` stood in for.
  std::optional<std::int32_t> end_of_turn;  ///< The token that closes the chats' answers, if any.
};

/// The tokens of a `text`, or of a prompt and its completion.
Example tokenize(const WrittenExample& example, const Tokenizer& tokenizer);

/// Hands out the examples of a file in their order, as tokens. It holds a few hundred at a time,
/// and starts the chat template at the first chat. Throws InputError, which names the line.
ReadingNotes read_examples(TextReader& reader, const Tokenizer& tokenizer, const DataSource& source,
                           const std::function<void(const Example&)>& sink);

}  // namespace headroom
