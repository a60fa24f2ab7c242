#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "headroom/text/tokenizer/stage.hpp"

namespace headroom {

/// A string that is one token wherever it stands, such as `<|endoftext|>`.
struct AddedToken {
  std::string content;      ///< The string, which is not empty.
  std::int32_t id = 0;      ///< Its token.
  bool lstrip = false;      ///< Whether it swallows the white space before it.
  bool rstrip = false;      ///< Whether it swallows the white space after it.
  bool normalized = false;  ///< Whether it is sought after the normalizers, and not before them.
};

/// The Stage that finds added tokens: the leftmost first, and there the longest. The text between
/// them goes on as spans.
class AddedTokens {
 public:
  /// Keeps a copy of the token.
  void add(const AddedToken& token);

  std::size_t operator()(const Part& part, const Output& output) const;

 private:
  const AddedToken* longest_at(std::string_view text) const;

  std::map<std::string, AddedToken, std::less<>> tokens_;
  std::set<std::size_t, std::greater<>> lengths_;
  std::bitset<256> first_bytes_;
  bool any_strips_left_ = false;
};

}  // namespace headroom
