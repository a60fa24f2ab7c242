// The techniques together, as `finetune` joins them. The Python tests drive the program.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "headroom/core/io/save.hpp"
#include "headroom/host_snapshots/snapshot_file.hpp"
#include "headroom/host_snapshots/snapshotter.hpp"
#include "headroom/quantization/moments.hpp"
#include "support/adapters.hpp"
#include "support/files.hpp"
#include "support/long_tests.hpp"
#include "support/plans.hpp"
#include "support/thread_ranks.hpp"

namespace headroom::testing {
namespace {

std::int64_t gpt2_peak(const cli::Plan& plan) {
  return predicted_peak(
      under(plan, single_rank(), {.config = {}, .recipe = {.batch = 4, .seq = 1024}}));
}

TEST(Finetune, Gpt2MeetsItsMemoryTargets) {
  EXPECT_LT(gpt2_peak({4, "none", cli::Kernels::plain}), 7839 * mebibyte);
  EXPECT_LE(gpt2_peak({4, "block", cli::Kernels::plain}), 3100 * mebibyte);
  EXPECT_LE(gpt2_peak({1, "none", cli::Kernels::lean}), 2650 * mebibyte);
  EXPECT_LE(gpt2_peak({1, "block", cli::Kernels::lean}), 2050 * mebibyte);
}

// An adapter, unless its rank is 0, and the form of the frozen weights.
struct Lora {
  std::int64_t rank = 0;
  DType frozen = DType::float32;
  bool is_nf4 = false;

  Scenario on(const Scenario& scenario, cli::Streaming streaming = {}) const {
    return rank > 0 ? adapted(scenario, rank, frozen, streaming, is_nf4) : scenario;
  }
};

// Seeded draws of shapes and plans.
class Draws {
 public:
  explicit Draws(int seed) : random_(seed) {}

  std::int64_t up_to(float most) {
    return 1 + static_cast<std::int64_t>(random_.uniform(count_++) * most);
  }

  Scenario scenario() {
    const std::int64_t heads = up_to(3);
    return {.config = {1 + up_to(90), 40, heads * (2 + up_to(7)), up_to(5), heads, up_to(40)},
            .recipe = {.batch = up_to(5), .seq = up_to(40), .dropout = up_to(2) == 1 ? 0.1F : 0},
            // Every even step starts with a full-length example, so each leg meets its prediction.
            .targets = {40, up_to(40), 40, 0, 40, up_to(40)}};
  }

  cli::Plan plan() {
    constexpr std::array schedules = {"none", "block", "sqrt", "1", "2", "9"};
    return {up_to(4), schedules.at(up_to(6) - 1),
            up_to(3) == 1 ? cli::Kernels::plain : cli::Kernels::lean};
  }

  cli::Plan plan_on_ranks() {
    constexpr std::array places = {cli::Place::none, cli::Place::host, cli::Place::disk};
    cli::Plan drawn = plan();
    drawn.offload = places.at(up_to(3) - 1);
    drawn.ranks = up_to(4);
    if (drawn.checkpointing != "none") drawn.offload_activations = places.at(up_to(3) - 1);
    return drawn;
  }

  Lora lora() {
    constexpr std::array dtypes = {DType::float32, DType::bfloat16, DType::float16};
    return {up_to(5), dtypes.at(up_to(3) - 1)};
  }

