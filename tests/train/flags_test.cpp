// Flags that contradict each other, would destroy a file, or read a pipe twice.

#include "headroom/finetune/flags.hpp"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <vector>

#include "headroom/models/families.hpp"
#include "headroom/train/job.hpp"
#include "support/files.hpp"
#include "support/saves.hpp"

namespace headroom::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

auto overwrites(const std::string& flag, const std::string& owner) {
  return AllOf(HasSubstr(flag + " would overwrite"), HasSubstr("belongs to " + owner));
}

class Flags : public ::testing::Test {
 protected:
  // What `finetune` does before it trains.
  static std::string refusal_to_start(std::vector<std::string> words) {
    words.insert(words.begin(), "finetune");
    std::vector<char*> argv(words.size());
    for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
    return refusal_of([&] {
      const auto flags = cli::read_finetune_flags(static_cast<int>(argv.size()), argv.data());
      cli::Report report("", flags->training.sample.json);
      const cli::Job job(flags->training);
      if (!flags->save_tokens.empty()) job.save_tokens(flags->save_tokens, report);
    });
  }

  TemporaryFolder folder;
  const std::string text = folder.write("book.txt", "Some words.");
  const std::string config = folder.write("config.json", config_json_of_shape("tiny"));
};

TEST_F(Flags, ThatContradictTheDataAreRefused) {
  EXPECT_THAT(refusal_to_start({"--text", text, "--tokens", text}),
              HasSubstr("--text and --tokens"));
  EXPECT_THAT(refusal_to_start({"--tokens", text, "--encoding", "gbk"}), HasSubstr("--encoding"));
  EXPECT_THAT(refusal_to_start({"--tokens", text, "--format", "json"}), HasSubstr("--format"));
}

TEST_F(Flags, OneFileIsKnownByAnyName) {
  fs::create_hard_link(text, folder / "hard");
  fs::create_directory_symlink(folder.path(), folder / "here");
  const auto refusal = [](const fs::path& output, const fs::path& other) {
    return refusal_of([&] { cli::require_apart("--a", output, "--b", other); });
  };
  EXPECT_THAT(refusal(folder / "hard", text), overwrites("--a", "--b"));
  EXPECT_THAT(refusal(folder / "here/new", folder / "./new"), overwrites("--a", "--b"));
  EXPECT_EQ(refusal(folder / "new", text), "accepted");
  EXPECT_EQ(refusal("/dev/null", "/dev/null"), "accepted");
  EXPECT_EQ(refusal_of([] { cli::SampleFlags{.json = "-"}.protect("--b", "-"); }), "accepted");
}

TEST_F(Flags, NoOutputReplacesAFileOfAModel) {
  for (const std::string owner : {"--model", "--out"}) {
    for (const std::string flag : {"--json", "--save-tokens"}) {
      for (const char* name : {"config.json", "model.safetensors", "tokenizer.json"}) {
        EXPECT_THAT(refusal_to_start({"--text", text, owner, folder.path(), flag, folder / name}),
                    overwrites(flag, owner));
      }
    }
    EXPECT_EQ(refusal_to_start({owner, folder.path(), "--json", folder / "report.json"}),
              "accepted");
  }
}

TEST_F(Flags, TokensAreNotSavedForAReportThatWouldReplaceThemOrFail) {
  const std::string ids = folder / "ids.npy";
  EXPECT_THAT(refusal_to_start({"--text", text, "--save-tokens", ids, "--json", ids}),
              overwrites("--json", "--save-tokens"));
  EXPECT_THAT(
      refusal_to_start({"--text", text, "--save-tokens", ids, "--json", folder / "no/file"}),
      HasSubstr("cannot be written"));
  EXPECT_FALSE(fs::exists(ids));
}

TEST_F(Flags, RanksAreNotStartedOnAPipe) {
  const cli::TrainingFlags training = {.text = folder / "pipe"};
  ASSERT_EQ(mkfifo(training.text.c_str(), 0600), 0);
  std::string no_tests = "--gtest_filter=";  // For the ranks, if they did start.
  std::vector<char*> argv = {no_tests.data(), no_tests.data(), nullptr};
  const auto join = [&](int ranks) {
    return refusal_of(
        [&] { cli::join_ranks({.default_ranks = ranks}, training, argv.data(), single_rank()); });
  };
  EXPECT_THAT(join(2), HasSubstr("is a pipe"));
  EXPECT_EQ(join(1), "accepted");
}

}  // namespace
}  // namespace headroom::testing
