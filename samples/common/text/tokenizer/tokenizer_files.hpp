#pragma once

#include <filesystem>

#include "headroom/text/tokenizer/pipeline.hpp"

namespace headroom {

/// Reads the tokenizer files of a Hugging Face folder: the stages as the tokenizers library does,
/// and the special tokens as transformers does.
///
/// A setting that changes the ids is honoured, or refused by name. Throws InputError.
Pipeline read_tokenizer_files(const std::filesystem::path& folder);

}  // namespace headroom
