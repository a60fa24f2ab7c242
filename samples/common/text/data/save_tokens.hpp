#pragma once

#include <filesystem>

#include "headroom/text/data/data_source.hpp"

namespace headroom {

/// Writes the ids of the text or the token file to `npy`, atomically, and counts them.
///
/// It reads them as a DataFile does, and writes what the rules keep of examples as one stream.
/// Throws InputError for bad data, for prompts and chats, whose targets a stream cannot mark, and
/// where `npy` is the input or an existing file of another kind. Throws Error if the write fails.
DataCounts save_tokens(const DataSource& source, const std::filesystem::path& npy);

}  // namespace headroom
