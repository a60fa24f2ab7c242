#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "headroom/core/error.hpp"
#include "headroom/core/layer.hpp"
#include "headroom/text/data/data_file.hpp"

namespace headroom::testing {

using Ids = std::vector<std::int32_t>;

/// All the sequences of a file.
inline std::unique_ptr<Dataset> open_dataset(const DataSource& source) {
  return DataFile(source).sequences(source.seq).training;
}

/// One sequence of a dataset: its first input, and then its targets, which must be the next inputs.
inline Ids row_of(const Dataset& data, std::int64_t sequence, std::int64_t seq) {
  Ids inputs(seq, -9);
  Ids row(seq, -9);
  data.read(sequence, inputs, row);
  row.insert(row.begin(), inputs.front());
  for (std::int64_t i = 0; i < seq; ++i) EXPECT_EQ(inputs[i], std::max(row[i], 0));
  EXPECT_EQ(data.length(sequence), seq - std::ranges::count(row, masked_target));
  return row;
}

/// Expects `action` to throw InputError, with all of `parts` in its message.
inline void expect_refusal(const std::function<void()>& action,
                           const std::vector<std::string>& parts) {
  try {
    action();
    ADD_FAILURE() << "Nothing was refused. Expected: " << ::testing::PrintToString(parts);
  } catch (const InputError& error) {
    for (const std::string& part : parts) EXPECT_THAT(error.what(), ::testing::HasSubstr(part));
  }
}

}  // namespace headroom::testing
