#include "headroom/plans/choose_plan.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <utility>
#include <vector>

#include "headroom/cli/program.hpp"
#include "headroom/offloading/offloading_store.hpp"
#include "headroom/plans/search.hpp"

namespace headroom::cli {
namespace {

// The jobs that other flags would give, each with those flags.
std::vector<std::pair<std::string, Job>> other_recipes(const Job& job, bool is_resumed) {
  std::vector<std::pair<std::string, Job>> recipes;
  const auto add_in_bfloat16 = [&](const std::string& flags, const Job& other) {
    if (job.recipe().precision != DType::float32) return;
    recipes.emplace_back(flags + "--precision bfloat16", other.with_precision(DType::bfloat16));
  };
  const std::string lora = fmt::format("--lora {}", usual_rank);
  const bool adds_lora = !is_resumed && job.adapted() == nullptr;

  if (adds_lora) recipes.emplace_back(lora, job.with_adapter({usual_rank}));
  add_in_bfloat16("", job);
  if (adds_lora) add_in_bfloat16(lora + " ", recipes.front().second);
  if (adds_lora || (!is_resumed && job.adapted()->nf4() == nullptr)) {
    AdapterFlags adapter = adds_lora ? AdapterFlags{usual_rank} : job.flags().adapter;
    adapter.quantize = "nf4";
    const std::string flags = (adds_lora ? lora + " " : "") + "--quantize nf4";
    recipes.emplace_back(flags, job.with_adapter(adapter));
    add_in_bfloat16(flags + " ", recipes.back().second);
  }
  if (!job.flags().has_8bit_moments()) {
    recipes.emplace_back("--optimizer adamw8bit", job.with_8bit_moments());
    add_in_bfloat16("--optimizer adamw8bit ", recipes.back().second);
  }
  return recipes;
}

// A budget never changes the recipe. So this only names the recipes that would fit.
std::string recipes_that_fit(const Job& job, const OpenPlan& open,
                             const VariantMaker& variant_for) {
  std::string lines;
  for (const auto& [flags, other] : other_recipes(job, open.is_resumed)) {
    const Search search(other, open, variant_for, 0,
                        job.budget_bytes().value_or(beyond_the_machine));
    if (!search.has_answers()) continue;
    const Run& smallest = search.smallest();
    const std::int64_t bytes = smallest.predicted.peak.bytes;
    if (other.fits(smallest))
      lines += fmt::format("  {}, from {} ({} bytes)\n", flags, format_size(bytes), bytes);
  }
  return lines.empty() ? "" : "These flags change what is computed, and would fit:\n" + lines;
}

// The end of the message of a run that does not fit.
std::string advice(const Job& job, const OpenPlan& open, const VariantMaker& variant_for,
                   const Run& smallest) {
  const bool could_use_disk =
      open.suggests_flags && open.offload_dir.empty() &&
      !(open.given.contains("--offload") && open.given.contains("--offload-activations"));
  const std::int64_t bytes = smallest.predicted.peak.bytes;
  return fmt::format(
      "The smallest plan{} needs {}:\n  {}\n{}{}{} --budget {}",
      open.given.empty() ? "" : " with your flags", format_size(bytes), flags_of(smallest.plan),
      could_use_disk
          ? "With --offload-dir DIR, a plan may also keep the state and the checkpoints on disk.\n"
          : "",
      open.suggests_flags && !job.fits(smallest) ? recipes_that_fit(job, open, variant_for) : "",
      job.fits_machine(smallest) ? "To have a plan chosen that fits, give at least"
                                 : "Use a smaller model or --seq, or free enough memory for",
      bytes);
}

std::optional<Choice> keep_saved(const OpenPlan& open, const Plan& saved, const Job& job,
                                 const VariantMaker& variant_for) {
  const Run kept = job.predict(variant_for(open.over(saved, job.recipe().batch)));
  if (!job.fits(kept)) return std::nullopt;
  return Choice{kept, "The saved plan fits, and is kept where no flag says otherwise.\n"};
}

// With no budget nothing is chosen, so that a result never depends on what else is running.
Choice take_defaults(const OpenPlan& open, const Job& job, const VariantMaker& variant_for) {
  const Plan plan =
      open.over({.micro_batch = job.recipe().batch, .kernels = Kernels::lean}, job.recipe().batch);
  const Run run = job.predict(variant_for(plan));
  if (job.fits(run)) return {run};
  throw OverBudget(
      fmt::format("{}\nThis run needs {}. {}", job.shortage(variant_for(plan), run),
                  format_size(run.predicted.peak.bytes),
                  advice(job, open, variant_for, Search(job, open, variant_for, 0).smallest())));
}

}  // namespace

Choice fit_budget(const Job& job, const OpenPlan& open, const VariantMaker& variant_for) {
  const Search search(job, open, variant_for, job.budget_bytes().value());
  if (std::optional<Choice> choice = search.choice()) return std::move(*choice);
  const Run& smallest = search.smallest();
  throw OverBudget(job.shortage(variant_for(smallest.plan), smallest) + "\n" +
                   advice(job, open, variant_for, smallest));
}

void print_choice(const Choice& choice, const Job& job, Report& report) {
  const std::int64_t bytes = choice.run.predicted.peak.bytes;
  const char* whose = choice.run.plan.ranks > 1 ? ", on each rank" : "";
  std::string memory = fmt::format("{} predicted on the device{}", format_size(bytes), whose);
  if (const std::optional<std::int64_t> budget = job.budget_bytes()) {
    memory += fmt::format(", which leaves {} of headroom in {}", format_size(*budget - bytes),
                          format_size(*budget));
    report.facts["budget_bytes"] = *budget;
    report.facts["headroom_bytes"] = *budget - bytes;
    report.facts["planner_dry_runs"] = choice.dry_runs;
  }
  report.print(fmt::format("Plan:   {}\nMemory: {}\n", flags_of(choice.run.plan), memory));
  report.print(fmt::format("        {} on the host{}, and {} on disk\n",
                           format_size(choice.run.predicted.peak_host_bytes), whose,
                           format_size(choice.run.predicted.disk_bytes)));
  if (!choice.why.empty()) report.print("Why:    " + choice.why);
}

Run choose_plan(const OpenPlan& open, std::optional<Plan> saved, const Job& as_given,
                const VariantMaker& variant_for, Report& report) {
  const std::string& folder = open.offload_dir;
  const bool is_tmpfs = !folder.empty() && is_in_memory(folder);
  const Job job =
      folder.empty() ? as_given : as_given.with_scratch_in(folder, is_tmpfs, open.saved_bytes);

  std::optional<Choice> choice;
  if (saved) {
    choice = keep_saved(open, *saved, job, variant_for);
    if (!choice) report.tell("The saved plan no longer fits, so it is not kept.\n");
  }
  if (!choice) {
    choice = job.budget_bytes() ? fit_budget(job, open, variant_for)
                                : take_defaults(open, job, variant_for);
  }
  const bool makes_file = choice->run.predicted.scratch_bytes > 0 && !job.flags().dry_run;
  if (makes_file && is_tmpfs && job.world().rank() == 0) {
    std::fprintf(stderr, "Note: %s is kept in memory. To free any, give --offload-dir on a disk.\n",
                 folder.c_str());
  }
  print_choice(*choice, job, report);
  return choice->run;
}

}  // namespace headroom::cli
