#pragma once

#include "headroom/cli/report.hpp"

namespace headroom::cli {

/// Measures where simpler ways to round the moments go wrong, and prints a table of that.
void show_roundings(Report& report);

}  // namespace headroom::cli
