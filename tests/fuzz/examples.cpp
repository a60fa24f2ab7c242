// The input is a text with no telling name, so its content decides whether it holds examples.
// There is no template, so a chat is refused before any Python starts.

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "fuzz/support.hpp"
#include "headroom/core/layer.hpp"
#include "headroom/text/data/data_file.hpp"
#include "headroom/text/data/description.hpp"
#include "headroom/text/tokenizer/utf8.hpp"

namespace headroom::fuzz {
namespace {

constexpr std::int64_t seq = 3;

// Reads every sequence.
std::int64_t count_targets(const Dataset& data) {
  require(data.sequences() > 0, "data has a sequence");
  std::vector<std::int32_t> inputs(seq);
  std::vector<std::int32_t> targets(seq);
  std::int64_t all_targets = 0;
  for (std::int64_t sequence = 0; sequence < data.sequences(); ++sequence) {
    data.read(sequence, inputs, targets);
    const std::int64_t length = data.length(sequence);
    const auto padding = std::count(targets.begin() + length, targets.end(), masked_target);
    require(length > 0 && targets[length - 1] != masked_target && length + padding == seq,
            "a sequence ends at its last target");
    all_targets += seq - std::ranges::count(targets, masked_target);
  }
  return all_targets;
}

void check_nothing_is_lost(std::string_view input, DataCounts counts, std::int64_t all_targets) {
  const std::int64_t starts = counts.examples > 0 ? counts.examples - counts.empty_examples : 1;
  const std::int64_t prompt_tokens = counts.tokens - starts - all_targets;
  require(prompt_tokens >= 0, "no token is a target twice");
  // The field's name may be spelled with escapes, or in UTF-16.
  const bool may_have_prompts = input.find("prompt") != std::string_view::npos ||
                                input.find("\\u") != std::string_view::npos ||
                                input.find('\0') != std::string_view::npos;
  require(may_have_prompts || prompt_tokens == 0, "every token of a text but a first is a target");

  // The parser alone, on the whole input, is the judge of an array.
  const auto whole = nlohmann::json::parse(input, nullptr, /*allow_exceptions=*/false);
  if (!whole.is_array() || input.find('\0') != std::string_view::npos) return;
  std::int64_t expected_targets = 0;
  for (nlohmann::json example : whole) {
    const bool is_text = example["text"].is_string();
    const std::string learned = example[is_text ? "text" : "completion"];
    // The end-of-text token is a target, and an example's first token is none.
    const bool has_prompt = !is_text && !example["prompt"].get<std::string>().empty();
    expected_targets += std::ssize(learned) + (has_prompt ? 1 : 0);
  }
  require(counts.examples == std::ssize(whole), "an array is read as examples");
  require(all_targets == expected_targets, "all of their texts and completions are trained on");
}

}  // namespace

void try_input(std::string_view input) {
  const std::filesystem::path text = write("data", input);
  for (const LongExamples way : {LongExamples::split, LongExamples::cut, LongExamples::drop}) {
    const DataFile file({.text = text, .vocabulary = 257, .long_examples = way});
    const auto data = file.sequences(seq).training;
    const std::int64_t targets = count_targets(*data);
    if (way == LongExamples::split) check_nothing_is_lost(input, data->counts(), targets);
    require(is_utf8(describe_targets(*data, *file.tokenizer())), "a sequence is shown as text");

    const DividedData sides = file.sequences(seq, 0.25);
    require(count_targets(*sides.training) + count_targets(*sides.held_out) == targets,
            "each target is trained on or held out");
  }
}

}  // namespace headroom::fuzz
