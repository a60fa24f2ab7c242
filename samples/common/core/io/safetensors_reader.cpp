// A safetensors file is a little-endian 64-bit length, a JSON header of that length, and the data.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "headroom/core/error.hpp"
#include "headroom/core/io/json.hpp"
#include "headroom/core/io/safetensors.hpp"

namespace headroom {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "the data is read as it is stored");

constexpr std::int64_t length_bytes = 8;
constexpr std::int64_t most_header_bytes = 100'000'000;
// No count may pass this, so neither a size in bits nor a sum of two can overflow.
constexpr std::int64_t largest_count = std::int64_t{1} << 48;

[[noreturn]] void refuse(const InputFile& file, std::string_view problem) {
  throw InputError(fmt::format("{} is not a valid safetensors file: {}. Fetch or save it again.",
                               file.path().string(), problem));
}

[[noreturn]] void refuse_cut_off(const InputFile& file, std::int64_t needed_bytes) {
  throw InputError(
      fmt::format("{} is cut off: it holds {} bytes and needs {}. Fetch or copy it again.",
                  file.path().string(), format_count(file.size()), format_count(needed_bytes)));
}

std::string read_header(const InputFile& file) {
  if (file.size() < length_bytes) refuse_cut_off(file, length_bytes);
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > most_header_bytes) {
    refuse_lfs_pointer(file);
    const std::string start = file.read(0, length_bytes);
    if (start.starts_with("PK\3\4")) refuse(file, "it is a zip archive, as torch.save writes");
    if (start.starts_with("<!") || start.starts_with("<html")) refuse(file, "it is a web page");
    refuse(file, fmt::format("its header claims {} bytes, and the limit is {}", length,
                             format_count(most_header_bytes)));
  }
  const auto header_bytes = static_cast<std::int64_t>(length);
  if (header_bytes > file.size() - length_bytes) refuse_cut_off(file, length_bytes + header_bytes);
  return file.read(length_bytes, header_bytes);
}

// The bits of an element, or 0 for a type that the format does not have.
std::int64_t bits_of(std::string_view dtype) {
  static const std::map<std::string_view, std::int64_t> bits = {
      {"F4", 4},   {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},  {"U8", 8},   {"I8", 8},
      {"U16", 16}, {"I16", 16},    {"F16", 16},    {"BF16", 16}, {"U32", 32}, {"I32", 32},
      {"F32", 32}, {"U64", 64},    {"I64", 64},    {"F64", 64},  {"C64", 64}};
  if (dtype.starts_with("F8_")) return 8;
  return bits.contains(dtype) ? bits.at(dtype) : 0;
}

bool has_counts(const json& entry, const char* key) {
  const auto is_count = [](const json& value) {
    return value.is_number_unsigned() && value.get<std::uint64_t>() <= largest_count;
  };
  return entry.contains(key) && entry[key].is_array() &&
         std::all_of(entry[key].begin(), entry[key].end(), is_count);
}

StoredTensor tensor_of(const InputFile& file, const std::string& name, const json& entry) {
  const auto require = [&](bool holds, std::string_view problem) {
    if (!holds)
      refuse(file, fmt::format("tensor {} {}: {}", shown_name(name), problem, shown(entry)));
  };
  require(entry.contains("dtype") && entry["dtype"].is_string(), "has no dtype");
  require(has_counts(entry, "shape"), "has no valid shape");
  require(has_counts(entry, "data_offsets") && entry["data_offsets"].size() == 2,
          "has no valid data_offsets");
  const auto [begin, end] = entry["data_offsets"].get<std::array<std::int64_t, 2>>();
  StoredTensor tensor{entry["dtype"].get<std::string>(), entry["shape"].get<Shape>(), begin,
                      end - begin};

  const std::int64_t bits = bits_of(tensor.dtype);
  require(bits > 0, "has an unknown dtype");
  std::int64_t elements = 1;
  for (const std::int64_t extent : tensor.shape) {
    require(extent == 0 || elements <= largest_count / extent, "has too many elements");
    elements *= extent;
  }
  require(elements * bits == tensor.bytes * 8, "has a shape that does not fit its data_offsets");
  return tensor;
}

Metadata metadata_of(const InputFile& file, const json& entry) {
  if (entry.is_null()) return {};
  const auto is_string = [](const json& value) { return value.is_string(); };
  if (!entry.is_object() || !std::all_of(entry.begin(), entry.end(), is_string)) {
    refuse(file, "its __metadata__ is not a map of strings");
  }
  return entry.get<Metadata>();
}

