#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "headroom/core/io/safetensors.hpp"
#include "headroom/embedding_memchecks/disk_store.hpp"

namespace headroom::embedding {

/// The file of `--out`. It is laid out at once, so that a bad path shows before any training.
class OutputFile {
 public:
  /// With an empty path it writes nothing. Throws InputError if it would replace anything but an
  /// earlier output, or Error.
  OutputFile(const std::string& path, const Layout& layout, std::int64_t bags, bool has_weight);

  /// Writes the output and, if there is to be one, the store's whole table. Throws Error.
  void write(const std::vector<float>& output, const DiskStore& store);

 private:
  std::optional<SafetensorsWriter> writer_;
};

}  // namespace headroom::embedding
