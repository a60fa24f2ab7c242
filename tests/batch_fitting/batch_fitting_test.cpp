// The planner, the gate and the limits. The Python tests drive the programs.

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "headroom/batch_fitting/memory_gate.hpp"
#include "headroom/batch_fitting/planner.hpp"
#include "headroom/batch_fitting/program/planted_buffer.hpp"
#include "headroom/batch_fitting/program/trial_and_error.hpp"
#include "headroom/core/system_memory.hpp"
#include "support/files.hpp"
#include "support/plans.hpp"

namespace headroom::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Planner, LargestBatchFitsAndOneMoreDoesNot) {
  for (const std::int64_t answer : {0, 1, 2, 7, 8, 1000, 65535, 65536}) {
    int questions = 0;
    const auto bytes_of = [&](std::int64_t batch) {
      EXPECT_TRUE(batch >= 1 && batch <= 65536) << batch;
      ++questions;
      return 100 + 10 * batch;
    };
    EXPECT_EQ(largest_batch_within(100 + 10 * answer, 65536, bytes_of), answer);
    EXPECT_LE(questions, 33);
    EXPECT_EQ(largest_batch_within(109 + 10 * answer, 65536, bytes_of), answer);
  }
}

TEST(Planner, MicroBatchesShareTheRowsEvenly) {
  EXPECT_THAT(even_micro_batches(1), ElementsAre(1));
  EXPECT_THAT(even_micro_batches(10), ElementsAre(1, 2, 3, 4, 5, 10));
}

// Neither the costs nor the bytes of these setups follow any order.
TEST(Planner, FindsWhatTryingEveryPlanFinds) {
  int spaces_with_no_fit = 0;
  for (int seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    auto below = [seed, i = 0](float end) mutable {
      return static_cast<std::int64_t>(Random(seed).uniform(i++) * end);
    };
    PlanSpace space = {.rows = 1 + below(60)};
    space.micro_batches = even_micro_batches(space.rows);
    std::vector<std::pair<std::int64_t, std::int64_t>> fixed_and_per_row(1 + below(8));
    for (auto& bytes : fixed_and_per_row) {
      bytes = {below(300), below(20)};
      space.setups.push_back({static_cast<double>(below(40)), static_cast<double>(below(5))});
    }
    const auto bytes_of = [&](std::size_t setup, std::int64_t size) {
      return fixed_and_per_row[setup].first + fixed_and_per_row[setup].second * size;
    };
    const std::int64_t budget = below(400);

    std::optional<double> best_cost;
    std::int64_t least_bytes = std::numeric_limits<std::int64_t>::max();
    for (std::size_t setup = 0; setup < space.setups.size(); ++setup) {
      for (std::int64_t size = 1; size <= space.rows; ++size) {
        const auto passes = static_cast<double>(divide_up(space.rows, size));
        const double cost = space.setups[setup].step_cost + passes * space.setups[setup].pass_cost;
        least_bytes = std::min(least_bytes, bytes_of(setup, size));
        if (bytes_of(setup, size) <= budget) best_cost = std::min(cost, best_cost.value_or(cost));
      }
    }

    const PlanSearch search = find_fastest_plan(space, budget, bytes_of);
    ASSERT_EQ(search.fastest.has_value(), best_cost.has_value());
    if (best_cost) {
      EXPECT_EQ(search.fastest->cost, *best_cost);
      EXPECT_LE(bytes_of(search.fastest->setup, search.fastest->micro_batch), budget);
    } else {
      EXPECT_EQ(std::ranges::min(search.tried, {}, &TriedPlan::bytes).bytes, least_bytes);
      ++spaces_with_no_fit;
    }
  }
  EXPECT_GT(spaces_with_no_fit, 50);
}

TEST(Planner, RefusesASpaceThatItCannotSearch) {
  for (const PlanSpace& space : {PlanSpace{4, {1}, {}}, PlanSpace{4, {}, {{}}},
                                 PlanSpace{4, {0, 1}, {{}}}, PlanSpace{4, {2, 1}, {{}}}}) {
    EXPECT_THROW(find_fastest_plan(space, 1, {}), std::invalid_argument);
  }
}

TEST(TrialAndError, HalvesOnOutOfMemoryAlone) {
  std::vector<std::int64_t> tried;
  const auto fitting = [&](std::int64_t most) {
    tried.clear();
    return [&, most](std::int64_t size) {
      tried.push_back(size);
      if (size > most) throw OutOfMemory("device", Kind::activations, "logits", size, {}, most);
    };
  };
  EXPECT_EQ(halve_until_it_fits(12, fitting(5)), 3);
  EXPECT_THAT(tried, ElementsAre(12, 6, 3));
  EXPECT_THROW(halve_until_it_fits(5, fitting(0)), OutOfMemory);
  EXPECT_THAT(tried, ElementsAre(5, 2, 1));

  const auto fails_once = [](std::int64_t size) {
    if (size == 4) throw Error("the disk is full");
  };
  EXPECT_THROW(halve_until_it_fits(4, fails_once), Error);
}

