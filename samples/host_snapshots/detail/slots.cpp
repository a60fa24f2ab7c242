#include "headroom/host_snapshots/detail/slots.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include "headroom/core/error.hpp"

namespace headroom::slots {

struct stat status_of(const Descriptor& file) {
  struct stat status{};
  fstat(file.number(), &status);
  return status;
}

bool is_own_file(const Descriptor& file) {
  const struct stat status = status_of(file);
  return S_ISREG(status.st_mode) && status.st_uid == geteuid() && status.st_nlink <= 1;
}

bool lock(const Descriptor& file, const std::filesystem::path& path) {
  const int code = file.lock();
  if (code == 0 || code == EWOULDBLOCK) return code == 0;
  throw InputError(fmt::format("Cannot lock {}: {}. Choose another --snapshot-dir.", path.string(),
                               describe_failure(code)));
}

std::int64_t read_id(const Descriptor& file, int slot) {
  std::int64_t id = 0;
  return pread(file.number(), &id, sizeof id, slot * slot_header_bytes) > 0 ? id : 0;
}

std::optional<SlotHeader> read_header(const Descriptor& file, int slot,
                                      const std::filesystem::path& path) {
  if (read_id(file, slot) == 0) return std::nullopt;
  std::string bytes(slot_header_bytes, '\0');
  bytes.resize(std::max<ssize_t>(
      pread(file.number(), bytes.data(), bytes.size(), slot * slot_header_bytes), 0));
  return decode_header(bytes, status_of(file).st_size, path);
}

}  // namespace headroom::slots
