#pragma once

#include "headroom/text/tokenizer/tokenizer_folder.hpp"
#include "headroom/text/tokenizer/word_encoder.hpp"

namespace headroom {

/// The vocabulary and the merges of a folder, from `tokenizer.json`, or else from `vocab.json` and
/// `merges.txt`. Throws InputError.
WordEncoder read_word_encoder(const TokenizerFolder& folder);

}  // namespace headroom