TEST(Budgets, AStepThatRunsOutLeavesNoTraceAndASmallerPlanRuns) {
  const Scenario smaller = under({1, "none", cli::Kernels::lean}, single_rank());
  const std::vector<double> expected = Training(smaller).losses(2);

  Training training(under({5, "none", cli::Kernels::lean}, single_rank()));
  Ledger& ledger = training.device->ledger();
  const Usage before = ledger.live();
  ledger.set_cap(predicted_peak(smaller));
  // The first pass adds to the gradients, and the second runs out.
  training.trainer.compute_gradient = [](const Batch& batch) {
    batch.backpropagate({0, 1}, 1);
    batch.backpropagate({1, 4}, 1);
  };
  EXPECT_THROW(training.trainer.step(), OutOfMemory);
  EXPECT_EQ(ledger.live().by_name, before.by_name);
  EXPECT_EQ(training.device->host_ledger().live_bytes(), 0);

  training.trainer.compute_gradient = smaller.step;
  EXPECT_EQ(training.losses(2), expected);
}

// Trains, and reads the peaks back from the report's file.
ReportPeaks report_of(const Scenario& scenario, std::vector<double>& losses) {
  const TemporaryFolder folder;
  Training training(scenario);
  losses = training.losses(2);
  cli::Report report("test", folder / "report.json");
  report.runs.push_back(
      {.name = "odd", .measured = cli::Measurement{.peak = training.device->ledger().peak()}});
  report.finish();
  return read_report_peaks(folder / "report.json");
}

TEST(MemoryGate, FailsOnAPlantedActivationAndNamesIt) {
  Scenario planted;
  planted.parts.stack = [](Layers blocks) {
    blocks.insert(blocks.begin(), std::make_unique<PlantedBuffer>());
    return std::make_unique<Sequential>(std::move(blocks));
  };
  std::vector<double> losses;
  std::vector<double> planted_losses;
  const ReportPeaks clean = report_of({}, losses);
  const ReportPeaks grown = report_of(planted, planted_losses);
  EXPECT_EQ(planted_losses, losses);

  const std::int64_t bytes = 5 * 13 * odd_config.width * 4;
  EXPECT_THAT(compare_peaks(clean, grown).failures,
              AllOf(HasSubstr("odd: the device peak grew by 5,460 B"),
                    HasSubstr("+5.3 KiB  activations\n"), HasSubstr("+5.3 KiB  debug_copy"),
                    Not(HasSubstr("parameters")), Not(HasSubstr("logits"))));
  EXPECT_NE(compare_peaks(clean, grown, bytes - 1).failures, "");
  EXPECT_EQ(compare_peaks(clean, grown, bytes).failures, "");
  EXPECT_EQ(compare_peaks(clean, clean).failures, "");
  EXPECT_EQ(compare_peaks(grown, clean).failures, "");
}

// What container_free_bytes makes of a machine with these files.
std::optional<std::int64_t> free_with(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    root.write(name, content + "\n");
  }
  return container_free_bytes(root.path());
}

TEST(Container, Version2HasTheLeastRoomOfItsGroups) {
  std::map<std::string, std::string> files = {
      {"proc/self/cgroup", "0::/pod/job"},
      {"proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw"},
      {"sys/fs/cgroup/pod/job/memory.max", "max"},
      {"sys/fs/cgroup/pod/job/memory.current", "100"}};
  EXPECT_EQ(free_with(files), std::nullopt);

  files["sys/fs/cgroup/pod/job/memory.max"] = "5000";
  EXPECT_EQ(free_with(files), 4900);
  files["sys/fs/cgroup/pod/memory.max"] = "8000";
  files["sys/fs/cgroup/pod/memory.current"] = "7000";
  EXPECT_EQ(free_with(files), 1000);
  // Shared memory is part of "file", and cannot be dropped.
  files["sys/fs/cgroup/pod/memory.stat"] =
      "file 900\nshmem 400\ninactive_file 300\nactive_file 200";
  EXPECT_EQ(free_with(files), 1500);
  files["sys/fs/cgroup/pod/memory.current"] = "9000";
  EXPECT_EQ(free_with(files), 0);
}

TEST(Container, Version1IsFoundWhereItsGroupIsMounted) {
  std::map<std::string, std::string> files = {
      {"proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/1f0c/job\n0::/"},
      {"proc/self/mountinfo",
       "37 36 0:33 /other /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
       "40 36 0:36 /docker/1f0c /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"},
      {"sys/fs/cgroup/memory/memory.usage_in_bytes", "3000"},
      {"sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500"}};
  EXPECT_EQ(free_with(files), std::nullopt);
  files["sys/fs/cgroup/memory/memory.limit_in_bytes"] = "4000";
  EXPECT_EQ(free_with(files), 1500);
  files["sys/fs/cgroup/memory/job/memory.limit_in_bytes"] = "700";
  EXPECT_EQ(free_with(files), 700);
  EXPECT_EQ(free_with({}), std::nullopt);
}

}  // namespace
}  // namespace headroom::testing
