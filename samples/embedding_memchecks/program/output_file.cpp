#include "headroom/embedding_memchecks/program/output_file.hpp"

#include <fmt/core.h>

#include <system_error>

#include "headroom/core/error.hpp"

namespace headroom::embedding {
namespace {

constexpr std::int64_t piece_floats = 1 << 18;

bool is_earlier_output(const std::string& path) {
  try {
    const SafetensorsReader file(path);
    const StoredTensors& tensors = file.tensors();
    return tensors.contains("output") && tensors.size() == 1 + tensors.count("weight");
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

OutputFile::OutputFile(const std::string& path, const Layout& layout, std::int64_t bags,
                       bool has_weight) {
  if (path.empty()) return;
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored) &&
      !std::filesystem::is_empty(path, ignored) && !is_earlier_output(path)) {
    throw InputError(fmt::format(
        "--out would overwrite {}, which is no earlier output of this sample. Name another file.",
        path));
  }
  std::vector<Parameter> tensors = {{"output", {bags, layout.dim}}};
  if (has_weight) tensors.push_back({"weight", {layout.rows(), layout.dim}});
  writer_.emplace(path, tensors, Metadata());
}

void OutputFile::write(const std::vector<float>& output, const DiskStore& store) {
  if (!writer_) return;
  writer_->write("output", 0, output);
  if (writer_->tensors().contains("weight")) {
    // The replay loaded every row, so they come one after another.
    std::vector<float> piece;
    std::int64_t written = 0;
    store.for_each([&](std::int64_t key, std::span<const float> record) {
      piece.insert(piece.end(), record.begin(), record.end() - 1);
      if (std::ssize(piece) < piece_floats && key + 1 < store.layout().rows()) return;
      writer_->write("weight", written, piece);
      written += std::ssize(piece);
      piece.clear();
    });
  }
  writer_->finish({}).commit();
}

}  // namespace headroom::embedding
