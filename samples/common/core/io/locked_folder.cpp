#include "headroom/core/io/locked_folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "headroom/core/error.hpp"
#include "headroom/core/io/file.hpp"
#include "headroom/core/size.hpp"

namespace headroom {

namespace fs = std::filesystem;

LockedFolder::LockedFolder(std::string flag, fs::path path)
    : flag_(std::move(flag)), path_(std::move(path)) {
  if (path_.empty()) throw InputError(flag_ + " is empty. Give the path of a folder.");
  claim();
}

LockedFolder::~LockedFolder() {
  if (created_) rmdir(path_.c_str());
}

void LockedFolder::claim() {
  std::error_code error;
  if (fs::exists(path_, error) && !fs::is_directory(path_, error)) refuse("is a file");
  created_ = fs::create_directories(path_, error);
  if (error) refuse(fmt::format("cannot be created ({})", error.message()));

  lock_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock_.is_open()) refuse(fmt::format("cannot be opened ({})", describe_failure(errno)));
  // Some network file systems have no locks. There the run goes on without one.
  if (lock_.lock() == EWOULDBLOCK) refuse("is in use by another run, or as both --out and --merge");
}

void LockedFolder::restore() {
  if (!is_present(path_)) claim();
}

void LockedFolder::require_room(std::int64_t bytes, std::string_view purpose,
                                const std::function<void()>& reserve) const {
  const std::string need =
      fmt::format("{} {} needs {} for {}.", flag_, path_.string(), format_size(bytes), purpose);
  std::error_code error;
  const fs::space_info space = fs::space(path_, error);
  if (!error && space.capacity > 0 && std::cmp_less(space.available, bytes)) {
    throw InputError(
        fmt::format("{} Its disk has {} free. Free some space, or choose another folder.", need,
                    format_size(static_cast<std::int64_t>(space.available))));
  }
  try {
    reserve();
  } catch (const Error& failure) {
    throw InputError(fmt::format("{} {}", need, failure.what()));
  }
}

void LockedFolder::refuse(std::string_view problem) const {
  throw InputError(fmt::format("{} {} {}. Choose another folder.", flag_, path_.string(), problem));
}

}  // namespace headroom
