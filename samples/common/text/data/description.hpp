#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "headroom/text/data/data_source.hpp"
#include "headroom/text/tokenizer/tokenizer.hpp"

namespace headroom {

/// A line for people: what an epoch trains on, its order, and the epochs that the steps come to.
std::string describe_epochs(const Dataset& data, Order order, std::int64_t steps,
                            std::int64_t batch);

/// A line for each way in which data was split, lost or left out.
std::vector<std::string> describe_losses(const DataCounts& counts, const DataSource& source);

/// The first sequence as text, with its targets between ⟦ and ⟧. It is one short line: long
/// stretches lose their middle, and control characters are written as escapes.
std::string describe_targets(const Dataset& data, const Tokenizer& tokenizer);

}  // namespace headroom