 private:
  Random random_;
  int count_ = 0;
};

TEST(Finetune, EveryPlanIsPredictedAndGivesThePlainGradient) {
  for (int seed = 0; seed < 24; ++seed) {
    Draws draws(seed);
    const Scenario plain = draws.scenario();
    const cli::Plan plan = draws.plan();
    SCOPED_TRACE(seed);

    const Scenario planned = under(plan, single_rank(), plain);
    EXPECT_EQ(measured_peak(planned), predicted_peak(planned));
    EXPECT_LT(relative_distance(Training(planned).gradient(), Training(plain).gradient()), 1e-5);
  }
}

// Two steps of a run that is stopped, and goes on under another plan.
struct Leg {
  cli::Plan plan;
  std::int64_t first_step = 0;
  bool saves = false;
  bool snapshots = false;
  bool has_8bit_moments = false;
  bool has_other_blocks = false;  // Several ranks cut those moments elsewhere, and round otherwise.
};

// A later leg starts from the snapshot if it keeps snapshots, and otherwise from the save.
std::vector<double> run_leg(const Leg& leg, Training& training, const TemporaryFolder& folder) {
  ParameterStore& store = *training.store;
  Position& position = training.trainer.position;
  const bool is_dry = training.device->is_dry();
  std::optional<Snapshotter> snapshots;
  if (leg.snapshots) {
    snapshots.emplace(
        store, is_dry ? nullptr
                      : std::make_shared<SnapshotFile>("leg", store.communicator(), folder.path()));
  }
  if (leg.first_step > 0) {
    if (!snapshots) load_save(folder.path(), store);  // It tells the position to rank 0 alone.
    const SaveInfo info =
        (snapshots ? snapshots->restore() : read_save_info(folder.path())).value_or(SaveInfo());
    position = {info.step, info.updates};
  }

  std::vector<double> losses;
  for (int step = 0; step < (is_dry ? 1 : 2); ++step) {
    losses.push_back(training.trainer.step().loss);
    if (!snapshots) continue;
    snapshots->wait();  // So that none is skipped.
    snapshots->save({position.step, position.updates});
  }
  if (leg.saves) write_save(folder.path(), store, {position.step, position.updates});
  return losses;
}

// Runs a leg under a cap of exactly its prediction.
void check_leg(const Leg& leg, Scenario scenario, const Lora& lora, const TemporaryFolder& folder,
               const std::vector<double>& plain_losses) {
  const cli::Variant variant = cli::variant_of(leg.plan, folder.path());
  scenario.parts = variant.parts;
  scenario.step = variant.step;
  scenario.make_store = leg.has_8bit_moments ? store_with_8bit_moments(variant.make_packed_store)
                                             : variant.make_store;
  scenario = lora.on(scenario, {variant.streaming.from, /*slab_bytes=*/600});
  // In bfloat16, another order of a sum can tip a value to its neighbour, which is 0.4% away.
  const double tolerance =
      leg.has_other_blocks || scenario.recipe.precision == DType::bfloat16 ? 2e-4 : 2e-5;
  const auto dry_ranks = make_dry_communicator(static_cast<int>(leg.plan.ranks));
  scenario.ranks = dry_ranks.get();
  Training dry(scenario, make_dry_device());
  run_leg(leg, dry, folder);

  on_ranks(static_cast<int>(leg.plan.ranks), [&](Communicator& ranks) {
    SCOPED_TRACE(fmt::format("seed {}, rank {}, from step {}: {}", scenario.recipe.seed,
                             ranks.rank(), leg.first_step, cli::flags_of(leg.plan)));
    Scenario own = scenario;
    own.ranks = &ranks;
    auto device = make_test_device();
    device->ledger().set_cap(dry.device->ledger().peak_bytes());
    Training training(own, std::move(device));
    const std::vector<double> losses = run_leg(leg, training, folder);
    for (std::size_t i = 0; i < losses.size(); ++i) {
      const double expected = plain_losses.at(leg.first_step + i);
      EXPECT_NEAR(losses[i], expected, tolerance * expected) << "at step " << leg.first_step + i;
    }
    if (ranks.rank() > 0) return;
    EXPECT_EQ(training.device->ledger().peak().by_name, dry.device->ledger().peak().by_name);
    EXPECT_EQ(training.device->host_ledger().peak_bytes(), dry.device->host_ledger().peak_bytes());
  });
}

TEST(Finetune, AllTechniquesCompose) {
  // The host-code gate repeats a test for each mix of streams, so CUDA gets few draws.
  const int usual_seeds = make_test_device()->type() == DeviceType::cuda ? 2 : 24;
  const int seeds = long_tests() ? 60 : usual_seeds;
  for (int seed = 0; seed < seeds; ++seed) {
    Draws draws(100 + seed);
    Scenario plain = draws.scenario();
    plain.recipe.seed = seed;
    plain.recipe.optimizer = {1e-3, 0.1, 0.5};  // Fast enough for a lost update to show.

    const bool from_snapshot = seed % 2 == 0;
    Leg first = {draws.plan_on_ranks(), 0, !from_snapshot || draws.up_to(2) == 1,
                 from_snapshot || draws.up_to(2) == 1};
    Leg second = {draws.plan_on_ranks(), 2, draws.up_to(2) == 1, from_snapshot};
    if (from_snapshot) second.plan.ranks = first.plan.ranks;  // Each rank keeps its own slice.

    Lora lora = seed % 5 == 1 || seed % 5 == 2 ? draws.lora() : Lora();
    lora.is_nf4 = seed % 5 == 1;
    if (seed % 3 == 1) {
      // Plain and lean kernels round to bfloat16 at different places, so all runs take the same.
      plain.recipe.precision = DType::bfloat16;
      // With a few tokens, one value that tips would be most of the difference in the loss.
      plain.recipe.batch = 5;
      plain.recipe.seq = 40;
      second.plan.kernels = first.plan.kernels;
      plain = under({plain.recipe.batch, "none", first.plan.kernels}, single_rank(), plain);
    }
    if (seed % 7 == 0 || seed % 7 == 1 || seed % 7 == 4) {
      plain.make_store = store_with_8bit_moments();
      first.has_8bit_moments = second.has_8bit_moments = true;
      first.has_other_blocks = first.plan.ranks > 1;
      second.has_other_blocks = first.has_other_blocks || second.plan.ranks > 1;
    }
    const std::vector<double> losses = Training(lora.on(plain)).losses(4);

    const TemporaryFolder folder;
    check_leg(first, plain, lora, folder, losses);
    check_leg(second, plain, lora, folder, losses);
  }
}

}  // namespace
}  // namespace headroom::testing
