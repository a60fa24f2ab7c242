#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <vector>

#include "headroom/core/io/digest.hpp"
#include "headroom/text/data/dataset.hpp"

namespace headroom {

/// What to do with an example that does not fit one sequence.
enum class LongExamples : std::uint8_t {
  split,  ///< Go on in further sequences, so that no target is lost.
  cut,    ///< Keep its start.
  drop,   ///< Leave it out.
};

/// One example's tokens, up to its last target. The first is never a target.
struct Example {
  std::vector<std::int32_t> ids;  ///< A token that is only read, and is no target, is here as ~id.
  bool is_empty = false;          ///< Whether it has nothing but the tokens around a text.
  bool begins_twice = false;      ///< Whether the text brought a beginning token of its own.
  bool is_prompt = false;         ///< Whether it is a prompt or a chat, and not a `text`.
};

/// The token of an entry of `Example::ids`, be it a target or not.
inline std::int32_t token_of(std::int32_t entry) {
  return entry < 0 ? ~entry : entry;
}

/// How examples become sequences.
struct ExampleRules {
  std::int64_t seq = 0;                              ///< The sequence length.
  LongExamples long_examples = LongExamples::split;  ///< For one of more than seq + 1 tokens.
  bool verbatim = false;  ///< Whether to keep an empty text, and a second beginning token.
};

/// A run of tokens.
struct Stretch {
  std::int64_t first = 0;  ///< Where it starts.
  std::int64_t size = 0;   ///< Its tokens.
};

/// The sequences that the rules make of an example, in its ids. It adds the example to `counts`.
std::vector<Stretch> sequences_of(const Example& example, ExampleRules rules, DataCounts& counts);

/// All the examples of a file, whole. It owns their ids, at 4 bytes each.
class ExampleList {
 public:
  /// Keeps a copy.
  void add(const Example& example);

  /// The number of examples.
  std::int64_t size() const { return std::ssize(entries_); }
  /// A copy of one.
  Example at(std::int64_t example) const;
  /// The ids of all, one after another.
  const std::pmr::deque<std::int32_t>& ids() const { return ids_; }
  /// Where an example lies in those.
  Stretch place(std::int64_t example) const;
  /// The sequence length that holds every prompt and chat, or else every `text`. It is 0 for none.
  std::int64_t longest(bool of_prompts) const;
  /// The number of prompts and chats that a sequence of this length cannot hold.
  std::int64_t prompts_longer_than(std::int64_t seq) const;
  /// The digest of the examples, with their targets.
  std::string digest() const { return digest_.hex(); }

 private:
  // In 8 bytes, since a short example's ids take few more. It starts where the one before ends.
  struct Entry {
    std::int64_t end : 61;
    bool is_empty : 1;
    bool begins_twice : 1;
    bool is_prompt : 1;
  };

  // On the heap, the ids' blocks would lie between the reader's strings, and leave holes.
  std::pmr::monotonic_buffer_resource room_;
  std::pmr::deque<std::int32_t> ids_{&room_};
  std::deque<Entry> entries_;
  Digest digest_;
};

/// Some examples of a list, none of which shares a sequence with another.
class Examples final : public Dataset {
 public:
  /// Shares the list, and starts with none of it. It must have a sequence before it is used.
  Examples(std::shared_ptr<const ExampleList> list, ExampleRules rules, std::string digest);

  /// Adds the sequences of an example of the list, and returns whether the rules leave it a target.
  bool add(std::int64_t example);

  std::int64_t sequences() const override { return std::ssize(rows_); }
  std::int64_t length(std::int64_t sequence) const override {
    return rows_[sequence] % size_limit - 1;
  }
  void read(std::int64_t sequence, std::span<std::int32_t> inputs,
            std::span<std::int32_t> targets) const override;
  DataCounts counts() const override { return counts_; }
  std::string digest() const override { return digest_; }

 private:
  static constexpr std::int64_t size_limit = 1 << 24;

  std::shared_ptr<const ExampleList> list_;
  ExampleRules rules_;
  std::string digest_;
  DataCounts counts_;
  // Each is a Stretch in half the bytes: first * size_limit + size.
  std::deque<std::int64_t> rows_;
};

}  // namespace headroom
