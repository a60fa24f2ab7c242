#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "headroom/core/io/descriptor.hpp"

namespace headroom {

/// A folder that a flag names for output. It owns a lock on the folder, which ends with this object
/// or with the process. Each InputError that it throws begins with the flag.
class LockedFolder {
 public:
  /// Creates the folder if need be. Throws InputError if it cannot, or if the lock is taken.
  LockedFolder(std::string flag, std::filesystem::path path);
  LockedFolder(const LockedFolder&) = delete;
  LockedFolder& operator=(const LockedFolder&) = delete;
  /// Removes the folder if it created it and it is still empty.
  ~LockedFolder();

  /// The folder.
  const std::filesystem::path& path() const { return path_; }
  /// The path of a file in it.
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  /// Creates and locks the folder again, if someone has removed it. Throws InputError.
  void restore();
  /// Throws InputError unless its disk has so many bytes free, and `reserve` throws no Error. Only
  /// such a trial shows a quota, or a limit on a file's size.
  void require_room(std::int64_t bytes, std::string_view purpose,
                    const std::function<void()>& reserve) const;
  /// Throws the InputError that asks for another folder. `problem` goes on from its name.
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  void claim();

  std::string flag_;
  std::filesystem::path path_;
  Descriptor lock_;
  bool created_ = false;
};

}  // namespace headroom
