// The input is nanoGPT's or llm.c's .bin file.

#include "fuzz/support.hpp"

void headroom::fuzz::try_input(std::string_view input) {
  read_tokens(write("tokens.bin", input));
}
