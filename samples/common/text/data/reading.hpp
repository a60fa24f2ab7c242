// What training on a file and saving its tokens have in common.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "headroom/text/data/data_source.hpp"
#include "headroom/text/data/text_reader.hpp"
#include "headroom/text/data/token_file.hpp"
#include "headroom/text/tokenizer/tokenizer.hpp"

namespace headroom {

/// Receives checked ids, in blocks.
using IdsSink = std::function<void(std::span<const std::int32_t>)>;

/// The model's tokenizer, or one of bytes if there is no model. Throws InputError.
Tokenizer tokenizer_for(const DataSource& source);
/// Whether the text is read as examples. Throws InputError for a table.
bool holds_examples(const DataSource& source, TextReader& reader);

/// Hands out the ids of a plain text, and keeps none. Throws InputError.
void read_plain_text(const DataSource& source, TextReader& reader, const Tokenizer& tokenizer,
                     const IdsSink& sink);
/// The same for a token file.
void read_token_file(const TokenFile& file, const IdsSink& sink);

/// Throws InputError unless the model has every token of a text's or an example's ids.
void check_vocabulary(const DataSource& source, std::span<const std::int32_t> ids);
/// Throws InputError, with the cause, if examples with these counts have no target.
void check_targets(const DataSource& source, const DataCounts& counts);

}  // namespace headroom
