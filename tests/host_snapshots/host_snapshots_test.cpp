// Taking and restoring snapshots. The files that they leave have tests of their own.

#include <array>
#include <chrono>
#include <filesystem>
#include <latch>
#include <thread>

#include "headroom/core/cpu/page_pool.hpp"
#include "headroom/core/cpu/streams.hpp"
#include "headroom/core/io/save_folder.hpp"
#include "headroom/core/system_memory.hpp"
#include "headroom/host_snapshots/program/spare_copy.hpp"
#include "host_snapshots/rig.hpp"
#include "support/training.hpp"

namespace headroom::testing {
namespace {

// An event that happens when the test says so.
class Gate final : public Event {
 public:
  bool done() const override { return open_.try_wait(); }
  void synchronize() const override { open_.wait(); }
  void open() { open_.count_down(); }

 private:
  std::latch open_{1};
};

// A CPU device whose side stream can be held up, as a slow link would.
class SlowLink final : public Device {
 public:
  SlowLink()
      : Device(make_inline_stream(), std::make_shared<PagePool>(), std::make_shared<PagePool>()) {}
  DeviceType type() const override { return DeviceType::cpu; }
  std::string description() const override { return "slow link"; }
  std::optional<std::int64_t> free_bytes() const override { return std::nullopt; }
  std::unique_ptr<Stream> make_stream() override {
    auto stream = make_thread_stream();
    side_ = stream.get();
    return stream;
  }

  std::shared_ptr<Gate> hold_up() {
    auto gate = std::make_shared<Gate>();
    side_->wait(gate);
    return gate;
  }

 private:
  Stream* side_ = nullptr;
};

// A store that passes every piece through one buffer, as an offloading store does.
class ReusedBuffers final : public ParameterStore {
 public:
  explicit ReusedBuffers(Device& on)
      : ParameterStore(on, small),
        home_(make_plain_store(on, small)),
        buffer_(on.empty(Kind::staging, "piece", {3, 55})) {}
  Borrowed borrow(const std::string& name, Access access) override {
    return home_->borrow(name, access);
  }

 private:
  void visit_pieces(Arrays reads, Arrays writes, const Visitor& visitor) override {
    home_->visit(reads, writes, [&](const Piece& piece) {
      const std::array homes = {piece.weights, piece.first_moment, piece.second_moment};
      const auto lent = [&](int i) { return buffer_.slice(55 * i, {piece.length}); };
      for (const int i : {0, 1, 2}) device().stream().copy(homes.at(i), lent(i));
      visitor({piece.parameter, piece.offset, piece.length, lent(0), piece.gradients, lent(1),
               lent(2)});
      for (const int i : {0, 1, 2}) device().stream().copy(lent(i), homes.at(i));
      device().stream().zero(buffer_);
    });
  }

