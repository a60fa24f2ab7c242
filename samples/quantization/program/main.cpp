// Keeps blocks of small codes in place of floats: first AdamW's moments, and then frozen weights.

#include <vector>

#include "headroom/cli/program.hpp"
#include "headroom/quantization/moments.hpp"
#include "headroom/quantization/program/levels.hpp"
#include "headroom/quantization/program/moments.hpp"
#include "headroom/text/data/built_in.hpp"
#include "headroom/train/lesson.hpp"

namespace headroom::cli {
namespace {

// Reports the runs, and prints them with a column for the kind of memory that shrinks.
void add_runs(const std::vector<Run>& runs, const char* heading, Kind kind, Report& report) {
  Table table = compare_runs(runs);
  table.front().emplace_back(heading);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    table.at(i + 1).push_back(format_size(runs[i].predicted.peak.by_kind.at(kind)));
  }
  report.runs.insert(report.runs.end(), runs.begin(), runs.end());
  report.print("\n" + format_table(table));
}

// Trains with float32 moments, and then with 8-bit ones.
void show_8bit_moments(const Job& job, Report& report) {
  const Variant wide = {.name = "adamw", .plan = {.micro_batch = job.recipe().batch}};
  Variant narrow = wide;
  narrow.name = "adamw8bit";
  narrow.make_store = store_with_8bit_moments();

  std::vector<Run> runs;
  for (const Variant& variant : {wide, narrow}) {
    const Run predicted = job.predict(variant);
    const bool can_run = job.fits(predicted) && !stop_requested();
    runs.push_back(can_run ? job.run(variant, predicted) : predicted);
  }
  add_runs(runs, "moments", Kind::optimizer, report);
}

// Trains an adapter beside the weights as they are, and then beside NF4.
void show_nf4(const Job& job, std::int64_t rank, Report& report) {
  std::vector<Run> runs;
  for (const bool is_nf4 : {false, true}) {
    const Job adapted = job.with_adapter({.rank = rank, .quantize = is_nf4 ? "nf4" : "none"});
    const Variant variant = {
        .name = is_nf4 ? "qlora" : "lora", .plan = {job.recipe().batch}, .timeline = true};
    const Run predicted = adapted.predict(variant);
    const bool is_left_out = stop_requested() || (!is_nf4 && !adapted.fits(predicted));
    runs.push_back(is_left_out ? predicted : adapted.run(variant, predicted));
  }
  add_runs(runs, "weights", Kind::parameters, report);
}

void run_lesson(int argc, char** argv) {
  TrainingFlags flags = {.batch = 1, .default_seq = 32, .steps = 3};
  std::int64_t rank = 2;
  CommandLine line("headroom-quantization",
                   "Keeps the optimizer's moments in 8 bits, and frozen weights in 4.");
  line.add_integer("--lora", 1, largest_rank, rank, "The adapter's rank (default: 2)");
  flags.add_to(line);
  if (!line.parse(argc, argv)) return;

  Report report("quantization", flags.sample.json);
  Job job(flags);
  job.prepare(report, built_in_stream);
  show_8bit_moments(job, report);
  show_roundings(report);
  show_nf4(job, rank, report);
  if (!flags.dry_run && !stop_requested()) show_levels(job, report);
  report.finish();
}

}  // namespace
}  // namespace headroom::cli

int main(int argc, char** argv) {
  return headroom::cli::run_program([&] { headroom::cli::run_lesson(argc, argv); });
}
