#include "headroom/core/io/save_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "headroom/core/error.hpp"
#include "headroom/core/io/digest.hpp"

namespace headroom {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t chunk_bytes = 256 * kibibyte;

[[noreturn]] void refuse_folder(const fs::path& folder, std::string_view problem) {
  throw InputError(fmt::format("--out {} {}. Choose another folder.", folder.string(), problem));
}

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

// Adds `bytes` bytes to a digest, as `read(offset, chunk)` gives them.
void add_in_chunks(Digest& digest, std::int64_t bytes, const auto& read) {
  std::vector<std::byte> buffer(std::min(bytes, chunk_bytes));
  for (std::int64_t offset = 0; offset < bytes; offset += chunk_bytes) {
    const std::span chunk(buffer.data(), std::min(chunk_bytes, bytes - offset));
    read(offset, chunk);
    digest.add(chunk);
  }
}

// It is empty for what cannot be read as a file.
std::string digest_of_file(const fs::path& path) {
  try {
    const InputFile file(path);
    Digest digest;
    add_in_chunks(digest, file.size(), [&](std::int64_t offset, std::span<std::byte> chunk) {
      file.read(offset, chunk);
    });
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
    for (const auto& entry : file.tensors()) {
      add_in_chunks(digest, entry.second.bytes,
                    [&](std::int64_t offset, std::span<std::byte> chunk) {
                      file.read_bytes(entry.first, offset, chunk);
                    });
    }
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

SaveFolder::SaveFolder(fs::path path, SideFiles side_files)
    : path_(std::move(path)), side_files_(std::move(side_files)) {
  claim();
  check_names();
  try {
    const AtomicFile never_committed(path_ / weights_file_name);
  } catch (const Error& error) {
    throw InputError(fmt::format("--out {} cannot be used. {}", path_.string(), error.what()));
  }
}

SaveFolder::~SaveFolder() {
  if (created_) rmdir(path_.c_str());
}

void SaveFolder::claim() {
  if (path_.empty()) throw InputError("--out is empty. Give the path of a folder.");
  std::error_code error;
  if (fs::exists(path_, error) && !fs::is_directory(path_, error))
    refuse_folder(path_, "is a file");
  created_ = fs::create_directories(path_, error);
  if (error) refuse_folder(path_, fmt::format("cannot be created ({})", error.message()));

  lock_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock_.is_open()) {
    refuse_folder(path_, fmt::format("cannot be opened ({})", describe_failure(errno)));
  }
  // Some network file systems have no locks. There the run goes on without one.
  if (lock_.lock() == EWOULDBLOCK) refuse_folder(path_, "is in use by another run");
}

void SaveFolder::check_names() {
  const fs::path weights = path_ / weights_file_name;
  weights_stamp_ = stamp_of(weights);
  if (is_present(weights)) {
    const std::optional<SaveHeader> header = header_if_unchanged(weights);
    if (!header) refuse_foreign(weights);
    written_ = header->side_files;
  }
  // A first save that was killed may have left side files and no weights. Its state names them.
  for (auto& [file, header] : state_files_in(path_)) written_.merge(header.side_files);

  const SideFileRecord ours = still_there(path_, written_);
  for (const auto& [name, content] : side_files_) {
    const fs::path file = path_ / name;
    if (is_present(file) && !has_name(ours, name) && digest_of_file(file) != digest_of(content)) {
      refuse_foreign(file);
    }
  }
}

void SaveFolder::save(ParameterStore& store, const SaveInfo& info) {
  if (handles_files(store)) {
    save(state_of(store), info);
  } else {
    write_save(path_, store, info);
  }
}

void SaveFolder::save(const StateSource& source, const SaveInfo& info) {
  // Training takes long, and people go on using the folder meanwhile.
  if (!is_present(path_)) claim();
  const fs::path weights = path_ / weights_file_name;
  if (is_present(weights) && stamp_of(weights) != weights_stamp_ && !header_if_unchanged(weights)) {
    refuse_foreign(weights);
  }

  const SideFileRecord ours = still_there(path_, written_);
  SideFiles to_write;
  for (const auto& [name, content] : side_files_) {
    const std::pair entry(name, digest_of(content));
    if (ours.contains(entry) || (is_present(path_ / name) && !has_name(ours, name))) continue;
    to_write[name] = content;
    written_.insert(entry);
  }
  write_save(path_, source, info, to_write, ours);
  weights_stamp_ = stamp_of(weights);

  // Another model's tokenizer would be taken for this one's.
  for (const auto& [name, digest] : still_there(path_, ours)) {
    if (!side_files_.contains(name)) unlink((path_ / name).c_str());
  }
}

}  // namespace headroom
