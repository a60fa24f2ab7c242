#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "headroom/core/io/descriptor.hpp"
#include "headroom/core/io/digest.hpp"

namespace headroom {

/// An open file, read at any offset. It keeps no buffer, and threads may share it.
class InputFile {
 public:
  /// Follows links. Throws InputError unless the path leads to a regular file that can be read.
  explicit InputFile(std::filesystem::path path);

  /// The path that it was opened with.
  const std::filesystem::path& path() const { return path_; }
  /// Its size in bytes, when it was opened.
  std::int64_t size() const { return size_; }

  /// Fills `bytes` from `offset` on. Throws InputError if the file ends first, or Error.
  void read(std::int64_t offset, std::span<std::byte> bytes) const;
  /// The same, into a new string. It checks the file's size before it allocates.
  std::string read(std::int64_t offset, std::int64_t count) const;
  /// The same, into a digest. It holds 256 KiB at a time.
  void read(std::int64_t offset, std::int64_t count, Digest& digest) const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
  std::int64_t size_ = 0;
};

/// The whole of a small file. Throws InputError, without reading, if it is over `limit_bytes`.
std::string read_file(const std::filesystem::path& path, std::int64_t limit_bytes);

/// Whether anything has this name, even a link that leads nowhere.
bool is_present(const std::filesystem::path& path);

/// Whether a name, joined to a folder, stays in that folder.
bool is_plain_name(std::string_view name);

/// A file that appears whole or not at all, whenever the process or the machine stops.
///
/// It is written beside its target as `.headroom-<random>.tmp`, and removed if it is never
/// committed. What a killed process leaves is removed by the next AtomicFile in that folder.
class AtomicFile {
 public:
  /// Throws InputError if the target is a folder, a link or a device, which it never replaces.
  /// Throws Error if the temporary file cannot be created.
  explicit AtomicFile(std::filesystem::path target);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Sets disk space aside for the final size, where the file system can. Writing is then faster,
  /// and a full disk shows at once. Throws Error.
  void reserve(std::int64_t size_bytes);
  /// Writes after all that has been written. Throws Error, as when the disk is full.
  void write(std::span<const std::byte> bytes) { write_at(size_, bytes); }
  /// The same, for text.
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Writes at an offset, which may lie past the end. Throws Error.
  void write_at(std::int64_t offset, std::span<const std::byte> bytes);
  /// Syncs the file, renames it to the target, and syncs the folder. Throws Error.
  void commit() { commit_together({this}); }
  /// Commits files of one folder. All are synced first, so the renames follow each other at once.
  static void commit_together(const std::vector<AtomicFile*>& files);

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  Descriptor file_;
  std::int64_t size_ = 0;
};

/// Writes a small file through an AtomicFile, and throws what that throws.
void write_file(const std::filesystem::path& path, std::string_view content);

/// A file name of the form `<prefix><16 random hex digits><suffix>`.
struct UniqueName {
  std::string_view prefix;  ///< What comes before the digits.
  std::string_view suffix;  ///< What comes after them.

  /// Makes a new name.
  std::string make() const;
  /// Whether `make` could have made this name.
  bool matches(std::string_view name) const;
  /// What has such a name in a folder. A folder that cannot be listed has none.
  std::vector<std::filesystem::path> find_in(const std::filesystem::path& folder) const;
};

}  // namespace headroom
