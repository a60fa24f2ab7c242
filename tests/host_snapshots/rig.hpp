#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "headroom/host_snapshots/recovery.hpp"
#include "headroom/host_snapshots/snapshotter.hpp"
#include "headroom/rank0_saving/sharded_store.hpp"
#include "support/files.hpp"
#include "support/saves.hpp"
#include "support/tensors.hpp"
#include "support/thread_ranks.hpp"

namespace headroom::testing {

// No number of ranks divides both, and some ranks get none of the second.
inline const std::vector<Parameter> small = {{"a", {5, 11}}, {"b", {2}}};
inline constexpr std::int64_t small_state_bytes = 12 * 57;

class HostSnapshots : public ::testing::Test {
 protected:
  std::shared_ptr<SnapshotFile> open(Communicator& ranks = single_rank()) const {
    return std::make_shared<SnapshotFile>("job", ranks, folder.path());
  }
  std::filesystem::path path_of(int rank = 0) const {
    return folder / snapshot_file_name({"job", rank});
  }

  // Each step's state is `fill_state` with that step as the seed.
  static void take(Snapshotter& snapshots, ParameterStore& from, std::int64_t step) {
    fill_state(from, step);
    EXPECT_TRUE(snapshots.save({.step = step}));
    snapshots.wait();
  }

  static std::string digest_at(ParameterStore& like, std::int64_t step) {
    fill_state(like, step);
    return state_digest(like);
  }

  // Restores, checks that the state is the one of the step that it claims, and returns that step.
  static std::int64_t restored_step(Snapshotter& snapshots, ParameterStore& into) {
    fill_state(into, 999);
    const std::int64_t step = snapshots.restore().value_or(SaveInfo{.step = 999}).step;
    const std::string restored = state_digest(into);
    EXPECT_EQ(restored, digest_at(into, step));
    return step;
  }

  // A job of some ranks that takes snapshots of steps 1 and 2, and ends without removing them.
  void leave_two(int size = 1) const {
    on_ranks(size, [&](Communicator& ranks) {
      const auto own_device = make_test_device();
      const auto slices = make_sharded_store(*own_device, small, ranks);
      Snapshotter snapshots(*slices, open(ranks));
      for (const int step : {1, 2}) take(snapshots, *slices, step);
    });
  }

  // What a new job of some ranks finds, as the step and the problem.
  using Found = std::pair<std::int64_t, std::string>;
  Found search(int size = 1) const {
    std::vector<Found> found(size);
    on_ranks(size, [&](Communicator& ranks) {
      const auto [newest, problem] = find_snapshot(*open(ranks));
      found[ranks.rank()] = {newest ? newest->header.info.step : -1, problem};
    });
    EXPECT_THAT(found, ::testing::Each(found[0]));
    return found[0];
  }

  TemporaryFolder folder;
  std::unique_ptr<Device> device = make_test_device();
  std::unique_ptr<ParameterStore> store = make_plain_store(*device, small);
};

}  // namespace headroom::testing
