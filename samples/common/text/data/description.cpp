#include "headroom/text/data/description.hpp"

#include <fmt/format.h>

#include <optional>

#include "headroom/core/error.hpp"
#include "headroom/core/layer.hpp"
#include "headroom/core/size.hpp"
#include "headroom/text/tokenizer/utf8.hpp"

namespace headroom {
namespace {

std::string format_epochs(std::int64_t rows, std::int64_t sequences) {
  if (rows % sequences == 0) return counted(rows / sequences, "epoch");
  const double epochs = static_cast<double>(rows) / static_cast<double>(sequences);
  return epochs < 0.01 ? "under 0.01 epochs" : fmt::format("{:.2f} epochs", epochs);
}

const char* name_of(LongExamples way) {
  if (way == LongExamples::split) return "Split";
  return way == LongExamples::cut ? "Cut" : "Dropped";
}

std::string visible(std::string_view character) {
  if (character == "\n") return "\\n";
  if (character == "\t") return "\\t";
  const int code = first_code_point(character);
  const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  // These break a line, or turn its direction.
  const bool moves_text = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return is_control || moves_text ? fmt::format("\\u{:04x}", code) : std::string(character);
}

std::string shortened(std::string_view text) {
  constexpr std::size_t each_end = 60;
  std::vector<std::string> characters;
  for (std::size_t at = 0; at < text.size(); at += character_at(text, at).size()) {
    characters.push_back(visible(character_at(text, at)));
  }
  if (characters.size() > 3 * each_end) {
    characters.erase(characters.begin() + each_end, characters.end() - each_end);
    characters.insert(characters.begin() + each_end, " … ");
  }
  return fmt::format("{}", fmt::join(characters, ""));
}

// Training needs no decoder, so the ids stand in where the tokenizer's is of an unknown kind.
std::optional<Tokenizer::Decoder> decoder_of(const Tokenizer& tokenizer) {
  try {
    return Tokenizer::Decoder(tokenizer);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

std::string describe_epochs(const Dataset& data, Order order, std::int64_t steps,
                            std::int64_t batch) {
  return fmt::format("An epoch is {} in {}, {}. {} {} to {}.",
                     counted(data.counts().tokens, "token"), counted(data.sequences(), "sequence"),
                     order == Order::shuffled ? "shuffled" : "in file order",
                     counted(steps, "step"), steps == 1 ? "comes" : "come",
                     format_epochs(steps * batch, data.sequences()));
}

std::vector<std::string> describe_losses(const DataCounts& counts, const DataSource& source) {
  std::vector<std::string> lines;
  const std::string lost = counted(counts.lost_tokens, "token");
  if (counts.long_examples > 0) {
    const LongExamples way = source.long_examples;
    const bool loses_nothing = way == LongExamples::split && counts.lost_tokens == 0;
    lines.push_back(fmt::format("{}: {} longer than --seq {}, which loses {}.", name_of(way),
                                counted(counts.long_examples, "example"), source.seq,
                                loses_nothing ? "no token" : lost));
  } else if (counts.lost_tokens > 0) {
    lines.push_back(fmt::format("Unused: {} at the end, short of a whole sequence.", lost));
  }
  if (counts.emptied_examples > 0) {
    lines.push_back(fmt::format("Dropped: {} that the cut left with no target.",
                                counted(counts.emptied_examples, "example")));
  }
  if (counts.empty_examples > 0) {
    lines.push_back(fmt::format("{}: {}.", source.rules().verbatim ? "Kept" : "Skipped",
                                counted(counts.empty_examples, "empty example")));
  }
  return lines;
}

std::string describe_targets(const Dataset& data, const Tokenizer& tokenizer) {
  constexpr int most_stretches = 6;
  std::int64_t sequence = 0;
  while (data.length(sequence) == 0) ++sequence;  // An empty text may be kept.
  std::vector<std::int32_t> inputs(data.length(sequence));
  std::vector<std::int32_t> targets(inputs.size());
  data.read(sequence, inputs, targets);
  inputs.push_back(targets.back());
  targets.insert(targets.begin(), masked_target);

  std::optional<Tokenizer::Decoder> decoder = decoder_of(tokenizer);
  std::string line;
  std::size_t at = 0;
  for (int stretch = 0; stretch < most_stretches && at < inputs.size(); ++stretch) {
    const bool are_targets = stretch % 2 == 1;
    std::string text;
    for (; at < inputs.size() && (targets[at] != masked_target) == are_targets; ++at) {
      text += decoder ? decoder->next(inputs[at]) : fmt::format("[{}]", inputs[at]);
    }
    line += are_targets ? "⟦" + shortened(text) + "⟧" : shortened(text);
  }
  return at < inputs.size() ? line + " …" : line;
}

}  // namespace headroom
