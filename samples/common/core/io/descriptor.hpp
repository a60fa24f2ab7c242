#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace headroom {

/// Owns a file descriptor, and closes it.
///
/// Its calls return 0 or the code of a failure, since only the caller knows what the file is for.
class Descriptor {
 public:
  /// The code of a read that meets the end of the file. Every other code is a value of `errno`.
  static constexpr int cut_off = -1;

  /// Takes the result of `open`, which is negative if that failed.
  explicit Descriptor(int number = -1) : number_(number) {}
  /// Takes the file of `other`, which then holds none.
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  /// Swaps the two, so that `other` closes what this one held.
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  /// The number for system calls.
  int number() const { return number_; }
  /// Whether it holds a file.
  bool is_open() const { return number_ >= 0; }

  /// Fills all of `bytes` from `offset` on.
  [[nodiscard]] int read_at(std::int64_t offset, std::span<std::byte> bytes) const;
  /// Writes all of `bytes` at `offset`. Past `ulimit -f` it writes nothing, and returns `EFBIG`.
  [[nodiscard]] int write_at(std::int64_t offset, std::span<const std::byte> bytes) const;
  /// Takes the file's lock, and waits up to two seconds for a holder that is ending. It returns
  /// `EWOULDBLOCK` if the holder stays, and another code if the file system has no locks.
  [[nodiscard]] int lock() const;

 private:
  int number_;
};

/// The words for a code of `errno` or of a Descriptor, such as "No such file or directory".
std::string describe_failure(int code);

/// Whether a file of this size would pass `ulimit -f`. Such a write ends the process with a signal.
bool passes_size_limit(std::int64_t size_bytes);

}  // namespace headroom