  std::unique_ptr<ParameterStore> home_;
  Tensor buffer_;
};

TEST_F(HostSnapshots, AddsNoDeviceBytesWhereASpareCopyAddsTwelveAParameter) {
  const std::int64_t parameters = gpt2::parameter_count(odd_config);
  const std::int64_t plain_peak = measured_peak({});
  Training training({});
  {
    Snapshotter snapshots(*training.store, open());
    for (int step = 1; step <= 2; ++step) {
      training.losses(1);
      snapshots.save({.step = step});
    }
    EXPECT_TRUE(snapshots.restore());
    EXPECT_EQ(training.device->ledger().peak_bytes(), plain_peak);
  }
  SpareCopy spare(*training.store);
  spare.save();
  training.losses(1);
  EXPECT_EQ(training.device->ledger().peak_bytes(), plain_peak + 12 * parameters);
}

TEST_F(HostSnapshots, HostBytesAreTwoCopiesAndTwoHeaders) {
  {
    const Snapshotter snapshots(*store, open());
    EXPECT_EQ(device->host_ledger().live_bytes(), 2 * small_state_bytes + 32 * kibibyte);
    EXPECT_EQ(std::filesystem::file_size(path_of()), device->host_ledger().live_bytes());
  }
  EXPECT_EQ(device->host_ledger().live_bytes(), 0);

  const Scenario gpt2 = {.config = gpt2::config_of_shape("small"), .recipe = {}};
  Training dry(gpt2, make_dry_device());
  Snapshotter snapshots(*dry.store, "unused");
  dry.losses(1);
  snapshots.save({});
  write_save({}, *dry.store, {});
  snapshots.restore();
  const std::int64_t two_copies = 24 * gpt2::parameter_count(gpt2.config);
  EXPECT_GT(dry.device->host_ledger().peak_bytes(), two_copies);
  EXPECT_LE(dry.device->host_ledger().peak_bytes(), two_copies + 16 * mebibyte);
  EXPECT_EQ(dry.device->ledger().peak_bytes(), predicted_peak(gpt2));
}

TEST_F(HostSnapshots, RestoringInTheSameProcessRepeatsEveryBit) {
  // Seven examples in batches of five, so the data has wrapped round by step 2.
  Training training({.recipe = {.batch = 5, .seq = 13, .dropout = 0.1F}});
  Snapshotter snapshots(*training.store, open());
  EXPECT_FALSE(snapshots.restore());
  training.losses(2);
  const SaveInfo info = {2, training.trainer.position.updates, {{"empty", ""}, {"书", "a b"}}};
  snapshots.save(info);
  const std::vector<double> losses = training.losses(3);
  const std::string digest = state_digest(*training.store);

  EXPECT_EQ(snapshots.restore(), info);
  EXPECT_EQ(snapshots.latest(), info);
  training.trainer.position = {info.step, info.updates};
  EXPECT_EQ(training.losses(3), losses);
  EXPECT_EQ(state_digest(*training.store), digest);
}

TEST_F(HostSnapshots, UpdateWaitsForTheCopy) {
  SlowLink slow;
  const auto state = make_plain_store(slow, small);
  Snapshotter snapshots(*state, open());
  fill_state(*state, 1);
  const auto gate = slow.hold_up();
  snapshots.save({.step = 1});
  state->zero_gradients();  // Only a change of the weights or moments waits.
  EXPECT_FALSE(snapshots.latest());

  const std::jthread opener([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    gate->open();
  });
  fill_state(*state, 2);
  EXPECT_EQ(restored_step(snapshots, *state), 1);
}

TEST_F(HostSnapshots, StoreThatReusesItsBuffersIsCopiedInTime) {
  ReusedBuffers state(*device);
  Snapshotter snapshots(state, open());
  take(snapshots, state, 1);
  EXPECT_EQ(restored_step(snapshots, state), 1);
}

TEST_F(HostSnapshots, RanksSkipTogetherAndKeepTheNewestThatAllHave) {
  on_ranks(3, [&](Communicator& ranks) {
    SlowLink slow;
    const auto slices = make_sharded_store(slow, small, ranks);
    Snapshotter snapshots(*slices, open(ranks));
    take(snapshots, *slices, 1);
    fill_state(*slices, 2);
    const auto gate = ranks.rank() == 1 ? slow.hold_up() : nullptr;
    EXPECT_TRUE(snapshots.save({.step = 2}));
    if (!gate) snapshots.wait();

    EXPECT_FALSE(snapshots.save({.step = 3}));
    EXPECT_EQ(snapshots.latest().value_or(SaveInfo()).step, 1);
    if (gate) gate->open();
    EXPECT_EQ(restored_step(snapshots, *slices), 2);
    EXPECT_EQ(std::pair(snapshots.taken(), snapshots.skipped()), std::pair(2L, 1L));
  });
}

TEST_F(HostSnapshots, RanksRestoreTheNewestThatAllHave) {
  leave_two(3);
  on_ranks(3, [&](Communicator& ranks) {
    const auto own_device = make_test_device();
    const auto slices = make_sharded_store(*own_device, small, ranks);
    const auto file = open(ranks);
    if (ranks.rank() == 2) file->withdraw(1);  // It was killed before it published step 2.
    Snapshotter snapshots(*slices, file);
    EXPECT_EQ(restored_step(snapshots, *slices), 1);

    take(snapshots, *slices, 3);
    if (ranks.rank() == 0) file->withdraw(1);
    EXPECT_EQ(restored_step(snapshots, *slices), 1);
  });
}

TEST_F(HostSnapshots, SaveInTheBackgroundIsOfItsOwnStep) {
  const auto large = make_plain_store(*device, {{"a", {piece_elements + 3}}, {"b", {2, 3}}});
  SaveFolder out(folder / "out", {});
  Snapshotter snapshots(*large, open());
  EXPECT_THROW(snapshots.write_in_background(out), std::logic_error);
  fill_state(*large, 1);
  snapshots.save({.step = 1});
  const std::shared_future<void> written = snapshots.write_in_background(out);

  // Two more would reach the slot that is being written, if it were not held.
  for (const int step : {2, 3, 4}) {
    snapshots.wait();
    large->visit({}, {.weights = true, .moments = true}, [&](const Piece& piece) {
      for (const Tensor& array : {piece.weights, piece.first_moment, piece.second_moment}) {
        device->stream().zero(array);
      }
    });
    snapshots.save({.step = step});
  }
  written.get();
  EXPECT_EQ(load_save(out.path(), *large).step, 1);
  const std::string loaded = state_digest(*large);
  EXPECT_EQ(loaded, digest_at(*large, 1));
}

TEST_F(HostSnapshots, FailedSaveInTheBackgroundThrowsAndKeepsTheSnapshot) {
  SaveFolder out(folder / "out", {});
  Snapshotter snapshots(*store, open());
  take(snapshots, *store, 1);
  const FileSizeLimit limit(100);
  EXPECT_THROW(snapshots.write_in_background(out).get(), Error);
  EXPECT_EQ(restored_step(snapshots, *store), 1);
}

TEST_F(HostSnapshots, HundredSnapshotsKeepResidentMemoryFlat) {
  const auto large = make_plain_store(*device, {{"a", {1 << 16}}});
  Snapshotter snapshots(*large, open());
  const auto resident_after = [&](int count) {
    for (int step = 0; step < count; ++step) {
      EXPECT_TRUE(snapshots.save({.step = step}));
      snapshots.wait();
    }
    return resident_bytes();
  };
  const std::optional<std::int64_t> before = resident_after(10);
  if (!before) GTEST_SKIP() << "this system does not report resident memory";
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer holds freed memory back";
#endif
  // One leaked copy would take 768 KiB, and a leaked header each time 1.6 MiB.
  EXPECT_LT(resident_after(100).value() - *before, 700 * kibibyte);
}

}  // namespace
}  // namespace headroom::testing
