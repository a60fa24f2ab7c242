// What SnapshotFile and the list of leftovers both do to a file.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>

#include "headroom/core/io/descriptor.hpp"
#include "headroom/host_snapshots/snapshot_format.hpp"

namespace headroom::slots {

/// The file's status, which is all zeros if it is not open.
struct stat status_of(const Descriptor& file);

/// Whether it is a regular file of this user's, with one name.
bool is_own_file(const Descriptor& file);

/// Takes the file's lock, and returns whether it could. It waits a little for a run that is ending.
/// Throws InputError if the file system has no locks, since two jobs could then share the slots.
bool lock(const Descriptor& file, const std::filesystem::path& path);

/// The id in a slot's header, which is 0 if the slot is empty.
std::int64_t read_id(const Descriptor& file, int slot);

/// A slot's header, or nothing if it is empty or damaged. Throws NewerSave.
std::optional<SlotHeader> read_header(const Descriptor& file, int slot,
                                      const std::filesystem::path& path);

}  // namespace headroom::slots