// Every byte of the data belongs to exactly one tensor.
void check_layout(const InputFile& file, const StoredTensors& tensors, std::int64_t data_start) {
  std::multimap<std::pair<std::int64_t, std::int64_t>, std::string_view> by_place;
  for (const auto& [name, tensor] : tensors) by_place.insert({{tensor.offset, tensor.bytes}, name});

  std::int64_t end = 0;
  for (const auto& [place, name] : by_place) {
    const auto [offset, bytes] = place;
    if (offset < end) refuse(file, fmt::format("tensor {} overlaps another", shown_name(name)));
    if (offset > end)
      refuse(file, fmt::format("there is a hole before tensor {}", shown_name(name)));
    end += bytes;
  }
  const std::int64_t extra_bytes = file.size() - data_start - end;
  if (extra_bytes < 0) refuse_cut_off(file, data_start + end);
  if (extra_bytes > 0)
    refuse(file, fmt::format("it has {} trailing bytes", format_count(extra_bytes)));
}

// Reads elements that are stored in a narrower type than that of `values`.
template <class Narrow, class Wide>
void read_widened(const SafetensorsReader& file, const std::string& name,
                  std::int64_t first_element, std::span<Wide> values) {
  constexpr std::int64_t narrow_bytes = sizeof(Narrow);
  std::array<Narrow, 32 * kibibyte / narrow_bytes> buffer;
  for (std::int64_t done = 0; done < std::ssize(values); done += std::ssize(buffer)) {
    const std::span<Narrow> narrow(buffer.data(), std::min(buffer.size(), values.size() - done));
    file.read_bytes(name, (first_element + done) * narrow_bytes, std::as_writable_bytes(narrow));
    std::copy(narrow.begin(), narrow.end(), &values[done]);
  }
}

}  // namespace

void refuse_lfs_pointer(const InputFile& file) {
  constexpr std::string_view start = "version https://git-lfs";
  if (file.size() < std::ssize(start) || file.read(0, std::ssize(start)) != start) return;
  throw InputError(
      fmt::format("{} is a Git LFS pointer, not the file itself. Install Git LFS, and run `git lfs "
                  "pull` in its folder.",
                  file.path().string()));
}

SafetensorsReader::SafetensorsReader(std::filesystem::path path) : file_(std::move(path)) {
  const std::string text = read_header(file_);
  data_start_ = length_bytes + std::ssize(text);
  const json header =
      parse_json_object(text, "The header of " + file_.path().string(), RepeatedKeys::refused);
  for (const auto& [name, entry] : header.get_ref<const json::object_t&>()) {
    if (name == "__metadata__") {
      metadata_ = metadata_of(file_, entry);
    } else {
      tensors_[name] = tensor_of(file_, name, entry);
    }
  }
  check_layout(file_, tensors_, data_start_);
}

void SafetensorsReader::read_bytes(const std::string& name, std::int64_t first_byte,
                                   std::span<std::byte> bytes) const {
  const StoredTensor& tensor = tensors_.at(name);
  if (first_byte < 0 || std::ssize(bytes) > tensor.bytes - first_byte) {
    throw std::out_of_range("a read outside tensor " + name);
  }
  file_.read(data_start_ + tensor.offset + first_byte, bytes);
}

void SafetensorsReader::read_bytes(const std::string& name, Digest& digest) const {
  const StoredTensor& tensor = tensors_.at(name);
  file_.read(data_start_ + tensor.offset, tensor.bytes, digest);
}

void SafetensorsReader::read_floats(const std::string& name, std::int64_t first_element,
                                    std::span<float> values) const {
  const std::string& dtype = tensors_.at(name).dtype;
  if (dtype == "F32") {
    read_bytes(name, first_element * 4, std::as_writable_bytes(values));
  } else if (dtype == "F16") {
    read_widened<Float16>(*this, name, first_element, values);
  } else if (dtype == "BF16") {
    read_widened<BFloat16>(*this, name, first_element, values);
  } else {
    throw InputError(fmt::format("Tensor {} in {} is {}. Save it as F32, F16 or BF16.",
                                 shown_name(name), path().string(), shown_name(dtype)));
  }
}

void SafetensorsReader::read_integers(const std::string& name, std::int64_t first_element,
                                      std::span<std::int64_t> values) const {
  const std::string& dtype = tensors_.at(name).dtype;
  if (dtype == "I64") {
    read_bytes(name, first_element * 8, std::as_writable_bytes(values));
  } else if (dtype == "I32") {
    read_widened<std::int32_t>(*this, name, first_element, values);
  } else {
    throw InputError(fmt::format("Tensor {} in {} is {}. Save it as I32 or I64.", shown_name(name),
                                 path().string(), shown_name(dtype)));
  }
}

}  // namespace headroom
