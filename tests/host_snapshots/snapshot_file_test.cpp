// The files that snapshots leave: their format, damage to them, their names and their removal.

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>

#include "headroom/core/io/digest.hpp"
#include "headroom/core/io/save_folder.hpp"
#include "headroom/host_snapshots/leftovers.hpp"
#include "host_snapshots/rig.hpp"

namespace {

bool has_locks = true;

}  // namespace

// Stands in for a network file system that has no locks.
extern "C" int flock(int fd, int operation) noexcept {
  if (has_locks) return static_cast<int>(syscall(SYS_flock, fd, operation));
  errno = ENOLCK;
  return -1;
}

namespace headroom::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

void flip_byte(const fs::path& path, std::int64_t offset) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const int byte = file.seekg(offset).get();
  file.seekp(offset).put(static_cast<char>(byte ^ 0x10));
}

TEST_F(HostSnapshots, SaysWhyTheRanksHaveNoSnapshot) {
  EXPECT_EQ(search(3), Found(-1, ""));
  leave_two(3);
  EXPECT_EQ(search(3), Found(2, ""));
  EXPECT_EQ(search(1), Found(-1, "the number of ranks was 3, and is now 1"));
  EXPECT_EQ(search(4), Found(-1, "the number of ranks was 3, and is now 4"));

  fs::rename(path_of(1), folder / "earlier");
  EXPECT_EQ(search(3), Found(-1, "the slice of rank 1 is lost"));
  remove_snapshots("job", folder.path());
  leave_two(3);
  fs::rename(folder / "earlier", path_of(1));
  EXPECT_EQ(search(3), Found(-1, "the ranks' slices are from different runs"));
}

TEST_F(HostSnapshots, FirstSnapshotThatOneRankNeverPublishedIsNoLoss) {
  leave_two(2);
  const auto bytes = fs::file_size(path_of(1));
  folder.write(path_of(1).filename(), std::string(bytes, '\0'));
  EXPECT_EQ(search(2), Found(-1, ""));
}

TEST_F(HostSnapshots, FlippedByteFallsBackToTheOlderSlot) {
  leave_two();
  const std::int64_t header = slot_header_bytes;
  const std::int64_t state = 2 * header + small_state_bytes;
  for (const std::int64_t offset : {header, header + 7, header + 8, header + 40, header + 90,
                                    2 * header - 1, state, state + small_state_bytes - 1}) {
    flip_byte(path_of(), offset);
    EXPECT_EQ(search(), Found(1, "a slot is damaged")) << offset;
    flip_byte(path_of(), offset);
  }
  flip_byte(path_of(), state);
  Snapshotter snapshots(*store, open());
  EXPECT_EQ(restored_step(snapshots, *store), 1);

  // The next snapshot replaces the damaged one, and not the whole one.
  take(snapshots, *store, 3);
  flip_byte(path_of(), state);
  EXPECT_EQ(restored_step(snapshots, *store), 1);
  flip_byte(path_of(), state - 1);
  EXPECT_EQ(restored_step(snapshots, *store), 999);
}

TEST_F(HostSnapshots, FileOfAnotherSizeIsDamaged) {
  leave_two();
  const std::string whole = content_of(path_of());
  for (const std::size_t size :
       {whole.size() + 24, whole.size() - 1, 32768UL, 16384UL, 50UL, 3UL}) {
    folder.write(path_of().filename(), (whole + whole).substr(0, size));
    EXPECT_EQ(search(), Found(-1, "a slot is damaged")) << size;
  }
}

// A header whose checksum is right, whatever else it says.
std::string resealed(std::string header) {
  return header.replace(8, 32, digest_of(header.substr(40) + header.substr(0, 8)));
}

TEST(SnapshotHeader, NoContentGivesASizeThatTheFileLacks) {
  const std::string sound = encode_header({7, 1, 120, "layout", "digest", {3, 2, {{"a", "b"}}}});
  ASSERT_TRUE(decode_header(resealed(sound), snapshot_file_bytes(120), "file"));
  std::mt19937 random(1);
  int refused = 0;
  for (int i = 0; i < 500; ++i) {
    std::string bytes = sound;
    bytes.insert(42 + random() % 32, 1 + random() % 20, "-90\0x"[random() % 5]);
    bytes.resize(sound.size(), '9');
    const auto header = decode_header(resealed(bytes), snapshot_file_bytes(120), "file");
    refused += header ? 0 : 1;
    EXPECT_TRUE(!header || (header->state_bytes == 120 && header->info.step >= 0)) << i;
  }
  EXPECT_GT(refused, 100);
}

