#include "headroom/text/data/save_tokens.hpp"

#include <fmt/format.h>

#include <vector>

#include "headroom/core/error.hpp"
#include "headroom/core/size.hpp"
#include "headroom/text/data/reading.hpp"
#include "headroom/text/data/tokenized_examples.hpp"

namespace headroom {
namespace {

DataCounts write_examples(const DataSource& source, TextReader& reader, const IdsSink& write) {
  const Tokenizer tokenizer = tokenizer_for(source);
  DataCounts counts;
  JsonObjects file(reader);
  for (WrittenExample written; read_example(file, written);) {
    if (written.kind != ExampleKind::text) {
      file.refuse_at(written.place,
                     "it is a chat or a prompt, and the stream of --save-tokens cannot mark its "
                     "answers. Leave --save-tokens out, and train on the file itself.");
    }
    const Example example = tokenize(written, tokenizer);
    check_vocabulary(source, example.ids);
    const std::vector<Stretch> rows = sequences_of(example, source.rules(), counts);
    if (rows.empty()) continue;
    const std::int64_t end = rows.back().first + rows.back().size;
    write(std::span(example.ids).first(end).subspan(rows.front().first));
  }
  return counts;
}

}  // namespace

DataCounts save_tokens(const DataSource& source, const std::filesystem::path& npy) {
  const std::filesystem::path& input = source.text.empty() ? source.tokens : source.text;
  if (input.empty()) throw InputError("--save-tokens has no text to tokenize. Pass --text FILE.");
  if (std::error_code ignored; std::filesystem::equivalent(input, npy, ignored)) {
    throw InputError(fmt::format(
        "--save-tokens would overwrite its input, {}. Give it another name.", input.string()));
  }

  NpyWriter writer(npy);
  DataCounts counts;
  const auto write = [&](std::span<const std::int32_t> ids) { writer.add(ids); };
  if (source.text.empty()) {
    read_token_file(TokenFile(input, source.vocabulary), write);
  } else if (TextReader reader(input, source.encoding); holds_examples(source, reader)) {
    counts = write_examples(source, reader, write);
    check_targets(source, counts);
    if (source.long_examples == LongExamples::split) counts.long_examples = 0;  // They stay whole.
  } else {
    read_plain_text(source, reader, tokenizer_for(source), write);
  }
  counts.tokens = writer.size();
  if (counts.tokens < 2) {
    throw InputError(fmt::format("{} has {}, which is nothing to train on. Pass more data.",
                                 input.string(), counted(counts.tokens, "token")));
  }
  writer.commit();
  return counts;
}

}  // namespace headroom
