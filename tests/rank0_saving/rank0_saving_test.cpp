// Sharding and saving, on ranks that are threads. tests/rank0_saving/test_ranks.py runs real
// processes.

#include <gmock/gmock.h>

#include <vector>

#include "headroom/core/io/save.hpp"
#include "headroom/rank0_saving/gathered_state.hpp"
#include "headroom/rank0_saving/sharded_store.hpp"
#include "support/files.hpp"
#include "support/plans.hpp"
#include "support/thread_ranks.hpp"

namespace headroom::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

// The weights and both moments, on rank 0.
std::vector<std::vector<float>> whole_state(ParameterStore& store) {
  std::vector<std::vector<float>> state(3);
  copy_from_store(store, StateExtent::weights_and_moments, [&](const HostPiece& piece) {
    auto& array = state[static_cast<int>(piece.array)];
    array.insert(array.end(), piece.values.begin(), piece.values.end());
  });
  return state;
}

std::int64_t state_bytes(const Usage& usage) {
  return usage.by_kind.at(Kind::parameters) + usage.by_kind.at(Kind::gradients) +
         usage.by_kind.at(Kind::optimizer);
}

const Scenario eventful = {
    .recipe = {.batch = 5, .seq = 13, .dropout = 0.1F, .optimizer = {1e-3, 0.1, 0.5}}};

TEST(Rank0Saving, RanksGiveTheLossesOfOneRank) {
  const std::vector<double> expected = Training(eventful).losses(5);
  for (const int size : {2, 3, 4, 7}) {  // 7 is more than the batch.
    for (const cli::Plan& plan :
         {cli::Plan{5}, {1, "block", cli::Kernels::lean}, {2, "1", cli::Kernels::plain}}) {
      on_ranks(size, [&](Communicator& ranks) {
        EXPECT_THAT(Training(under(plan, ranks, eventful)).losses(5),
                    Pointwise(DoubleNear(1e-5 * expected.back()), expected));
      });
    }
  }
}

TEST(Rank0Saving, EachRankHoldsItsShareAndRank0IsPredicted) {
  const Scenario tiny = {.config = gpt2::config_of_shape("tiny"), .recipe = {4, 13}};
  const std::int64_t whole_bytes = 16 * gpt2::parameter_count(tiny.config);
  const std::int64_t predicted = predicted_peak(under({4}, *make_dry_communicator(3), tiny));
  EXPECT_LT(predicted, predicted_peak(tiny) * 2 / 3);

  on_ranks(3, [&](Communicator& ranks) {
    Training training(under({4}, ranks, tiny));
    training.losses(2);
    const Usage peak = training.device->ledger().peak();
    EXPECT_LE(state_bytes(peak), whole_bytes / 3 * 101 / 100);
    EXPECT_LE(peak.bytes, predicted);
    EXPECT_TRUE(ranks.rank() > 0 || peak.bytes == predicted);
  });
}

TEST(Rank0Saving, Gpt2OnFourRanksPeaksUnder900MiB) {
  for (const cli::Kernels kernels : {cli::Kernels::plain, cli::Kernels::lean}) {
    const auto ranks = make_dry_communicator(4);
    EXPECT_LT(
        predicted_peak(under({4, "block", kernels}, *ranks, {.config = {}, .recipe = {4, 256}})),
        900 * mebibyte);
  }
}

TEST(Rank0Saving, StreamingHasNoSpikeWhateverTheModel) {
  for (const char* shape : {"small", "xl"}) {
    const auto ranks = make_dry_communicator(4);
    const Scenario scenario = {.config = gpt2::config_of_shape(shape), .recipe = {4, 256}};
    Training training(under({4, "block", cli::Kernels::lean}, *ranks, scenario), make_dry_device());
    training.losses(1);
    const Ledger& host = training.device->host_ledger();
    const std::int64_t device_peak = training.device->ledger().peak_bytes();
    const std::int64_t host_before = host.live_bytes();

    write_save({}, *training.store, {});
    EXPECT_EQ(training.device->ledger().peak_bytes(), device_peak);
    EXPECT_EQ(host.peak_bytes() - host_before, 4 * mebibyte);
    gather_state(*training.store, Keepers::rank_0);
    EXPECT_EQ(host.peak_bytes() - host_before,
              4 * mebibyte + 12 * gpt2::parameter_count(scenario.config));
  }
}

TEST(Rank0Saving, RunThatJustFitsAlsoSaves) {
  const TemporaryFolder folder;
  const std::int64_t cap = predicted_peak(under({5}, *make_dry_communicator(2)));
  on_ranks(2, [&](Communicator& ranks) {
    Training training(under({5}, ranks));
    training.device->ledger().set_cap(cap);
    training.losses(1);
    write_save(folder.path(), *training.store, {.step = 1});
    EXPECT_FALSE(training.device->host_ledger().peak().by_name.contains("gathered_state"));
  });
  EXPECT_EQ(read_save_info(folder.path())->step, 1);
}

