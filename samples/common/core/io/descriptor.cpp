#include "headroom/core/io/descriptor.hpp"

#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

namespace headroom {

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

int Descriptor::read_at(std::int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(number_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count < 0 ? errno : cut_off;
    offset += count;
    bytes = bytes.subspan(count);
  }
  return 0;
}

int Descriptor::write_at(std::int64_t offset, std::span<const std::byte> bytes) const {
  if (passes_size_limit(offset + std::ssize(bytes))) return EFBIG;
  while (!bytes.empty()) {
    const ssize_t count = pwrite(number_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count < 0 ? errno : ENOSPC;
    offset += count;
    bytes = bytes.subspan(count);
  }
  return 0;
}

int Descriptor::lock() const {
  for (int tries = 0; flock(number_, LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK || tries == 100) return errno;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return 0;
}

std::string describe_failure(int code) {
  return code == Descriptor::cut_off ? "It is cut off" : std::generic_category().message(code);
}

bool passes_size_limit(std::int64_t size_bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_greater(size_bytes, limit.rlim_cur);
}

}  // namespace headroom
