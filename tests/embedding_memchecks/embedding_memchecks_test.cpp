// The saving, the table and its cache. The checks and the store on disk have files of their own.

#include <array>
#include <cmath>
#include <future>
#include <map>
#include <numeric>
#include <stdexcept>

#include "embedding_memchecks/rig.hpp"
#include "headroom/core/random.hpp"
#include "headroom/embedding_memchecks/half_rows.hpp"
#include "headroom/embedding_memchecks/program/zipf.hpp"

namespace headroom::embedding {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::make_test_device;
using ::testing::ThrowsMessage;
using testing::to_device;
using testing::to_host;

// The saving

std::int64_t peak_of(Device& device, const Layout& layout, const Options& options,
                     DType dtype = DType::float32) {
  MemoryStore store(layout, 0, dtype);
  EmbeddingTables tables(device, store, options);
  Bags bags = {{layout.rows() - 1}, Ids(options.most_bags + 1, 1)};
  bags.offsets[0] = 0;
  tables.prefetch(bags.batch());
  tables.backward(tables.forward());
  tables.flush();
  return device.ledger().peak_bytes();
}

TEST(EmbeddingMemchecks, EightGibibytesTrainInSixtyFourMebibytesAsPredicted) {
  const Layout huge = {{{"items", 1 << 25}}, 64};
  const Options whole = {.cache_rows = 1 << 25, .most_ids = 8192, .most_bags = 1024};
  const Options cached = {.cache_rows = 1 << 17, .most_ids = 8192, .most_bags = 1024};
  const auto real = make_test_device();
  const auto dry = make_dry_device();
  EXPECT_GT(peak_of(*make_dry_device(), huge, whole), 8 * gibibyte);
  EXPECT_LE(peak_of(*real, huge, cached), 64 * mebibyte);
  EXPECT_EQ(peak_of(*dry, huge, cached), real->ledger().peak_bytes());
  EXPECT_EQ(dry->host_ledger().peak_bytes(), real->host_ledger().peak_bytes());
}

TEST(EmbeddingMemchecks, PeakFollowsTheFormulaAndNotTheTable) {
  constexpr std::int64_t dim = 7;
  const Options options = {.cache_rows = 1000, .most_ids = 300, .most_bags = 11};
  const auto device = make_dry_device();
  const std::int64_t peak = peak_of(*device, {{{"small", 5000}}, dim}, options);
  const Usage usage = device->ledger().peak();
  EXPECT_EQ(usage.by_kind.at(Kind::cache), (1000 + 2 * 300) * 4 * (dim + 1));
  EXPECT_EQ(usage.by_kind.at(Kind::staging), 300 * 4 * (dim + 2));
  EXPECT_EQ(peak_of(*make_dry_device(), {{{"large", std::int64_t{1} << 40}}, dim}, options), peak);
}

// The table

TEST(EmbeddingMemchecks, LastRowOfAHugeTableIsItsOwn) {
  for (const std::int64_t rows : {std::int64_t{1} << 25, (std::int64_t{1} << 32) + 4}) {
    Rig rig({{{"items", rows}}, 64}, {.cache_rows = 8, .learning_rate = 1});
    Floats expected = fresh(rows - 1, 64);
    expected.pop_back();
    EXPECT_EQ(rig.train({{rows - 1}}), expected);
    EXPECT_FLOAT_EQ(rig.flushed(rows - 1)[63], expected[63] - 1);
    EXPECT_EQ(rig.flushed(3), fresh(3, 64));
    expect_refusal(rig, {{rows}}, HasSubstr(std::to_string(rows - 1)));
  }
}

TEST(EmbeddingMemchecks, EmptyBagGivesZeros) {
  for (const Pooling pooling : {Pooling::sum, Pooling::mean}) {
    Rig rig(hundred, {.pooling = pooling});
    const Floats row = fresh(5);
    EXPECT_THAT(rig.train({{5}, {0, 0, 1, 1}}),
                ElementsAre(0, 0, 0, row[0], row[1], row[2], 0, 0, 0));
    EXPECT_THAT(rig.train({}), ElementsAre(0, 0, 0));
  }
}

TEST(EmbeddingMemchecks, DuplicatesMakeOneUpdateFromTheirSum) {
  Rig rig(hundred, {.learning_rate = 1});
  rig.train({{7, 7}});
  const Floats start = fresh(7);
  EXPECT_THAT(rig.flushed(7), ElementsAre(start[0] - 1, start[1] - 1, start[2] - 1, 4));
}

TEST(EmbeddingMemchecks, RowWithMoreLookupsThanAShareGetsOneUpdate) {
  Rig rig(hundred, {.most_ids = 101, .learning_rate = 1});
  Ids ids(101, 7);
  ids[0] = 1;
  rig.train({ids});
  EXPECT_EQ(rig.flushed(7).back(), 100 * 100);
}

TEST(EmbeddingMemchecks, FirstTouchDoesNotDependOnOrder) {
  Rig first(hundred, {.cache_rows = 2});
  Rig second(hundred, {.cache_rows = 2});
  const std::array rising = {first.look_up({{1}}), first.look_up({{2}})};
  const std::array falling = {second.look_up({{2}}), second.look_up({{1}})};
  EXPECT_THAT(rising, ElementsAre(falling[1], falling[0]));
  EXPECT_NE(rising[0], rising[1]);
}

TEST(EmbeddingMemchecks, CallOutOfOrderIsRefused) {
  Rig rig(hundred, {});
  const Bags bags = {{1}};
  const Tensor gradient = to_device(*rig.device, {1, 1, 1}, {1, 3});
  EXPECT_THROW(rig.tables.forward(), std::logic_error);
  EXPECT_THROW(rig.tables.backward(gradient), std::logic_error);
  rig.look_up(bags);
  EXPECT_THROW(rig.tables.backward(gradient.slice(0, {1, 2})), std::invalid_argument);
  rig.tables.backward(gradient);
  EXPECT_THROW(rig.tables.backward(gradient), std::logic_error);
  rig.look_up(bags);
  rig.tables.prefetch(bags.batch());
  rig.tables.prefetch(bags.batch());
  EXPECT_THROW(rig.tables.prefetch(bags.batch()), std::logic_error);
  EXPECT_THROW(rig.tables.backward(gradient), std::logic_error);  // Its rows are no longer in use.
}

// The cache

TEST(EmbeddingMemchecks, TwoSlotsServeFiveIds) {
  Rig small(hundred, {.cache_rows = 2});
  Rig whole(hundred, {.cache_rows = 100});
  for (const Ids& ids : {Ids{1, 2, 3, 4, 5}, {5, 6, 7, 8, 1}, {9}, {9}, {1, 2, 3, 4, 5}}) {
    EXPECT_EQ(small.train({ids}), whole.train({ids}));
  }
  for (std::int64_t key = 1; key <= 9; ++key) EXPECT_EQ(small.flushed(key), whole.flushed(key));
  EXPECT_GE(small.tables.counts().spills, 3);
  EXPECT_EQ(whole.tables.counts().spills, 0);
}

TEST(EmbeddingMemchecks, CacheEvictsTheLeastRecentlyUsedRow) {
  Rig rig(hundred, {.cache_rows = 8});
  for (const std::int64_t id : {0, 1, 2, 3, 4, 5, 6, 7, 0, 8}) rig.look_up({{id}});
  rig.look_up({{0, 2, 3, 4, 5, 6, 7, 8}});
  EXPECT_EQ(rig.tables.counts().misses, 9);
  EXPECT_EQ(rig.tables.counts().hits, 9);
  rig.tables.flush();
  EXPECT_EQ(rig.tables.counts().write_backs, 0);  // Nothing changed.
}

TEST(EmbeddingMemchecks, PrefetchLeavesTheRowsInUse) {
  Rig rig(hundred, {.cache_rows = 1, .learning_rate = 1});
  rig.look_up({{1}});
  rig.tables.prefetch(Bags{{2}}.batch());
  rig.tables.backward(to_device(*rig.device, {1, 1, 1}, {1, 3}));
  EXPECT_EQ(to_host(*rig.device, rig.tables.forward()), fresh_weights(2));
  EXPECT_EQ(rig.flushed(1)[0], fresh(1)[0] - 1);
  EXPECT_EQ(rig.flushed(2), fresh(2));
}

// Its writes wait until the test lets them through, or fail.
struct SlowStore : MemoryStore {
  using MemoryStore::MemoryStore;
  void write(std::span<const std::int64_t> keys, std::span<const float> records) override {
    if (gate.wait_for(std::chrono::seconds(20)) != std::future_status::ready) throw Error("stuck");
    gate.get();
    MemoryStore::write(keys, records);
  }
  std::promise<void> opener;
  std::shared_future<void> gate = opener.get_future();
};

TEST(EmbeddingMemchecks, RowOnItsWayOutIsNotReadStale) {
  Rig<SlowStore> rig(hundred, {.cache_rows = 0, .learning_rate = 1});
  for (const std::int64_t id : {1, 2, 3}) rig.train({{id}});  // The last evicts row 1, and goes on.
  rig.tables.prefetch(Bags{{1}}.batch());
  rig.store.opener.set_value();
  EXPECT_EQ(to_host(*rig.device, rig.tables.forward())[0], fresh(1)[0] - 1);
}

TEST(EmbeddingMemchecks, FailedWriteBackIsNeverForgotten) {
  Rig<SlowStore> rig(hundred, {.cache_rows = 0});
  for (const std::int64_t id : {1, 2, 3}) rig.train({{id}});
  rig.store.opener.set_exception(std::make_exception_ptr(Error("no space")));
  const auto fails = ThrowsMessage<Error>("no space");
  EXPECT_THAT([&] { rig.tables.flush(); }, fails);
  EXPECT_THAT([&] { rig.tables.flush(); }, fails);
  for (int n = 0; n < 3; ++n) EXPECT_THAT([&] { rig.train({{1}}); }, fails);
}

// Rows of float16

TEST(HalfRows, CacheFollowsTheFormulaAsPredicted) {
  const Layout layout = {{{"items", 5000}}, 63};
  const Options options = {.cache_rows = 1000, .most_ids = 300, .most_bags = 11};
  const auto real = make_test_device();
  EXPECT_EQ(peak_of(*real, layout, options, DType::float16),
            peak_of(*make_dry_device(), layout, options, DType::float16));
  EXPECT_EQ(real->ledger().peak().by_kind.at(Kind::cache), (1000 + 2 * 300) * (2 * 63 + 4));
}

TEST(HalfRows, RoundingChoosesANeighbourInProportion) {
  for (std::uint16_t bits = 0; bits < 0x7bff; ++bits) {
    Float16 low = {};
    low.bits = bits;
    Float16 high = {};
    high.bits = bits + 1;
    const float value = low + (high - low) / 4;
    const Floats results = {round_at_random(value, 0.24F),  round_at_random(value, 0.25F),
                            round_at_random(-value, 0.74F), round_at_random(-value, 0.75F),
                            round_at_random(low, 0),        round_at_random(low, 0.99F)};
    ASSERT_EQ(results, (Floats{high, low, -low, -high, low, low})) << bits;
  }
}

TEST(HalfRows, NoUpdateMakesAWeightInfinite) {
  for (const Rounding rounding : {Rounding::stochastic, Rounding::nearest}) {
    Rig rig(hundred, {.learning_rate = 1e6F}, DType::float16, rounding);
    rig.train({{7}});
    EXPECT_THAT(rig.flushed(7), ElementsAre(-65504, -65504, -65504, 1));
  }
  EXPECT_TRUE(std::isnan(static_cast<float>(round_at_random(NAN, 0.5F))));
}

TEST(HalfRows, SmallUpdatesAddUpUnlessRoundedToNearest) {
  constexpr std::int64_t dim = 1024;
  // Adagrad has seen so much that each update is 0.0001, and its state no longer changes.
  Floats start(dim + 1, 1);
  start.back() = 1e8F;
  const auto after_100_updates = [&](Rounding rounding) {
    Rig rig({{{"items", 1}}, dim}, {.learning_rate = 1}, DType::float16, rounding);
    rig.store.write(Ids{0}, start);
    for (int i = 0; i < 100; ++i) rig.train({{0}});
    return rig.flushed(0);
  };
  EXPECT_EQ(after_100_updates(Rounding::nearest), start);
  Floats weights = after_100_updates(Rounding::stochastic);
  weights.pop_back();
  EXPECT_NEAR(std::accumulate(weights.begin(), weights.end(), 0.0) / dim, 0.99, 0.0003);
  // With the same chances at every update, most would stay at 1 and the rest fall to 0.95.
  EXPECT_THAT(weights, ::testing::Each(::testing::FloatNear(0.99F, 0.009F)));
}

TEST(HalfRows, NoOtherDtypeIsTaken) {
  EXPECT_THAT([] { MemoryStore(hundred, 0, DType::bfloat16); },
              ThrowsMessage<InputError>(HasSubstr("bfloat16")));
}

// The sample's data

TEST(EmbeddingMemchecks, IdsFollowZipfsLaw) {
  constexpr int draws = 10000;
  for (const double exponent : {0.0, 1.0, 1.2}) {
    const Zipf zipf(4, exponent);
    std::map<std::int64_t, double> shares;
    for (int i = 0; i < draws; ++i) shares[zipf.draw(Random(1).at(i))] += 1.0 / draws;
    double total = 0;
    for (int k = 1; k <= 4; ++k) total += std::pow(k, -exponent);
    ASSERT_EQ(shares.size(), 4);
    for (const auto& [k, share] : shares) EXPECT_NEAR(share, std::pow(k, -exponent) / total, 0.015);
  }
}

}  // namespace
}  // namespace headroom::embedding
