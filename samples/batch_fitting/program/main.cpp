// Fits a batch into a budget, by trial and error and then by planning. With --baseline and
// --current, it is the memory gate.

#include <fmt/core.h>

#include <utility>

#include "headroom/batch_fitting/memory_gate.hpp"
#include "headroom/batch_fitting/planner.hpp"
#include "headroom/batch_fitting/program/planted_buffer.hpp"
#include "headroom/batch_fitting/program/trial_and_error.hpp"
#include "headroom/cli/program.hpp"
#include "headroom/plans/choose_plan.hpp"
#include "headroom/plans/techniques.hpp"
#include "headroom/text/data/built_in.hpp"
#include "headroom/train/lesson.hpp"

namespace headroom::cli {
namespace {

Variant named(std::string name, const Plan& plan) {
  Variant variant = variant_of(plan);
  variant.name = std::move(name);
  return variant;
}

Variant in_passes_of(std::int64_t micro_batch, std::string name = "") {
  return named(std::move(name), {micro_batch, "none", Kernels::lean});
}

// Room for about a third of the batch, in whole mebibytes.
std::int64_t default_budget_bytes(const Job& job) {
  const std::int64_t least = job.predict(in_passes_of(1)).predicted.peak.bytes;
  const std::int64_t most = job.predict(in_passes_of(job.recipe().batch)).predicted.peak.bytes;
  return divide_up(least + (most - least) / 3, mebibyte) * mebibyte;
}

// It really runs out of memory, and is never told the prediction. It may find nothing.
void try_and_err(const Job& job, bool dry_run, Report& report) {
  report.print("\nTrial and error:\n");
  std::int64_t failures = 0;
  const auto train = [&](std::int64_t micro_batch) {
    const Variant variant = in_passes_of(micro_batch, "trial_and_error");
    Run run = job.predict(variant);
    try {
      if (dry_run) {
        job.predict(variant, job.budget_bytes());
      } else {
        run.measured = job.measure(variant, job.steps());
      }
    } catch (const OutOfMemory&) {
      report.print(fmt::format("  --micro-batch {} ran out of memory\n", micro_batch));
      ++failures;
      throw;
    }
    run.facts["failed_attempts"] = failures;
    report.runs.push_back(std::move(run));
  };
  try {
    const std::int64_t micro_batch = halve_until_it_fits(job.recipe().batch, train);
    report.print(fmt::format("  --micro-batch {} worked\n", micro_batch));
  } catch (const OutOfMemory&) {
    report.print("  It gives up, since it has nothing else to change.\n");
  }
}

void find_largest_batches(const Job& job, Report& report) {
  Table table = {{"largest batch in one pass", "sequences", "needs", "one more needs"}};
  for (const auto& [kernels, checkpointing] :
       {std::pair(Kernels::plain, "none"), {Kernels::lean, "none"}, {Kernels::lean, "block"}}) {
    const Plan plan = {largest_batch, checkpointing, kernels};
    const auto bytes_of = [&](std::int64_t batch) {
      return job.with_batch(batch).predict(variant_of(plan)).predicted.peak.bytes;
    };
    const std::int64_t batch = largest_batch_within(*job.budget_bytes(), largest_batch, bytes_of);
    report.facts[fmt::format("largest_batch_{}_{}", name_of(kernels), checkpointing)] = batch;
    table.push_back(
        {fmt::format("--kernels {} --checkpointing {}", name_of(kernels), checkpointing),
         format_count(batch), batch > 0 ? format_size(bytes_of(batch)) : "-",
         batch < largest_batch ? format_size(bytes_of(batch + 1)) : "-"});
  }
  report.print("\n" + format_table(table));
}

RunPeaks peaks_of(const Run& run) {
  const Usage& peak = run.predicted.peak;
  RunPeaks peaks = {run.name, peak.bytes, run.predicted.peak_host_bytes, {}, peak.by_name};
  for (const auto& [kind, bytes] : peak.by_kind) peaks.by_kind[std::string(name_of(kind))] = bytes;
  return peaks;
}

void show_the_gate(const Job& job, const Variant& variant, Report& report) {
  Variant planted = variant;
  planted.parts.stack = [&](Layers blocks) {
    return in_sequence(std::make_unique<PlantedBuffer>(), variant.parts.stack(std::move(blocks)));
  };
  const RunPeaks before = peaks_of(job.predict(variant));
  const RunPeaks after = peaks_of(job.predict(planted));
  const GateVerdict verdict = compare_peaks({.runs = {before}}, {.runs = {after}});
  report.facts["planted_bytes"] = after.device_bytes - before.device_bytes;
  report.print("\nThe gate, on a dry run with a planted buffer:\n" + verdict.failures +
               verdict.notes);
}

void run_lesson(const TrainingFlags& flags) {
  Report report("batch_fitting", flags.sample.json);
  Job as_given(flags);
  as_given.prepare(report, built_in_stream);
  const Job job =
      flags.budget_bytes ? as_given : as_given.with_budget(default_budget_bytes(as_given));
  report.print(fmt::format("Budget: {}\n", format_size(*job.budget_bytes())));
  const VariantMaker planned = [](const Plan& plan) { return named("planned", plan); };
  const Choice choice = fit_budget(job, {}, planned);

  // The lesson's own budget does not bind the baseline. The user's does.
  Variant whole = in_passes_of(flags.batch, "whole_batch");
  whole.timeline = true;
  const Run predicted = as_given.predict(whole);
  report.runs.push_back(as_given.fits(predicted) ? as_given.run(whole, predicted) : predicted);
  if (!stop_requested()) try_and_err(job, flags.dry_run, report);

  report.print(fmt::format("\nThe planner, from {}:\n", counted(choice.dry_runs, "dry run")));
  print_choice(choice, job, report);
  Variant best = planned(choice.run.plan);
  best.timeline = true;
  report.runs.push_back(stop_requested() ? choice.run : job.run(best, choice.run));
  report.print("\n" + format_table(compare_runs(report.runs)));

  find_largest_batches(job, report);
  show_the_gate(job, best, report);
  report.finish();
}

struct GateFlags {
  std::string baseline;
  std::string current;
  std::optional<std::int64_t> tolerance_bytes;
};

void run_gate(const GateFlags& flags, const SampleFlags& sample) {
  if (flags.baseline.empty() || flags.current.empty()) {
    throw InputError("The gate compares two reports. Give both --baseline and --current.");
  }
  sample.protect("--baseline", flags.baseline);
  sample.protect("--current", flags.current);
  Report report("batch_fitting", sample.json);
  report.require_writable();
  const ReportPeaks baseline = read_report_peaks(flags.baseline);
  const ReportPeaks current =
      read_report_peaks(flags.current == "-" ? "/dev/stdin" : flags.current);
  const GateVerdict verdict = compare_peaks(baseline, current, flags.tolerance_bytes.value_or(0));

  const bool passes = verdict.failures.empty();
  report.note_dry_run();
  report.facts = {{"gate", passes ? "passed" : "failed"}, {"failures", verdict.failures}};
  report.print(verdict.notes + (passes ? "The memory gate passes.\n" : ""));
  report.finish();
  if (passes) return;
  throw Error(
      fmt::format("The memory gate fails.\n{}If that is intended, replace {} with today's report.",
                  verdict.failures, flags.baseline));
}

void run_sample(int argc, char** argv) {
  TrainingFlags flags = lesson_flags();
  flags.batch = 12;
  GateFlags gate;
  CommandLine line("headroom-batch-fitting",
                   "Finds what fits a budget, and fails a build whose memory has grown.");
  line.add_text("--baseline", "OLD.json", gate.baseline, "The gate's committed report");
  line.add_text("--current", "NEW.json", gate.current, "Today's report; - is standard input");
  line.add_size("--tolerance", gate.tolerance_bytes,
                "The growth that passes the gate (default: 0)");
  flags.add_to(line);
  if (!line.parse(argc, argv)) return;

  if (gate.baseline.empty() && gate.current.empty() && !gate.tolerance_bytes) {
    run_lesson(flags);
    return;
  }
  // Whoever gives one of these expects a check or a file that the gate would not make.
  for (const char* flag : {"--budget", "--card", "--timeline"}) {
    if (!line.given(flag)) continue;
    throw InputError(
        fmt::format("The gate takes no {}. Give it to the sample that writes the report.", flag));
  }
  run_gate(gate, flags.sample);
}

}  // namespace
}  // namespace headroom::cli

int main(int argc, char** argv) {
  return headroom::cli::run_program([&] { headroom::cli::run_sample(argc, argv); });
}
