#include "headroom/text/data/file_kind.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <initializer_list>

#include "headroom/core/error.hpp"
#include "headroom/text/data/looks_like_json.hpp"

namespace headroom {
namespace {

bool is_named(const std::filesystem::path& path, std::initializer_list<const char*> extensions) {
  return std::ranges::any_of(extensions, [&](const char* extension) {
    return strcasecmp(path.extension().c_str(), extension) == 0;
  });
}

void refuse_table(const std::filesystem::path& path, std::string_view advice) {
  if (!is_named(path, {".csv", ".tsv", ".parquet"})) return;
  const bool is_parquet = is_named(path, {".parquet"});
  const char* read = is_parquet ? "read_parquet(sys.argv[1])"
                     : is_named(path, {".tsv"})
                         ? "read_table(sys.argv[1], dtype=str, na_filter=False)"
                         : "read_csv(sys.argv[1], dtype=str, na_filter=False)";
  throw InputError(fmt::format(
      "{0} is a table. Convert it to JSON Lines, in which the column \"text\" is trained on:\n"
      "  python3 -c \"import sys, pandas; pandas.{1}.to_json(sys.stdout, orient='records', "
      "lines=True)\" TABLE > examples.jsonl{2}",
      path.string(), read,
      is_parquet || advice.empty() ? "" : fmt::format("\n{}", advice.substr(1))));
}

[[noreturn]] void refuse_as_not_text(const std::filesystem::path& path) {
  refuse_table(path, "");
  throw InputError(fmt::format(
      "{} is not text. Unpack an archive, save a document as plain text, export a table as JSON "
      "Lines, or fetch a Git LFS file with `git lfs pull`. Pass token ids as --tokens (or to "
      "--eval as .npy or .bin), and UTF-16 with no byte-order mark with --encoding utf-16le or "
      "utf-16be.",
      path.string()));
}

}  // namespace

bool is_wrapped(std::string_view head) {
  const auto starts = {"PK\x03\x04", "\x1F\x8B\x08", "%PDF-", "{\\rtf1", "version https://git-lfs"};
  return std::ranges::any_of(starts, [&](const char* start) { return head.starts_with(start); });
}

void refuse_binary(const std::filesystem::path& path, std::string_view head) {
  // A stray zero in real text is a character like any other.
  if (std::ranges::count(head, '\0') >= std::max<std::int64_t>(2, std::ssize(head) / 500) ||
      is_wrapped(head)) {
    refuse_as_not_text(path);
  }
}

Format choose_format(const std::filesystem::path& path, std::string_view head,
                     std::string_view advice) {
  if (is_named(path, {".jsonl", ".json", ".ndjson", ".jsonlines"}) || looks_like_json(head)) {
    return Format::json;
  }
  refuse_table(path, advice);
  return Format::text;
}

bool is_named_as_tokens(const std::filesystem::path& path) {
  return is_named(path, {".npy", ".bin"});
}

}  // namespace headroom
