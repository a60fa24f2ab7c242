// The input is a .npy file.

#include "fuzz/support.hpp"

void headroom::fuzz::try_input(std::string_view input) {
  read_tokens(write("tokens.npy", input));
}
