#include "headroom/models/hub/merged_folder.hpp"

#include <fmt/core.h>

#include <system_error>
#include <utility>

#include "headroom/core/io/digest.hpp"
#include "headroom/models/hub/merged_weights.hpp"

namespace headroom {
namespace {

namespace fs = std::filesystem;

constexpr const char* job_key = "headroom.merge.job";
constexpr const char* weights_key = "headroom.merge.weights";
constexpr std::string_view file_prefix = "headroom.merge.file.";

// It is empty unless the file is a merge whose values are as they were written.
Metadata record_of_merge(const fs::path& path) {
  try {
    const SafetensorsReader file(path);
    const Metadata& record = file.metadata();
    if (!record.contains(weights_key)) return {};
    return record.at(weights_key) == merged_weights_digest(file) ? record : Metadata();
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

std::int64_t stored_bytes(const Architecture& architecture,
                          const std::map<std::string, DType>& dtypes) {
  std::int64_t bytes = 0;
  for (const auto& [name, shape] : architecture.parameters()) {
    bytes += element_count(shape) * bytes_per_element(dtypes.at(name));
  }
  return bytes;
}

MergedFolder::MergedFolder(Merge merge)
    : merge_(std::move(merge)),
      source_files_(weight_files(merge_.source)),
      dtypes_(stored_dtypes(merge_.source)),
      side_files_(side_files_of(merge_.source, merge_.learned,
                                dtypes_.at(merge_.adapter.matrices.front().linear.name + ".weight"),
                                merge_.adapter.folder)),
      folder_("--merge", merge_.path) {
  std::error_code ignored;
  if (fs::equivalent(merge_.path, merge_.source.folder, ignored)) {
    folder_.refuse("is the folder of --model, and would replace the original model");
  }
  for (const fs::path& file : weight_files(merge_.source)) {
    if (!fs::equivalent(folder_ / weights_file_name, file, ignored)) continue;
    folder_.refuse(fmt::format("holds the weights that {} links to", file.string()));
  }
  replaced_files();
}

// The side files of an earlier merge. It refuses a folder in which anything else would be lost, or
// would be taken for a part of this model.
std::vector<std::string> MergedFolder::replaced_files() const {
  const fs::path weights = folder_ / weights_file_name;
  Metadata earlier = record_of_merge(weights);
  std::vector<std::string> replaced;
  for (const fs::path& file : model_files_in(merge_.path)) {
    if (!is_present(file) || (file == weights && !earlier.empty())) continue;
    const std::string name = file.filename();
    std::error_code ignored;
    const bool is_small = fs::is_regular_file(fs::symlink_status(file, ignored)) &&
                          fs::file_size(file, ignored) <= 64 * mebibyte;
    const std::string digest = is_small ? digest_of(read_file(file, 64 * mebibyte)) : "none";
    const auto written = earlier.find(std::string(file_prefix) + name);
    if (written != earlier.end() && written->second == digest) {
      replaced.push_back(name);
    } else if (!side_files_.contains(name) || digest_of(side_files_.at(name)) != digest) {
      folder_.refuse(
          fmt::format("holds {}, which no merge wrote, or which has changed since", name));
    }
  }
  if (!earlier.empty() && !merge_.overwrites &&
      !(merge_.resumes && earlier[job_key] == merge_.job)) {
    throw InputError(
        fmt::format("--merge {} holds an earlier run's merged model. Choose another "
                    "folder, or give --overwrite to replace it.",
                    merge_.path.string()));
  }
  return replaced;
}

std::shared_ptr<void> MergedFolder::reserve_room() const {
  std::int64_t bytes = stored_bytes(*merge_.source.architecture, dtypes_) + mebibyte;
  for (const auto& [name, content] : side_files_) bytes += std::ssize(content);
  std::shared_ptr<AtomicFile> room;
  folder_.require_room(bytes, "the merged model", [&] {
    room = std::make_shared<AtomicFile>(folder_ / weights_file_name);
    room->reserve(bytes);
  });
  return room;
}

void MergedFolder::write(const std::function<void(const HostVisitor&)>& for_each_piece) {
  source_files_.require_unchanged();
  folder_.restore();
  const std::vector<std::string> replaced = replaced_files();  // Training has taken long.
  Metadata record = {{job_key, merge_.job}, {weights_key, digest_of("")}};
  std::map<std::string, AtomicFile> beside;
  for (const auto& [name, content] : side_files_) {
    beside.try_emplace(name, folder_ / name).first->second.write(content);
    record[std::string(file_prefix) + name] = digest_of(content);
  }

  const BaseWeights base = {
      merge_.source.architecture->parameters(), dtypes_,
      merge_.open_weights ? merge_.open_weights() : weight_reader(merge_.source, merge_.seed)};
  SafetensorsWriter file(folder_ / weights_file_name, base.parameters, record, dtypes_);
  record[weights_key] = write_merged_weights(file, base, merge_.adapter, for_each_piece);
  source_files_.require_unchanged();

  // The config goes first and comes back last, so that a mix of two models never loads.
  std::vector<AtomicFile*> files = {&file.finish(record)};
  for (auto& [name, side] : beside) {
    files.insert(name == config_file_name ? files.end() : files.begin() + 1, &side);
  }
  for (const std::string& name : replaced) fs::remove(folder_ / name);
  AtomicFile::commit_together(files);
}

}  // namespace headroom
