#include "headroom/quantization/moments.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "headroom/core/adamw.hpp"
#include "headroom/lora/frozen_weights.hpp"
#include "support/adapters.hpp"
#include "support/files.hpp"
#include "support/plans.hpp"

namespace headroom::testing {
namespace {

using ::testing::Each;

struct Moments {
  std::vector<float> first;
  std::vector<float> second;

  bool operator==(const Moments&) const = default;
};

std::vector<float> part_of(const std::vector<float>& all, const Piece& piece) {
  return {all.begin() + piece.offset, all.begin() + piece.offset + piece.length};
}

Moments moments_of(ParameterStore& store) {
  Moments all;
  store.visit({.moments = true}, {}, [&](const Piece& piece) {
    for (const float value : to_host(store.device(), piece.first_moment))
      all.first.push_back(value);
    for (const float value : to_host(store.device(), piece.second_moment))
      all.second.push_back(value);
  });
  return all;
}

// What a store gives back for these moments.
Moments rounded(const Moments& moments, std::int64_t update = 0,
                const StoreFactory& make_store = store_with_8bit_moments()) {
  const auto device = make_test_device();
  const auto store = make_store(*device, {{"w", {std::ssize(moments.first)}}}, single_rank());
  store->begin_update(update);
  store->visit({}, {.moments = true}, [&](const Piece& piece) {
    upload(*device, part_of(moments.first, piece), piece.first_moment);
    upload(*device, part_of(moments.second, piece), piece.second_moment);
  });
  return moments_of(*store);
}

// Their sizes spread over so many halvings, down from `largest`.
Moments random_moments(std::int64_t count, float largest, float halvings) {
  Moments moments = {random_values(count, 1), random_values(count, 2)};
  for (float& value : moments.first) {
    value = std::copysign(largest * std::exp2(-halvings * std::abs(value)), value);
  }
  for (float& value : moments.second) value = largest * std::exp2(-2 * halvings * std::abs(value));
  return moments;
}

StoreFactory eight_bit_under(const cli::Plan& plan, const std::string& folder = "") {
  return store_with_8bit_moments(cli::variant_of(plan, folder).make_packed_store);
}

TEST(EightBitMoments, SmallGradientAmongLargeOnesStillMovesItsWeight) {
  const auto device = make_test_device();
  const auto store = store_with_8bit_moments()(*device, {{"w", {4096}}}, single_rank());
  std::vector<float> gradients(4096, 1);
  gradients[0] = 0;
  gradients[1] = 1e-4F;
  for (std::int64_t update = 1; update <= 500; ++update) {
    upload(*device, gradients, store->borrow("w", Access::gradient).gradient);
    apply_adamw(*store, {.learning_rate = 1e-3, .clip = 0}, update, /*norm=*/0);
  }
  const std::vector<float> weights = all_weights(*store);
  EXPECT_EQ(weights[0], 0);
  EXPECT_NEAR(weights[1], -0.5, 0.03);
  EXPECT_THAT(std::vector(weights.begin() + 2, weights.end()),
              Each(::testing::FloatNear(-0.5, 1e-4F)));
}

TEST(EightBitMoments, ValuesInRangeAreWithinOneLevel) {
  const Moments exact = random_moments(1001, 3, 15);
  const Moments kept = rounded(exact);
  EXPECT_NE(kept, exact);
  for (std::size_t i = 0; i < exact.first.size(); ++i) {
    ASSERT_NEAR(kept.first[i] / exact.first[i], 1, 0.125) << i;
    ASSERT_NEAR(kept.second[i] / exact.second[i], 1, 0.125) << i;
  }
}

TEST(EightBitMoments, ChangesFarSmallerThanALevelAddUp) {
  // It is a hundredth of the way from the level 1/2 to the level 9/16.
  constexpr float share = 0.5F + 0.01F / 16;
  std::vector<float> values(1 << 15, share);
  for (std::size_t i = 0; i < values.size(); i += 256) values[i] = 1;
  const Moments kept = rounded({values, values}, 1);
  for (const auto& moment : {kept.first, kept.second}) {
    EXPECT_NEAR(static_cast<double>(std::ranges::count(moment, 9.0F / 16)), 0.01 * 255 * 128, 60);
  }
  EXPECT_NE(kept.first, kept.second);
  EXPECT_NE(kept, rounded({values, values}, 2));
  EXPECT_EQ(kept, rounded({values, values}, 1));
}

TEST(EightBitMoments, SecondMomentIsNeverRoundedToZero) {
  const Moments kept = rounded({{1, 0, -1e-12F}, {1, 0, 1e-24F}});
  EXPECT_EQ(kept.first, std::vector<float>({1, 0, 0}));
  EXPECT_EQ(kept.second[1], 0);
  EXPECT_GT(kept.second[2], 0);
}

TEST(EightBitMoments, OverflowSpoilsNoNeighbour) {
  const Moments kept = rounded({{1, 1}, {std::numeric_limits<float>::infinity(), 1}});
  EXPECT_THAT(kept.second, Each(::testing::Lt(std::numeric_limits<float>::infinity())));
}

TEST(EightBitMoments, WritingWhatWasReadChangesNothing) {
  for (const float largest : {3e38F, 7.0F, 1e-9F, 1.1e-27F, 1e-40F}) {
    const Moments kept = rounded(random_moments(30001, largest, 20), 1);
    EXPECT_TRUE(rounded(kept, 2) == kept) << largest;
  }
}

TEST(EightBitMoments, OffloadingKeepsTheBitsOfEveryPiece) {
  const TemporaryFolder folder;
  // The host-code gate repeats a test for each mix of streams, so CUDA gets one short piece.
  const bool is_cuda = make_test_device()->type() == DeviceType::cuda;
  for (const std::int64_t count : {std::int64_t{1}, (is_cuda ? 0 : piece_elements) + 300}) {
    const Moments exact = {random_values(count, 1), std::vector<float>(count, 0.25F)};
    const Moments expected = rounded(exact);
    EXPECT_LT(relative_distance(expected.first, exact.first), 0.05);
    for (const cli::Place place : {cli::Place::host, cli::Place::disk}) {
      EXPECT_TRUE(rounded(exact, 0, eight_bit_under({.offload = place}, folder.path())) ==
                  expected);
    }
  }
}

TEST(EightBitMoments, TakeUnderAThirdOfTheBytesWhereverTheyLive) {
  const auto bytes = [](const StoreFactory& make_store, std::int64_t ranks) {
    const auto device = make_dry_device();
    const auto world = make_dry_communicator(static_cast<int>(ranks));
    const auto store = make_store(*device, gpt2::parameters_of({}), *world);
    return device->ledger().peak().by_kind.at(Kind::optimizer) +
           device->host_ledger().peak().by_kind.at(Kind::optimizer);
  };
  for (const cli::Place place : {cli::Place::none, cli::Place::host}) {
    for (const std::int64_t ranks : {1, 7}) {
      const cli::Plan plan = {.offload = place, .ranks = ranks};
      const auto share = static_cast<double>(bytes(eight_bit_under(plan), ranks)) /
                         static_cast<double>(bytes(cli::variant_of(plan).make_store, ranks));
      EXPECT_NEAR(share, 0.254, 0.001);
    }
  }
}

TEST(EightBitMoments, FrozenWeightOfTheStoreInsideStaysFrozen) {
  const auto make_packed = [](Device& on, std::vector<Parameter> list, Communicator& ranks,
                              MomentRoom room) {
    const std::vector<FrozenParameter> frozen = {{{"frozen", {2, 3}}, DType::float32}};
    return with_frozen_weights(packed_plain_store()(on, std::move(list), ranks, room),
                               load_frozen_weights(on, frozen, nullptr, ranks));
  };
  const auto device = make_dry_device();
  const auto store = store_with_8bit_moments(make_packed)(*device, {{"w", {4}}}, single_rank());
  EXPECT_TRUE(store->is_frozen("frozen"));
  EXPECT_FALSE(store->is_frozen("w"));
}

TEST(EightBitMoments, EachUpdateOfAnAdapterRoundsAnew) {
  Scenario scenario;
  scenario.make_store = store_with_8bit_moments();
  const auto after_update = [&](std::int64_t update) {
    const Training training(adapted(scenario, 2, DType::float32));
    ParameterStore& store = *training.store;
    store.visit({}, {.gradients = true}, [&](const Piece& piece) {
      upload(store.device(), random_values(piece.length, 1), piece.gradients);
    });
    apply_adamw(store, {.clip = 0}, update, /*norm=*/0);
    return moments_of(store);
  };
  EXPECT_NE(after_update(1), after_update(2));
}

}  // namespace
}  // namespace headroom::testing
