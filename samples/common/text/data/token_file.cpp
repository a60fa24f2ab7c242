#include "headroom/text/data/token_file.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <set>
#include <string>

#include "headroom/core/error.hpp"
#include "headroom/core/size.hpp"
#include "headroom/text/data/file_kind.hpp"

namespace headroom {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

// llm.c starts a file with 256 int32: a magic number, a version and the count.
constexpr std::int64_t llmc_header_bytes = 1024;
constexpr std::uint64_t llmc_uint16_magic = 20240520;
constexpr std::uint64_t llmc_uint32_magic = 20240801;

constexpr std::string_view how_to_save =
    R"(Save the ids with numpy.save("tokens.npy", numpy.asarray(ids, dtype="int32").ravel()).)";

[[noreturn]] void refuse(const InputFile& file, std::string_view why,
                         std::string_view remedy = how_to_save) {
  throw InputError(fmt::format("{} {}. {}", file.path().string(), why, remedy));
}

static_assert(std::endian::native == std::endian::little, "numbers are read as they are stored");

std::uint64_t unsigned_from(std::string_view bytes) {
  std::uint64_t value = 0;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// The text between `opening` and `closing` that is the value of `key`, in a Python dictionary with
// no spaces. It is empty if there is none.
std::string_view value_of(std::string_view dictionary, std::string_view key, char opening,
                          char closing) {
  const std::string lead = fmt::format("'{}':{}", key, opening);
  const std::size_t start = dictionary.find(lead);
  if (start == std::string_view::npos) return {};
  dictionary.remove_prefix(start + lead.size());
  return dictionary.substr(0, dictionary.find(closing));
}

// The header is like {'descr': '<u2', 'fortran_order': False, 'shape': (1000,), }.
TokenLayout npy_layout(const InputFile& file) {
  const int version = static_cast<unsigned char>(file.read(6, 1)[0]);
  if (version < 1 || version > 3)
    refuse(file, fmt::format("is in .npy version {}, not 1 to 3", version));
  const std::int64_t length_bytes = version == 1 ? 2 : 4;
  const auto length = static_cast<std::int64_t>(unsigned_from(file.read(8, length_bytes)));
  if (length > 64 * kibibyte) refuse(file, "has a .npy header of more than 64 KiB");
  std::string header = file.read(8 + length_bytes, length);
  std::erase_if(header, [](char c) { return c <= ' ' || c > '~'; });
  std::ranges::replace(header, '"', '\'');

  const std::string_view type = value_of(header, "descr", '\'', '\'');
  const auto has = [&](std::size_t i, std::string_view allowed) {
    return allowed.find(type[i]) != std::string::npos;
  };
  if (type.size() != 3 || !has(0, "<>|=") || !has(1, "iu") || !has(2, "1248")) {
    refuse(file, fmt::format("does not hold integers: its dtype is '{:.20}'", type));
  }
  TokenLayout layout{.offset = 8 + length_bytes + length,
                     .id_bytes = type[2] - '0',
                     .is_signed = type[1] == 'i',
                     .is_big_endian = type[0] == '>'};
  const std::string_view shape = value_of(header, "shape", '(', ')');
  const auto [end, error] = std::from_chars(shape.begin(), shape.end(), layout.count);
  const std::string_view rest(end, shape.end());
  // Python 2 wrote an L after the number.
  if (error != std::errc() || layout.count < 0 || (rest != "," && rest != "L,")) {
    refuse(file, fmt::format("is not one-dimensional: its shape is ({:.80})", shape));
  }
  return layout;
}

// Read as uint16, wider ids would pass for valid ones with zeros between them.
bool looks_wider_than_uint16(std::string_view head) {
  std::set<std::uint64_t> values;
  for (; head.size() >= 4; head.remove_prefix(4)) values.insert(unsigned_from(head.substr(0, 4)));
  return values.size() > 8 && *values.rbegin() <= 0xFFFF;
}

TokenLayout bin_layout(const InputFile& file, std::string_view head) {
  const std::uint64_t magic = unsigned_from(head.substr(0, 4));
  if (magic == llmc_uint16_magic || magic == llmc_uint32_magic) {
    const std::uint64_t version = unsigned_from(file.read(4, 4));
    if (version != (magic == llmc_uint16_magic ? 1 : 7)) {
      refuse(file, fmt::format("is in version {} of llm.c's format, which is unknown", version));
    }
    return {.offset = llmc_header_bytes,
            .count = static_cast<std::int64_t>(unsigned_from(file.read(8, 4))),
            .id_bytes = magic == llmc_uint16_magic ? 2 : 4};
  }
  if (magic == 20240326 || magic == 20240328 || magic == 20240522) {
    refuse(file, "is a model, tokenizer or evaluation file of llm.c", "Pass its training .bin.");
  }
  if (strcasecmp(file.path().extension().c_str(), ".bin") != 0) {
    refuse(file, "is not a NumPy array, and its name does not end in .bin",
           "Pass text as --text, and give a file of raw uint16 ids a name that ends in .bin.");
  }
  if (file.size() % 2 != 0) refuse(file, "has an odd number of bytes, so it is not raw uint16");
  if (looks_wider_than_uint16(head)) {
    refuse(file, "seems to hold 32-bit or 64-bit ids, but a raw .bin must be uint16");
  }
  return {.count = file.size() / 2};
}

TokenLayout layout_of(const InputFile& file) {
  const std::string head = file.read(0, std::min(file.size(), 64 * kibibyte));
  // Any even number of bytes could pass for raw uint16.
  if (is_wrapped(head)) {
    refuse(file, "is not token ids, but an archive such as .npz, a document or a Git LFS pointer");
  }
  const TokenLayout layout =
      head.starts_with(npy_magic) ? npy_layout(file) : bin_layout(file, head);
  const std::int64_t bytes = file.size() - layout.offset;
  if (bytes < 0 || bytes % layout.id_bytes != 0 || bytes / layout.id_bytes != layout.count) {
    refuse(file,
           fmt::format("is cut off or damaged: its header announces {}, and it holds {}",
                       counted(layout.count, "token"),
                       std::max<std::int64_t>(bytes, 0) / layout.id_bytes),
           "Make or copy it again.");
  }
  return layout;
}

// Copies ids until one is `limit` or more, and returns how many it copied. Opening a file sends
// every id through here, so each width has a loop of its own.
template <typename Stored>
std::size_t copy_ids(const char* bytes, std::uint64_t limit, std::span<std::int32_t> ids) {
  for (std::size_t i = 0; i < ids.size(); ++i) {
    Stored id = 0;
    std::memcpy(&id, bytes + i * sizeof id, sizeof id);
    if (id >= limit) return i;
    ids[i] = static_cast<std::int32_t>(id);
  }
  return ids.size();
}

// Always 128 bytes, so that the count can be filled in last.
std::string npy_header(std::int64_t count) {
  const std::string dictionary =
      fmt::format("{{'descr': '<i4', 'fortran_order': False, 'shape': ({},), }}", count);
  return std::string(npy_magic) + std::string{1, 0, 118, 0} + fmt::format("{:117}\n", dictionary);
}

}  // namespace

TokenFile::TokenFile(const std::filesystem::path& path, std::int64_t vocabulary)
    : file_(path), layout_(layout_of(file_)), vocabulary_(vocabulary) {}

void TokenFile::read(std::int64_t first, std::span<std::int32_t> ids) const {
  const std::int64_t width = layout_.id_bytes;
  std::string bytes = file_.read(layout_.offset + first * width, std::ssize(ids) * width);
  if (layout_.is_big_endian) {
    for (auto id = bytes.begin(); id != bytes.end(); id += width) std::reverse(id, id + width);
  }
  // Read as unsigned, a negative id has its top bit set.
  const std::uint64_t top_bit = std::uint64_t{1} << (8 * width - 1);
  const auto vocabulary = static_cast<std::uint64_t>(vocabulary_);
  const std::uint64_t limit = layout_.is_signed ? std::min(vocabulary, top_bit) : vocabulary;
  const auto copy = width == 1   ? copy_ids<std::uint8_t>
                    : width == 2 ? copy_ids<std::uint16_t>
                    : width == 4 ? copy_ids<std::uint32_t>
                                 : copy_ids<std::uint64_t>;
  const std::size_t copied = copy(bytes.data(), limit, ids);
  if (copied == ids.size()) return;

  const std::uint64_t id = unsigned_from(std::string_view(bytes).substr(copied * width, width));
  const bool is_negative = layout_.is_signed && id >= top_bit;
  refuse(file_,
         fmt::format("has the id {}{} at position {}, outside the model's vocabulary of {}",
                     is_negative ? "-" : "", is_negative ? top_bit - (id - top_bit) : id,
                     first + copied, vocabulary_),
         "Make the ids with this model's tokenizer.");
}

NpyWriter::NpyWriter(const std::filesystem::path& path) : file_(path) {
  if (std::error_code ignored; std::filesystem::exists(path, ignored)) {
    const InputFile old(path);
    if (old.size() > 0 && old.read(0, std::min(old.size(), std::ssize(npy_magic))) != npy_magic) {
      refuse(old, "exists and is not a .npy file", "Give --save-tokens another name.");
    }
  }
  file_.write(npy_header(0));
}

void NpyWriter::add(std::span<const std::int32_t> ids) {
  file_.write(std::as_bytes(ids));
  count_ += std::ssize(ids);
}

void NpyWriter::commit() {
  const std::string header = npy_header(count_);
  file_.write_at(0, std::as_bytes(std::span(header)));
  file_.commit();
}

}  // namespace headroom
