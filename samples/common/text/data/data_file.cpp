#include "headroom/text/data/data_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "headroom/core/error.hpp"
#include "headroom/core/io/digest.hpp"
#include "headroom/core/size.hpp"
#include "headroom/text/data/reading.hpp"

namespace headroom {
namespace {

using Ids = std::span<const std::int32_t>;

constexpr std::int64_t examples_between_reports = 1000;

void check_length(const std::filesystem::path& path, std::int64_t tokens, std::int64_t seq) {
  if (tokens > seq) return;
  throw InputError(fmt::format(
      "{} has {}, and one sequence of --seq {} needs {}. {}", path.string(),
      counted(tokens, "token"), seq, seq + 1,
      tokens > 1 ? fmt::format("Pass more data, or --seq {}.", tokens - 1) : "Pass more data."));
}

// It needs no tokenizer. A pipe cannot be read twice, so there its first piece decides.
bool has_prompts(const DataSource& source, TextReader& reader) {
  if (!holds_examples(source, reader)) return false;
  if (!std::filesystem::is_regular_file(source.text)) {
    const auto fields = {R"("messages")", R"("conversations")", R"("instruction")", R"("prompt")"};
    return std::ranges::any_of(
        fields, [&](const char* field) { return reader.peek().find(field) != std::string::npos; });
  }
  TextReader again(source.text, source.encoding, source.flag);
  JsonObjects file(again);
  for (WrittenExample example; read_example(file, example);) {
    if (example.kind != ExampleKind::text) return true;
  }
  return false;
}

}  // namespace

DataFile::DataFile(DataSource source, bool only_prompts) : source_(std::move(source)) {
  if (!source_.tokens.empty()) {
    if (!only_prompts) open_tokens();
    return;
  }
  TextReader reader(source_.text, source_.encoding, source_.flag);
  if (only_prompts && !has_prompts(source_, reader)) return;
  if (holds_examples(source_, reader)) {
    open_examples(reader);
  } else {
    open_plain_text(reader);
  }
}

void DataFile::open_tokens() {
  const auto file = std::make_shared<const TokenFile>(source_.tokens, source_.vocabulary);
  Digest digest;
  read_token_file(*file, [&](Ids block) { digest.add(std::as_bytes(block)); });
  stream_ = [file](std::int64_t first, std::span<std::int32_t> row) { file->read(first, row); };
  stream_tokens_ = file->size();
  stream_digest_ = digest.hex();
}

void DataFile::open_plain_text(TextReader& reader) {
  // Unlike a vector, a deque grows without holding the ids twice.
  const auto ids = std::make_shared<std::deque<std::int32_t>>();
  Digest digest;
  read_plain_text(source_, reader, tokenizer_.emplace(tokenizer_for(source_)), [&](Ids block) {
    ids->insert(ids->end(), block.begin(), block.end());
    digest.add(std::as_bytes(block));
  });
  stream_ = [ids](std::int64_t first, std::span<std::int32_t> row) {
    std::copy_n(ids->begin() + first, row.size(), row.begin());
  };
  stream_tokens_ = std::ssize(*ids);
  stream_digest_ = digest.hex();
}

void DataFile::open_examples(TextReader& reader) {
  const auto list = std::make_shared<ExampleList>();
  const auto add = [&](const Example& example) {
    check_vocabulary(source_, example.ids);
    list->add(example);
    if (source_.progress && list->size() % examples_between_reports == 0) {
      source_.progress(list->size());
    }
  };
  notes_ = read_examples(reader, tokenizer_.emplace(tokenizer_for(source_)), source_, add);
  examples_ = list;
}

DividedData DataFile::sequences(std::int64_t seq, double holdout) const {
  DataSource source = source_;
  source.seq = seq;
  if (examples_) return divide_examples(source, holdout);
  check_length(source.text.empty() ? source.tokens : source.text, stream_tokens_, seq);
  return hold_out(std::make_unique<TokenStream>(stream_, stream_tokens_, seq, stream_digest_),
                  holdout);
}

DividedData DataFile::divide_examples(const DataSource& source, double fraction) const {
  const std::string digest = examples_->digest();
  auto all = std::make_unique<Examples>(examples_, source.rules(), digest);
  std::vector<bool> has_target(examples_->size());
  for (std::int64_t i = 0; i < examples_->size(); ++i) has_target[i] = all->add(i);
  check_targets(source, all->counts());
  if (fraction == 0) return {std::move(all), nullptr};
  all.reset();

  // Only an example with a target is held out, so that each side has one.
  const Holdout holdout(std::ranges::count(has_target, true), fraction, "example");
  const auto side = [&](bool is_held) {
    return std::make_unique<Examples>(examples_, source.rules(), holdout.digest(digest, is_held));
  };
  auto training = side(false);
  auto held_out = side(true);
  for (std::int64_t i = 0, seen = 0, held = 0; i < examples_->size(); ++i) {
    const bool is_held = has_target[i] && held < holdout.held() && seen == holdout.held_item(held);
    (is_held ? held_out : training)->add(i);
    seen += has_target[i] ? 1 : 0;
    held += is_held ? 1 : 0;
  }
  return {std::move(training), std::move(held_out)};
}

}  // namespace headroom
