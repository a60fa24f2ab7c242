#include "headroom/core/io/save_folder.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "headroom/core/error.hpp"
#include "headroom/core/io/digest.hpp"

namespace headroom {
namespace {

namespace fs = std::filesystem;

bool is_file_itself(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(fs::symlink_status(path, ignored));
}

// Whether a file has the metadata of a save, be that whole or not.
bool claims_to_be_saved(const fs::path& path) {
  try {
    return is_file_itself(path) && SafetensorsReader(path).metadata().contains("headroom.state");
  } catch (const InputError&) {
    return false;
  }
}

[[noreturn]] void refuse_foreign(const fs::path& file) {
  const std::string message = fmt::format(
      "Saving would replace {}, which Headroom did not write, or which has been changed or damaged "
      "since. Move it away, or choose another --out.",
      file.string());
  if (claims_to_be_saved(file)) throw ChangedWeights(message);
  throw InputError(message);
}

// Changes when a file is written or replaced. It is empty if there is none.
std::string stamp_of(const fs::path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return {};
  return fmt::format("{} {} {} {}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

// It is empty for what cannot be read as a file.
std::string digest_of_file(const fs::path& path) {
  try {
    const InputFile file(path);
    Digest digest;
    file.read(0, file.size(), digest);
    return digest.hex();
  } catch (const InputError&) {
    return {};
  }
}

// The header of weights that are as Headroom saved them. Another tool may have kept the metadata
// while it changed the values, so they are read too.
std::optional<SaveHeader> header_if_unchanged(const fs::path& path) {
  if (!is_file_itself(path)) return std::nullopt;
  try {
    const SafetensorsReader file(path);
    std::optional<SaveHeader> header = save_header_of(file);
    if (!header) return std::nullopt;
    Digest digest;
    for (const auto& [name, tensor] : file.tensors()) file.read_bytes(name, digest);
    return digest.hex() == header->digests.front() ? header : std::nullopt;
  } catch (const NewerSave&) {
    throw;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// The part of a record that is still true of the folder.
SideFileRecord still_there(const fs::path& folder, SideFileRecord record) {
  std::erase_if(record, [&](const auto& entry) {
    const fs::path file = folder / entry.first;
    return !is_file_itself(file) || digest_of_file(file) != entry.second;
  });
  return record;
}

bool has_name(const SideFileRecord& record, const std::string& name) {
  return std::ranges::any_of(record, [&](const auto& entry) { return entry.first == name; });
}

}  // namespace

SaveFolder::SaveFolder(fs::path path, SideFiles side_files, SaveNames names)
    : folder_("--out", std::move(path)), side_files_(std::move(side_files)), names_(names) {
  check_names();
  try {
    const AtomicFile never_committed(folder_ / names_.weights);
  } catch (const Error& error) {
    throw InputError(
        fmt::format("--out {} cannot be used. {}", folder_.path().string(), error.what()));
  }
}

void SaveFolder::check_names() {
  const bool is_model = names_.weights == model_names.weights;
  const SaveNames other = is_model ? adapter_names : model_names;
  if (is_present(folder_ / other.weights) || is_present(folder_ / other.config)) {
    folder_.refuse(is_model ? "holds an adapter, and this run saves a whole model"
                            : "holds a whole model, and this run saves an adapter");
  }
  const fs::path weights = folder_ / names_.weights;
  weights_stamp_ = stamp_of(weights);
  if (is_present(weights)) {
    const std::optional<SaveHeader> header = header_if_unchanged(weights);
    if (!header) refuse_foreign(weights);
    written_ = header->side_files;
  }
  // A first save that was killed may have left side files and no weights. Its state names them.
  for (auto& [file, header] : state_files_in(path())) written_.merge(header.side_files);

  const SideFileRecord ours = still_there(path(), written_);
  for (const auto& [name, content] : side_files_) {
    const fs::path file = folder_ / name;
    if (is_present(file) && !has_name(ours, name) && digest_of_file(file) != digest_of(content)) {
      refuse_foreign(file);
    }
  }
}

void SaveFolder::save(ParameterStore& store, const SaveInfo& info) {
  if (handles_files(store)) {
    save(state_of(store), info);
  } else {
    write_save(path(), store, info);
  }
}

void SaveFolder::save(const StateSource& source, const SaveInfo& info) {
  // Training takes long, and people go on using the folder meanwhile.
  folder_.restore();
  const fs::path weights = folder_ / names_.weights;
  if (is_present(weights) && stamp_of(weights) != weights_stamp_ && !header_if_unchanged(weights)) {
    refuse_foreign(weights);
  }

  const SideFileChanges changes = side_file_changes();
  for (const auto& [name, content] : changes.to_write) written_.emplace(name, digest_of(content));
  write_save(path(), source, info, changes);
  weights_stamp_ = stamp_of(weights);
}

SideFileChanges SaveFolder::side_file_changes() const {
  SideFileChanges changes = {.earlier = still_there(path(), written_), .names = names_};
  const SideFileRecord& ours = changes.earlier;
  for (const auto& [name, content] : side_files_) {
    const bool is_the_users = is_present(folder_ / name) && !has_name(ours, name);
    if (!is_the_users && !ours.contains({name, digest_of(content)})) {
      changes.to_write[name] = content;
    }
  }
  // Another model's tokenizer would be taken for this one's.
  for (const auto& [name, digest] : ours) {
    if (!side_files_.contains(name)) changes.to_remove.push_back(name);
  }
  // The config's absence guards every change, so it is written again even if it is the same.
  const bool differs = !changes.to_write.empty() || !changes.to_remove.empty();
  if (differs && has_name(ours, names_.config) && side_files_.contains(names_.config)) {
    changes.to_write[names_.config] = side_files_.at(names_.config);
  }
  return changes;
}

bool SaveFolder::is_complete() const {
  const SideFileChanges changes = side_file_changes();
  return is_present(folder_ / names_.weights) && changes.to_write.empty() &&
         changes.to_remove.empty();
}

void SaveFolder::require_room(std::int64_t parameters, bool repeatedly) const {
  const std::int64_t weights_bytes = 4 * parameters;
  std::int64_t needed = 3 * weights_bytes;
  std::error_code error;
  const auto old_weights_bytes = std::max<std::int64_t>(
      static_cast<std::int64_t>(fs::file_size(folder_ / names_.weights, error)), 0);
  if (repeatedly) needed += 3 * std::max<std::int64_t>(weights_bytes - old_weights_bytes, 0);
  needed += mebibyte;  // For the two headers.
  for (const auto& [name, content] : side_files_) needed += std::ssize(content);

  folder_.require_room(needed, "its saves", [&] {
    AtomicFile weights(folder_ / names_.weights);
    AtomicFile state(folder_ / state_file_name.make());
    weights.reserve(weights_bytes);
    state.reserve(2 * weights_bytes);
  });
}

}  // namespace headroom
