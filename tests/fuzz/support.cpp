#include "fuzz/support.hpp"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <span>
#include <stdexcept>
#include <vector>

#include "headroom/core/error.hpp"
#include "headroom/core/io/temporary_folder.hpp"
#include "headroom/text/data/data_file.hpp"

namespace headroom::fuzz {

namespace fs = std::filesystem;

const fs::path& folder() {
  static const TemporaryFolder folder;
  return folder.path();
}

fs::path write(std::string_view name, std::string_view content) {
  fs::path path = folder() / name;
  std::ofstream file(path, std::ios::binary);
  require(!(file << content).flush().fail(), "the input can be written");
  return path;
}

std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\x1C'));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

std::string safetensors_of(std::string_view header, std::string_view data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length)
      .append(header)
      .append(data);
}

void require(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(claim);
}

void read_tokens(const fs::path& file) {
  constexpr std::int64_t vocabulary = 50257;
  constexpr std::int64_t seq = 7;
  const auto data = DataFile({.tokens = file, .vocabulary = vocabulary}).sequences(seq).training;
  require(data->sequences() > 0, "data has a sequence");
  std::vector<std::int32_t> row(2 * seq);
  for (std::int64_t sequence = 0; sequence < data->sequences(); ++sequence) {
    try {
      data->read(sequence, std::span(row).first(seq), std::span(row).last(seq));
    } catch (const InputError&) {
      require(false, "a bad file is refused before training starts");
    }
    const auto [least, most] = std::ranges::minmax(row);
    require(least >= 0 && most < vocabulary, "every id is in the vocabulary");
  }
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto& entry : fs::directory_iterator(folder())) fs::remove(entry);
  try {
    try_input({reinterpret_cast<const char*>(data), size});
  } catch (const InputError& error) {
    require(*error.what() != '\0', "a refusal has a message");
  }
  return 0;
}

}  // namespace headroom::fuzz
