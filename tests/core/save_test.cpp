#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <random>
#include <thread>

#include "headroom/core/io/digest.hpp"
#include "headroom/core/io/save_folder.hpp"
#include "support/files.hpp"
#include "support/long_tests.hpp"
#include "support/saves.hpp"
#include "support/tensors.hpp"

namespace headroom::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Ne;
using ::testing::StartsWith;
using ::testing::ThrowsMessage;

const std::vector<Parameter> small = {{"w", {2, 3}}, {"b", {3}}};
const std::vector<Parameter> large = {{"w", {piece_elements + 5}}, {"b", {3}}};
const SaveInfo info{.step = 7, .updates = 6, .settings = {{"batch", "4"}, {"text", "论语\n\""}}};

class Save : public ::testing::Test {
 protected:
  std::unique_ptr<ParameterStore> filled(std::uint64_t seed,
                                         const std::vector<Parameter>& parameters = small) {
    auto store = make_plain_store(*device, parameters);
    fill_state(*store, seed);
    return store;
  }
  void save(const SideFiles& side_files = {}) {
    SaveFolder(out, side_files).save(*filled(1), info);
  }
  std::string loaded(const std::vector<Parameter>& parameters = small) {
    const auto store = make_plain_store(*device, parameters);
    load_save(out, *store);
    return state_digest(*store);
  }
  std::string refusal_to_load() {
    return refusal_of([&] { loaded(); });
  }
  std::string refusal_to_open(const SideFiles& side_files = {}) {
    return refusal_of([&] { const SaveFolder opened(out, side_files); });
  }
  fs::path state_file() const { return state_file_name.find_in(out).at(0); }
  void replace_in(const fs::path& file, const std::string& from, const std::string& to) {
    std::string content = content_of(file);
    folder.write(file, content.replace(content.find(from), from.size(), to));
  }

  std::unique_ptr<Device> device = make_test_device();
  TemporaryFolder folder;
  fs::path out = folder / "我的 model";
  fs::path weights = out / "model.safetensors";
};

TEST_F(Save, TheDigestIsOfTheWeightsInNameOrder) {
  const auto store = filled(1, large);
  EXPECT_EQ(weights_digest(*store), digest_of(bytes_of(all_weights(*store))));
}

TEST_F(Save, LoadsBackBitForBit) {
  const auto store = filled(1, large);
  EXPECT_EQ(read_save_info(out), std::nullopt);
  SaveFolder(out, {}).save(*store, info);
  EXPECT_EQ(read_save_info(out), info);
  EXPECT_EQ(loaded(large), state_digest(*store));
  EXPECT_EQ(SafetensorsReader(weights).metadata().at("headroom.digest.weights"),
            weights_digest(*store));
}

TEST_F(Save, VersionOneStillLoads) {
  const auto store = make_plain_store(*device, small);
  EXPECT_EQ(load_save(fixture("save_v1"), *store), info);
  EXPECT_EQ(state_digest(*store), state_digest(*filled(1)));
}

TEST_F(Save, ANewerVersionIsRefusedByName) {
  save();
  replace_in(weights, R"("headroom.version":"1")", R"("headroom.version":"2")");
  EXPECT_THAT(refusal_to_load(), HasSubstr("format version 2"));
  EXPECT_THAT(refusal_to_open(), HasSubstr("format version 2"));
}

TEST_F(Save, EveryFlippedByteIsDetected) {
  save();
  for (const fs::path& file : {weights, state_file()}) {
    const std::string whole = content_of(file);
    for (std::size_t at = 0; at < whole.size(); ++at) {
      std::string damaged = whole;
      damaged[at] ^= 1;
      folder.write(file, damaged);
      ASSERT_THAT(refusal_to_load(), HasSubstr(file.string())) << at;
    }
    folder.write(file, whole);
  }
}

TEST_F(Save, WhatIsNotAWholeSaveOfThisModelIsRefused) {
  save();
  EXPECT_THAT(refusal_of([&] { loaded(large); }), HasSubstr("w has another shape"));
  EXPECT_THAT(refusal_of([&] { loaded({{"b", {3}}}); }), HasSubstr("2 tensors, not 1"));
  fs::remove(state_file());
  EXPECT_THAT(refusal_to_load(), HasSubstr("optimizer state, is missing"));
  folder.write(weights, safetensors_of({}));
  EXPECT_THAT(refusal_to_load(), HasSubstr("not saved by Headroom"));
}

