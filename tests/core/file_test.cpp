#include "headroom/core/io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <optional>
#include <thread>

#include "headroom/core/io/digest.hpp"
#include "support/files.hpp"
#include "support/saves.hpp"

namespace headroom::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// The canonical form has the high half first.
TEST(Digest, IsCanonicalXxh3WhateverThePieces) {
  EXPECT_EQ(Digest().hex(), "99aa06d3014798d86001c324468d497f");
  Digest digest;
  digest.add("a");
  digest.add("bc");
  EXPECT_EQ(digest.hex(), "06b05ab6733a618578af5f94892f3950");
  EXPECT_EQ(digest_of("abc"), digest.hex());
}

TEST(Descriptor, LockWaitsForAHolderThatIsEnding) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("file", "");
  std::optional<Descriptor> holder(open(path.c_str(), O_RDONLY));
  ASSERT_EQ(holder->lock(), 0);
  const std::jthread ending([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    holder.reset();
  });
  EXPECT_EQ(Descriptor(open(path.c_str(), O_RDONLY)).lock(), 0);
}

TEST(InputFile, ReadsAtAnOffsetAndNotPastTheEnd) {
  const TemporaryFolder folder;
  const InputFile file(folder.write("论语 1.txt", "0123456789"));
  EXPECT_EQ(file.size(), 10);
  EXPECT_EQ(file.read(3, 4), "3456");
  EXPECT_THAT(refusal_of([&] { file.read(3, gibibyte * gibibyte); }), HasSubstr("cut off"));
  fs::resize_file(file.path(), 5);
  EXPECT_THAT(refusal_of([&] { file.read(3, 4); }), HasSubstr("cut off"));
}

TEST(InputFile, ReadsAStretchOfAnyLengthIntoADigest) {
  const TemporaryFolder folder;
  std::string content;
  for (int number = 0; std::ssize(content) < mebibyte; ++number) content += std::to_string(number);
  Digest digest;
  InputFile(folder.write("file", content)).read(3, 600'000, digest);
  EXPECT_EQ(digest.hex(), digest_of(content.substr(3, 600'000)));
}

TEST(InputFile, SaysWhatAPathIsInsteadOfAFile) {
  const TemporaryFolder folder;
  fs::create_directory(folder / "folder");
  fs::create_symlink("gone", folder / "link");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  for (const auto& [name, words] : std::map<std::string, std::string>{{"absent", "no such file"},
                                                                      {"folder", "is a folder"},
                                                                      {"link", "link to gone"},
                                                                      {"pipe", "a pipe"}}) {
    const fs::path path = folder / name;
    EXPECT_THAT(refusal_of([&] { read_file(path, 10); }),
                AllOf(HasSubstr(path.string()), HasSubstr(words)));
  }
}

TEST(InputFile, SaysThatPermissionIsDenied) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("secret", "text");
  fs::permissions(path, fs::perms::none);
  EXPECT_TRUE(holds_without_privileges([&] {
    return refusal_of([&] { read_file(path, 10); }).find("permission") != std::string::npos;
  }));
}

TEST(InputFile, AFileOverTheLimitIsRefused) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("file", "12345");
  EXPECT_EQ(read_file(path, 5), "12345");
  EXPECT_THAT(refusal_of([&] { read_file(path, 4); }), HasSubstr("the limit is 4 B"));
}

TEST(AtomicFile, AppearsOnlyWhenCommitted) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("file", "old");
  AtomicFile file(path);
  file.write_at(2, std::as_bytes(std::span("cd", 2)));
  file.write_at(0, std::as_bytes(std::span("ab", 2)));
  file.write("e");
  EXPECT_EQ(content_of(path), "old");
  file.commit();
  EXPECT_EQ(content_of(path), "abcde");
  EXPECT_THAT(names_in(folder.path()), ElementsAre("file"));
}

TEST(AtomicFile, AFailedWriteIsAnErrorAndLeavesTheOldFile) {
  const TemporaryFolder folder;
  const fs::path path = folder.write("file", "old");
  const auto write = [&] {
    const FileSizeLimit limit(4);
    write_file(path, "too long");
  };
  EXPECT_THAT(write, ThrowsMessage<Error>(AllOf(HasSubstr(path.string()), HasSubstr("ulimit -f"))));
  EXPECT_EQ(content_of(path), "old");
  EXPECT_THAT(names_in(folder.path()), ElementsAre("file"));
}

TEST(AtomicFile, RemovesLeftoversButNotALiveWritersFile) {
  const TemporaryFolder folder;
  AtomicFile live(folder / "live");
  folder.write(".headroom-0123456789abcdef.tmp", "left by a killed process");
  folder.write(".headroom-notes.tmp", "the user's");
  write_file(folder / "next", "");
  live.commit();
  EXPECT_THAT(names_in(folder.path()), ElementsAre(".headroom-notes.tmp", "live", "next"));
}

TEST(AtomicFile, HasThePermissionsOfTheUmask) {
  const TemporaryFolder folder;
  const mode_t before = umask(027);
  write_file(folder / "file", "");
  umask(before);
  EXPECT_EQ(fs::status(folder / "file").permissions(), fs::perms(0640));
}

TEST(AtomicFile, NeverReplacesOrFollowsALink) {
  const TemporaryFolder folder;
  fs::create_symlink(folder.write("target", "kept"), folder / "link");
  EXPECT_THAT(refusal_of([&] { write_file(folder / "link", "new"); }), HasSubstr("a link"));
  EXPECT_EQ(content_of(folder / "link"), "kept");
}

}  // namespace
}  // namespace headroom::testing