TEST(SnapshotHeader, NewerVersionAndLongSettingsAreRefused) {
  const std::string newer = resealed(encode_header({.id = 1}).replace(40, 1, "2"));
  EXPECT_THAT(refusal_of([&] { decode_header(newer, snapshot_file_bytes(0), "file"); }),
              HasSubstr("version 2"));
  EXPECT_THROW(encode_header({.info = {.settings = {{"a", std::string(20000, 'x')}}}}), Error);
}

TEST_F(HostSnapshots, Version1Opens) {
  fs::copy_file(fixture("snapshot_v1/job.0.snapshot"), path_of());
  Snapshotter snapshots(*store, open());
  EXPECT_EQ(snapshots.latest(), (SaveInfo{2, 1, {{"--batch", "4"}}}));
  EXPECT_EQ(restored_step(snapshots, *store), 2);
}

TEST_F(HostSnapshots, SnapshotOfAnotherModelIsRefusedAndKept) {
  leave_two();
  const auto same_size = make_plain_store(*device, {{"a", {11, 5}}, {"b", {2}}});
  EXPECT_THAT(refusal_of([&] { Snapshotter(*same_size, open()); }), HasSubstr("another model"));
  EXPECT_THAT(refusal_of([&] {
                const auto file = open();
                load_snapshot(file.get(), find_snapshot(*file).newest.value(), *same_size);
              }),
              HasSubstr("another model"));
  EXPECT_EQ(search(), Found(2, ""));
}

TEST_F(HostSnapshots, TooLittleSharedMemoryIsRefusedWithTheSize) {
  SnapshotFile file(UniqueName{"test-", ""}.make());
  EXPECT_THAT(refusal_of([&] { file.reserve(std::int64_t{1} << 45); }),
              AllOf(HasSubstr(format_size(snapshot_file_bytes(std::int64_t{1} << 45))),
                    HasSubstr("/dev/shm"), HasSubstr("--shm-size")));
  const FileSizeLimit limit(mebibyte);
  EXPECT_THAT(refusal_of([&] { file.reserve(mebibyte); }), HasSubstr("need 2.0 MiB"));
}

TEST_F(HostSnapshots, FolderWithNoLocksIsRefusedThoughItTakesSaves) {
  has_locks = false;
  EXPECT_THAT(refusal_of([&] { SnapshotFile("unlocked", single_rank(), folder.path()); }),
              AllOf(HasSubstr(describe_failure(ENOLCK)), HasSubstr("--snapshot-dir")));
  EXPECT_EQ(refusal_of([&] { SaveFolder(folder / "out", {}).save(*store, {}); }), "accepted");
  has_locks = true;
}

TEST_F(HostSnapshots, FileIsItsOwnersAloneAndGoesWhenDiscarded) {
  const std::string name = UniqueName{"test-", ""}.make();
  const fs::path path = fs::path("/dev/shm") / snapshot_file_name({name});
  const mode_t mask = umask(0);
  {
    Snapshotter snapshots(*store, name);
    take(snapshots, *store, 1);
    EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    snapshots.discard();
    EXPECT_FALSE(snapshots.latest());
  }
  umask(mask);
  EXPECT_FALSE(fs::remove(path));
}

TEST_F(HostSnapshots, NameIsNoPathAndNoLinkIsFollowed) {
  for (const std::string& name : {std::string(), std::string("../a"), std::string(101, 'a')}) {
    EXPECT_THAT(refusal_of([&] { SnapshotFile(name, single_rank(), folder.path()); }),
                HasSubstr("letters"));
  }
  const fs::path notes = folder.write("notes", "mine");
  fs::create_symlink(notes, path_of());
  EXPECT_THAT(refusal_of([&] { open(); }), HasSubstr("is a link"));
  EXPECT_THAT(list_snapshots(folder.path()), IsEmpty());
  EXPECT_EQ(remove_snapshots("job", folder.path()), 0);
  EXPECT_EQ(content_of(notes), "mine");
}

TEST_F(HostSnapshots, RemovingTakesOneNameAlone) {
  leave_two(2);
  const fs::path other = folder.write(snapshot_file_name({"job.1", 0}), "x");
  const std::vector<Leftover> listed = list_snapshots(folder.path());
  ASSERT_EQ(listed.size(), 2);
  EXPECT_EQ(std::tuple(listed[0].name, listed[0].files, listed[0].newest.value().info.step),
            std::tuple("job", 2, 2));
  EXPECT_EQ(remove_snapshots("job", folder.path()), listed[0].bytes);
  EXPECT_THAT(names_in(folder.path()), ::testing::ElementsAre(other.filename()));
}

}  // namespace
}  // namespace headroom::testing