TEST_F(Save, TakesOnePieceOnTheHostAsTheDryDevicePredicts) {
  const auto dry = make_dry_device();
  for (Device* on : {dry.get(), device.get()}) {
    const auto store = make_plain_store(*on, large);
    on->host_ledger().start_timeline();
    SaveFolder saves(out, {{"config", "A"}});
    saves.save(*store, info);
    load_save(out, *store);
    weights_digest(*store);
    EXPECT_EQ(names_in(out).size(), on->is_dry() ? 0 : 3);
    EXPECT_EQ(on->ledger().peak_bytes(), on->ledger().live_bytes());
    EXPECT_EQ(on->host_ledger().peak_bytes(), 4 * mebibyte);
    EXPECT_EQ(on->host_ledger().finish_timeline().blocks.size(), 3);
  }
}

TEST_F(Save, OlderStateGoesAndAllOtherFilesStay) {
  save();
  const fs::path older = state_file();
  folder.write(out / "notes.txt", "mine");
  fs::copy_file(older, out / "headroom-0000000000000000.state");
  save();
  EXPECT_THAT(names_in(out),
              ElementsAre("headroom-0000000000000000.state",
                          AllOf(StartsWith("headroom-"), Ne(older.filename().string())),
                          "model.safetensors", "notes.txt"));
}

TEST_F(Save, AnotherModelReplacesTheSideFilesThatHeadroomWrote) {
  save({{"config", "A"}, {"tokens", "A"}, {"edited", "A"}});
  save({{"config", "A"}, {"tokens", "A"}, {"edited", "A"}});
  folder.write(out / "edited", "mine");
  fs::remove(state_file());  // People delete it to save space.
  save({{"config", "B"}});
  EXPECT_EQ(content_of(out / "config"), "B");
  EXPECT_EQ(content_of(out / "edited"), "mine");
  EXPECT_FALSE(fs::exists(out / "tokens"));
}

TEST_F(Save, SideFilesOfAFirstSaveThatWasKilledAreStillHeadrooms) {
  save({{"config", "A"}});
  fs::remove(weights);
  save({{"config", "B"}});
  EXPECT_EQ(content_of(out / "config"), "B");
  EXPECT_EQ(names_in(out).size(), 3);
}

TEST_F(Save, AnEditedSideFileIsTheUsers) {
  save({{"config", "A"}});
  folder.write(out / "config", "mine");
  EXPECT_THAT(refusal_to_open({{"config", "A"}}), HasSubstr((out / "config").string()));
  EXPECT_EQ(content_of(out / "config"), "mine");
}

TEST_F(Save, AUsersFileWithTheSameContentIsAcceptedAndStaysTheirs) {
  folder.write(out / "config", "A");
  fs::create_symlink(folder.write("blob", "A"), out / "tokens");
  save({{"config", "A"}, {"tokens", "A"}});
  EXPECT_TRUE(fs::is_symlink(out / "tokens"));
  EXPECT_THAT(refusal_to_open({{"config", "B"}}), HasSubstr("did not write"));
  EXPECT_THAT(refusal_to_open({{"tokens", "B"}}), HasSubstr("did not write"));
}

TEST_F(Save, WeightsThatAnotherToolWroteAreTheUsers) {
  save();
  const std::string saved = content_of(weights);
  const std::string changed_value = saved.substr(0, saved.size() - 1) + "x";
  for (const std::string& content : {changed_value, safetensors_of({}), std::string("notes")}) {
    folder.write(weights, content);
    EXPECT_THAT(refusal_to_open(), HasSubstr("did not write"));
    EXPECT_EQ(content_of(weights), content);
  }
  fs::remove(weights);
  fs::create_symlink(folder.write("blob", saved), weights);
  EXPECT_THAT(refusal_to_open(), HasSubstr("did not write"));
}

