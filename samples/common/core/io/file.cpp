#include "headroom/core/io/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "headroom/core/error.hpp"
#include "headroom/core/size.hpp"

namespace headroom {
namespace {

namespace fs = std::filesystem;

constexpr UniqueName temporary_name{".headroom-", ".tmp"};

std::string why_unreadable(const fs::path& path, int code) {
  std::error_code ignored;
  if ((code == ENOENT || code == ELOOP) && fs::is_symlink(path, ignored)) {
    return fmt::format("it is a link to {}, which leads nowhere. Fetch or copy the file again.",
                       fs::read_symlink(path, ignored).string());
  }
  if (code == ENOENT || code == ENOTDIR) return "there is no such file. Check the path.";
  if (code == EACCES) return "permission is denied. Make it readable for this user.";
  return describe_failure(code) + ". Check the path.";
}

[[noreturn]] void fail_cut_off(const fs::path& path) {
  throw InputError(fmt::format("{} is cut off. Fetch or copy the file again.", path.string()));
}

std::string why_unwritable(int code) {
  if (code == ENOSPC || code == EDQUOT) {
    return "the disk or your quota is full. Free some space, or choose another place.";
  }
  if (code == EFBIG) {
    return "it would pass the limit on a file's size. Raise `ulimit -f`, or choose another disk.";
  }
  if (code == ENOENT || code == ENOTDIR) return "its folder does not exist. Create it first.";
  if (code == EACCES || code == EPERM || code == EROFS) {
    return "permission is denied. Choose a folder that this user can write to.";
  }
  return describe_failure(code) + ". Check the disk, or choose another place.";
}

[[noreturn]] void fail_to_write(const fs::path& path, int code) {
  throw Error(fmt::format("Cannot write {}: {}", path.string(), why_unwritable(code)));
}

fs::path folder_of(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

// A live writer holds a lock on its temporary file, and the kernel drops that when it dies.
void remove_leftovers(const fs::path& folder) {
  for (const fs::path& path : temporary_name.find_in(folder)) {
    const Descriptor file(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (file.is_open() && flock(file.number(), LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
  }
}

// A new name is in the folder, which has a sync of its own where the file system offers one.
void sync_folder(const fs::path& path) {
  const Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.is_open() && fsync(folder.number()) != 0 && errno != EINVAL)
    fail_to_write(path, errno);
}

}  // namespace

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  const auto refuse = [&](std::string_view why) {
    throw InputError(fmt::format("Cannot read {}: {}", path_.string(), why));
  };
  // Without O_NONBLOCK, opening a pipe waits for a writer.
  file_ = Descriptor(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (!file_.is_open() || fstat(file_.number(), &status) != 0) refuse(why_unreadable(path_, errno));
  if (S_ISDIR(status.st_mode)) refuse("it is a folder. Give the path of a file.");
  if (!S_ISREG(status.st_mode)) refuse("it is a pipe or a device. Save its content as a file.");
  size_ = status.st_size;
}

void InputFile::read(std::int64_t offset, std::span<std::byte> bytes) const {
  const int code = file_.read_at(offset, bytes);
  if (code == 0) return;
  if (code == Descriptor::cut_off) fail_cut_off(path_);
  throw Error(
      fmt::format("Cannot read {}: {}. Check the disk.", path_.string(), describe_failure(code)));
}

std::string InputFile::read(std::int64_t offset, std::int64_t count) const {
  if (offset < 0 || count < 0 || count > size_ - offset) fail_cut_off(path_);
  std::string text(count, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void InputFile::read(std::int64_t offset, std::int64_t count, Digest& digest) const {
  constexpr std::int64_t chunk_bytes = 256 * kibibyte;
  std::vector<std::byte> chunk;
  for (std::int64_t done = 0; done < count; done += chunk_bytes) {
    chunk.resize(std::min(chunk_bytes, count - done));
    read(offset + done, chunk);
    digest.add(chunk);
  }
}

std::string read_file(const fs::path& path, std::int64_t limit_bytes) {
  const InputFile file(path);
  if (file.size() > limit_bytes) {
    throw InputError(fmt::format(
        "{} is too large: it holds {}, and the limit is {}. Check that it is the right file.",
        path.string(), format_size(file.size()), format_size(limit_bytes)));
  }
  return file.read(0, file.size());
}

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." &&
         std::ranges::none_of(name,
                              [](unsigned char letter) { return letter == '/' || letter < ' '; });
}

AtomicFile::AtomicFile(fs::path target) : target_(std::move(target)) {
  struct stat status{};
  if (lstat(target_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw InputError(fmt::format(
        "Cannot write {}: it is a folder, a link or a device. Give the path of a regular file.",
        target_.string()));
  }
  remove_leftovers(folder_of(target_));
  // Until it is locked, another process may take the new file for a leftover, and remove it.
  do {
    temporary_ = folder_of(target_) / temporary_name.make();
    file_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file_.is_open()) fail_to_write(target_, errno);
    flock(file_.number(), LOCK_EX);
  } while (!is_present(temporary_));
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::reserve(std::int64_t size_bytes) {
  if (passes_size_limit(size_bytes)) fail_to_write(target_, EFBIG);
  const bool reserved = fallocate(file_.number(), FALLOC_FL_KEEP_SIZE, 0, size_bytes) == 0;
  if (!reserved && (errno == ENOSPC || errno == EDQUOT)) fail_to_write(target_, errno);
}

void AtomicFile::write_at(std::int64_t offset, std::span<const std::byte> bytes) {
  if (const int code = file_.write_at(offset, bytes); code != 0) fail_to_write(target_, code);
  size_ = std::max(size_, offset + std::ssize(bytes));
  // The disk starts on this while the caller prepares more, so the final sync has little left.
  if (std::ssize(bytes) >= mebibyte) {
    sync_file_range(file_.number(), offset, std::ssize(bytes), SYNC_FILE_RANGE_WRITE);
  }
}

void AtomicFile::commit_together(const std::vector<AtomicFile*>& files) {
  // These are held open, or each rename would wait for the old file's space to be freed.
  std::vector<Descriptor> replaced;
  for (const AtomicFile* file : files) {
    if (fsync(file->file_.number()) != 0) fail_to_write(file->target_, errno);
    replaced.emplace_back(open(file->target_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }
  for (AtomicFile* file : files) {
    if (rename(file->temporary_.c_str(), file->target_.c_str()) != 0) {
      fail_to_write(file->target_, errno);
    }
    file->temporary_.clear();
  }
  if (!files.empty()) sync_folder(folder_of(files.front()->target_));
}

void write_file(const fs::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

std::string UniqueName::make() const {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{}", prefix, random(), random(), suffix);
}

bool UniqueName::matches(std::string_view name) const {
  constexpr std::size_t digits = 16;
  return name.size() == prefix.size() + digits + suffix.size() && name.starts_with(prefix) &&
         name.ends_with(suffix) &&
         name.substr(prefix.size(), digits).find_first_not_of("0123456789abcdef") == name.npos;
}

std::vector<fs::path> UniqueName::find_in(const fs::path& folder) const {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (matches(at->path().filename().string())) found.push_back(at->path());
  }
  return found;
}

}  // namespace headroom