TEST(Rank0Saving, GatheringGivesTheStateToItsKeepers) {
  const std::vector<float> expected = all_weights(*Training({}).store);
  on_ranks(3, [&](Communicator& ranks) {
    const Training training(under({5}, ranks));
    EXPECT_EQ(gather_state(*training.store, Keepers::rank_0).empty(), ranks.rank() > 0);

    const GatheredState state = gather_state(*training.store, Keepers::every_rank);
    std::vector<float> weights;
    for (const Parameter& parameter : training.store->parameters()) {
      const auto values = state.at(parameter.name).span();
      weights.insert(weights.end(), values.begin(), values.end());
    }
    EXPECT_EQ(weights, expected);
  });
}

TEST(Rank0Saving, SaveOpensBitForBitOnAnyNumberOfRanks) {
  const TemporaryFolder folder;
  std::vector<std::vector<float>> saved;
  on_ranks(4, [&](Communicator& ranks) {
    Training training(under({5}, ranks, eventful));
    training.losses(2);
    write_save(folder.path(), *training.store, {.step = 2});
    auto state = whole_state(*training.store);
    if (ranks.rank() == 0) saved = std::move(state);
  });
  ASSERT_EQ(std::ssize(saved.at(2)), gpt2::parameter_count(odd_config));

  for (const int size : {1, 3}) {
    on_ranks(size, [&](Communicator& ranks) {
      const Training training(under({5}, ranks));
      EXPECT_EQ(load_save(folder.path(), *training.store).step, ranks.rank() == 0 ? 2 : 0);
      const auto state = whole_state(*training.store);
      EXPECT_TRUE(ranks.rank() > 0 || state == saved);
    });
  }
}

TEST(Rank0Saving, NormIsGlobal) {
  on_ranks(2, [](Communicator& ranks) {
    const auto device = make_test_device();
    const auto store = make_sharded_store(*device, {{"w", {2}}}, ranks);
    store->visit({}, {.gradients = true}, [&](const Piece& piece) {
      upload(*device, {piece.offset == 0 ? 3.0F : 4.0F}, piece.gradients);
    });
    EXPECT_EQ(gradient_norm(*store), 5);
  });
}

// Slices in 8 bits would otherwise round with the same random numbers in every update.
TEST(Rank0Saving, StoreOfTheSlicesIsToldEachUpdate) {
  struct Listener final : ParameterStore {
    Listener(Device& on, std::int64_t& last) : ParameterStore(on, {}), told(last) {}
    Borrowed borrow(const std::string& /*name*/, Access /*access*/) override { return {}; }
    void begin_update(std::int64_t update) override { told = update; }
    void visit_pieces(Arrays /*reads*/, Arrays /*writes*/, const Visitor& /*visitor*/) override {}

    std::int64_t& told;
  };
  std::int64_t told = 0;
  const auto device = make_dry_device();
  const auto store = make_sharded_store(*device, {{"w", {2}}}, single_rank(),
                                        [&](Device& on, const std::vector<Parameter>& /*slices*/) {
                                          return std::make_unique<Listener>(on, told);
                                        });
  apply_adamw(*store, {}, 7, 0);
  EXPECT_EQ(told, 7);
}

// One update of a parameter, in which the ranks' gradients add up to the same for any number.
std::vector<float> weights_after_update(Communicator& ranks, std::int64_t count) {
  const auto device = make_test_device();
  const auto store = make_sharded_store(*device, {{"w", {1, count}}}, ranks);
  const std::vector<float> start = random_values(count, 1);
  copy_to_store(*store, StateExtent::weights, [&](const HostPiece& piece) {
    std::copy_n(start.begin() + piece.offset, piece.values.size(), piece.values.begin());
  });
  {
    const Borrowed lent = store->borrow("w", Access::weight_and_gradient);
    EXPECT_EQ(to_host(*device, lent.weight), start);
    std::vector<float> gradient(count);
    for (std::int64_t i = ranks.rank(); i < count; i += ranks.size()) gradient[i] = start[i];
    upload(*device, gradient, lent.gradient);
  }
  apply_adamw(*store, {.learning_rate = 0.1, .weight_decay = 1, .clip = 0, .epsilon = 1}, 1,
              gradient_norm(*store));
  return to_host(*device, store->borrow("w", Access::weight).weight);
}

TEST(Rank0Saving, UnevenSlicesGiveTheOneRankResult) {
  // 57 elements; fewer elements than ranks; and slices of which only the first has two pieces.
  for (const auto& [count, size] :
       {std::pair<std::int64_t, int>{57, 5}, {57, 7}, {3, 5}, {2 * piece_elements + 1, 2}}) {
    const std::vector<float> expected = weights_after_update(single_rank(), count);
    on_ranks(size, [&, elements = count](Communicator& ranks) {
      EXPECT_LT(relative_distance(weights_after_update(ranks, elements), expected), 1e-7);
    });
  }
}

}  // namespace
}  // namespace headroom::testing