TEST_F(Save, WhatAUserWritesDuringTheRunIsKept) {
  SaveFolder saves(out, {{"config", "A"}});
  saves.save(*filled(1), info);
  folder.write(out / "config", "mine");
  saves.save(*filled(2), info);
  EXPECT_EQ(content_of(out / "config"), "mine");
  EXPECT_EQ(loaded(), state_digest(*filled(2)));
  folder.write(weights, "mine");
  EXPECT_THROW(saves.save(*filled(3), info), InputError);
  EXPECT_EQ(content_of(weights), "mine");
}

TEST_F(Save, AFolderThatWasDeletedDuringTheRunIsMadeAgain) {
  SaveFolder saves(out, {{"config", "A"}});
  fs::remove_all(out);
  saves.save(*filled(1), info);
  EXPECT_EQ(names_in(out).size(), 3);
}

TEST_F(Save, AFolderThatCannotBeUsedIsRefusedAtOnce) {
  out = folder.write("file", "mine");
  EXPECT_THAT(refusal_to_open(), HasSubstr("is a file"));
  out /= "below";
  EXPECT_THAT(refusal_to_open(), HasSubstr("cannot be created"));
  out = folder.path();
  fs::permissions(out, fs::perms(0555));
  EXPECT_TRUE(holds_without_privileges(
      [&] { return refusal_to_open().find("permission") != std::string::npos; }));
  fs::permissions(out, fs::perms::owner_all);
}

TEST_F(Save, OneRunHoldsAFolderAndLeavesNoEmptyOne) {
  {
    const SaveFolder first(out, {});
    EXPECT_THAT(refusal_to_open(), HasSubstr("in use by another run"));
  }
  EXPECT_FALSE(fs::exists(out));
  EXPECT_EQ(refusal_to_open(), "accepted");
}

TEST_F(Save, AFailedSaveLeavesThePreviousOneWhole) {
  save({{"config", "A"}});
  const std::set<std::string> names = names_in(out);
  const auto store = filled(2, large);
  // These stop it at the side file, at the weights, and at the state.
  for (const std::int64_t limit_bytes : {std::int64_t{0}, mebibyte, 8 * mebibyte}) {
    const auto save_again = [&] {
      const FileSizeLimit limit(limit_bytes);
      SaveFolder(out, {{"config", "B"}}).save(*store, {});
    };
    EXPECT_THAT(save_again, ThrowsMessage<Error>(HasSubstr("Cannot write")));
    EXPECT_EQ(names_in(out), names);
    EXPECT_EQ(content_of(out / "config"), "A");
    EXPECT_EQ(loaded(), state_digest(*filled(1)));
  }
}

// Starts a process that saves two states in turn, and kills it some time after its first save.
void kill_while_saving(const fs::path& out, std::chrono::microseconds delay) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor from_child(ends[0]);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    [&]() noexcept {
      const auto device = make_cpu_device();
      const std::array stores = {make_plain_store(*device, large),
                                 make_plain_store(*device, large)};
      fill_state(*stores[1], 1);
      SaveFolder saves(out, {{"config", "A"}});
      saves.save(*stores[0], {.step = 0});
      close(ends[1]);
      for (std::int64_t step = 1;; ++step) saves.save(*stores[step % 2], {.step = step});
    }();
  }
  close(ends[1]);
  char nothing = 0;
  EXPECT_EQ(read(from_child.number(), &nothing, 1), 0);
  std::this_thread::sleep_for(delay);
  kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
}

TEST_F(Save, AKilledSaveLeavesAWholeOne) {
  const int kills = long_tests() ? 50 : 5;
  const std::array digests = {state_digest(*make_plain_store(*device, large)),
                              state_digest(*filled(1, large))};
  std::mt19937 random(1);
  for (int round = 0; round < kills; ++round) {
    kill_while_saving(out, std::chrono::microseconds(random() % 100'000));
    EXPECT_EQ(loaded(large), digests[read_save_info(out)->step % 2]) << round;
    EXPECT_EQ(content_of(out / "config"), "A");
  }
  save({{"config", "B"}});
  EXPECT_THAT(names_in(out), ElementsAre("config", StartsWith("headroom-"), "model.safetensors"));
}

}  // namespace
}  // namespace headroom::testing
