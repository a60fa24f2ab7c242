#pragma once

#include <cstdlib>
#include <string_view>

namespace headroom::testing {

/// Whether this is `./run test --long`, which adds the slow cases.
inline bool long_tests() {
  const char* setting = std::getenv("HEADROOM_LONG_TESTS");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace headroom::testing
