#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "headroom/core/io/file.hpp"
#include "headroom/core/parameter_store.hpp"

namespace headroom {

/// The strings that a safetensors file holds beside its tensors.
using Metadata = std::map<std::string, std::string>;

/// Where one tensor lies in a safetensors file.
struct StoredTensor {
  std::string dtype;        ///< As the format names it, such as `F32`, `BF16` or `I64`.
  Shape shape;              ///< Its extents.
  std::int64_t offset = 0;  ///< Its first byte, counted from the end of the header.
  std::int64_t bytes = 0;   ///< Its size.

  /// Whether it is F32, F16 or BF16, which can be read as floats.
  bool is_float() const { return dtype == "F32" || dtype == "F16" || dtype == "BF16"; }
};

/// A file's tensors, by name.
using StoredTensors = std::map<std::string, StoredTensor>;

/// Reads any part of a safetensors file into the caller's memory. It holds the header alone, and
/// maps nothing, so resident memory does not grow with the file. The data need not be aligned.
class SafetensorsReader {
 public:
  /// Opens the file, and checks all of its header. Throws InputError.
  explicit SafetensorsReader(std::filesystem::path path);

  /// The path that it was opened with.
  const std::filesystem::path& path() const { return file_.path(); }
  /// The file's tensors.
  const StoredTensors& tensors() const { return tensors_; }
  /// The file's metadata, which may be empty.
  const Metadata& metadata() const { return metadata_; }

  /// Fills `bytes` with a tensor's own bytes, from `first_byte` on.
  /// Throws `std::out_of_range` if the file has no such stretch, or what InputFile throws.
  void read_bytes(const std::string& name, std::int64_t first_byte,
                  std::span<std::byte> bytes) const;
  /// The same for all of its bytes, into a digest.
  void read_bytes(const std::string& name, Digest& digest) const;
  /// Fills `values` with a tensor's elements, from `first_element` on.
  /// It also throws InputError, unless the tensor is F32, F16 or BF16.
  void read_floats(const std::string& name, std::int64_t first_element,
                   std::span<float> values) const;
  /// The same for whole numbers. It also throws InputError, unless the tensor is I32 or I64.
  void read_integers(const std::string& name, std::int64_t first_element,
                     std::span<std::int64_t> values) const;

 private:
  InputFile file_;
  std::int64_t data_start_ = 0;
  StoredTensors tensors_;
  Metadata metadata_;
};

/// Writes tensors piece by piece, in any order, as a file that appears whole or not at all.
/// It holds no data, and the file is removed if it is never committed.
class SafetensorsWriter {
 public:
  /// Lays the tensors out in name order, behind room for `metadata`. They are float32, unless
  /// `dtypes` makes them bfloat16 or float16. Throws what AtomicFile throws.
  SafetensorsWriter(std::filesystem::path path, const std::vector<Parameter>& tensors,
                    const Metadata& metadata, const std::map<std::string, DType>& dtypes = {});

  /// The file's tensors.
  const StoredTensors& tensors() const { return tensors_; }

  /// Writes a tensor's elements from `first_element` on, each once.
  /// Throws `std::out_of_range` if the file has no such stretch, or Error.
  void write(const std::string& name, std::int64_t first_element, std::span<const float> values);
  /// The same for a tensor of any dtype, in its own bytes.
  void write_bytes(const std::string& name, std::int64_t first_byte,
                   std::span<const std::byte> bytes);
  /// Writes the header, and returns the file to commit. The header comes last so that `metadata`
  /// can hold checksums of the data. Throws `std::logic_error` if it is longer than the room that
  /// was left, or if data is missing.
  AtomicFile& finish(const Metadata& metadata);

 private:
  AtomicFile file_;
  StoredTensors tensors_;
  std::int64_t header_bytes_ = 0;
  std::int64_t missing_bytes_ = 0;
};

/// Throws InputError, saying how to get the real file, if this one is a Git LFS pointer.
void refuse_lfs_pointer(const InputFile& file);

}  // namespace headroom
