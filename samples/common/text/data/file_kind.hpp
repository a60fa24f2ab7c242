#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace headroom {

/// How a text file is read.
enum class Format : std::uint8_t {
  text,  ///< As prose: one stream of tokens.
  json,  ///< As examples: JSON Lines, or a JSON array of objects.
};

/// Whether `head` starts a file that could pass for text or for raw ids, and only wraps them: an
/// archive, a document or a Git LFS pointer.
bool is_wrapped(std::string_view head);

/// Throws InputError, with what to do, if the bytes `head` start a file that is not text.
void refuse_binary(const std::filesystem::path& path, std::string_view head);

/// The format of a file whose text starts with `head`. Damaged JSON is JSON, so that its reader
/// can name the line. Throws InputError, with a way to convert it, and then `advice`, for a table.
Format choose_format(const std::filesystem::path& path, std::string_view head,
                     std::string_view advice = {});

/// Whether a file's name says that it holds token ids.
bool is_named_as_tokens(const std::filesystem::path& path);

}  // namespace headroom
