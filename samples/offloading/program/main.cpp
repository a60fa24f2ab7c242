// Trains with the state on the device, then in host memory, then in a scratch file. With
// --offload-activations, it trains with the checkpoints on the device and then off it.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "headroom/cli/program.hpp"
#include "headroom/offloading/offloading_store.hpp"
#include "headroom/plans/techniques.hpp"
#include "headroom/text/data/built_in.hpp"
#include "headroom/train/lesson.hpp"

namespace headroom::cli {
namespace {

std::string temporary_folder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
}

Variant offloaded(Place place, OffloadOptions options, std::int64_t batch) {
  options.to = place == Place::host ? Offload::host : Offload::disk;
  return {.name = name_of(place),
          .plan = {.micro_batch = batch, .offload = place},
          .make_store = offloading_store(std::move(options))};
}

std::vector<Variant> homes_of_state(const OffloadOptions& options, std::int64_t batch) {
  return {{.name = "on_device", .plan = {batch}},
          offloaded(Place::host, options, batch),
          offloaded(Place::disk, options, batch)};
}

// Both runs offload the state, so that what is left is mostly activations.
std::vector<Variant> homes_of_checkpoints(Place place, const OffloadOptions& options,
                                          std::int64_t batch) {
  std::vector<Variant> variants;
  for (const Place waiting : {Place::none, place}) {
    Variant& variant = variants.emplace_back(
        variant_of({batch, "block", Kernels::lean, place, 1, waiting}, options.folder));
    variant.name = waiting == Place::none ? "checkpoints_kept" : "checkpoints_offloaded";
    variant.make_store = offloaded(place, options, batch).make_store;
  }
  return variants;
}

// Where the bytes that left the device went, and whether that changed the result.
Table compare_homes(const std::vector<Run>& runs) {
  Table table = {{"run", "host memory", "scratch file", "final weights"}};
  for (const Run& run : runs) {
    table.push_back(
        {run.name, format_size(run.measured.value_or(run.predicted).peak_host_bytes),
         run.predicted.scratch_bytes > 0 ? format_size(run.predicted.scratch_bytes) : "-",
         run.measured ? run.measured->weights_digest.substr(0, 16) : "not run"});
  }
  return table;
}

void run_lesson(int argc, char** argv) {
  TrainingFlags flags = lesson_flags();
  flags.batch = 2;
  flags.default_seq = 32;  // Few tokens, so that the state is most of the memory.
  std::string folder = temporary_folder();
  OffloadOptions options;
  Plan asked;
  CommandLine line("headroom-offloading",
                   "Keeps weights, gradients and optimizer state in host memory or on disk.");
  line.add_text("--offload-dir", "DIR", folder,
                "The folder for the scratch file (default: the temporary folder)");
  line.add_integer("--prefetch", 0, 1'000'000, options.prefetch_parameters,
                   "How many parameters to fetch early");
  line.add(
      "--offload-activations", "none|host|disk",
      [&](const std::string& text) {
        asked = with_settings({}, {{"--offload-activations", text}});
      },
      "Compare checkpoints on the device with checkpoints that wait there");
  flags.add_to(line);
  if (!line.parse(argc, argv)) return;
  const bool moves_checkpoints = asked.offload_activations != Place::none;
  if (moves_checkpoints) flags.default_seq = 512;
  options.folder = folder;

  Report report("offloading", flags.sample.json);
  Job job(flags);
  job.prepare(report, built_in_stream);
  const std::int64_t parameters = parameter_count(job.architecture());
  report.facts["parameters"] = parameters;
  report.facts["state_bytes"] = 16 * parameters;
  const bool disk_is_memory = !flags.dry_run && is_in_memory(folder);
  if (disk_is_memory) {
    std::fprintf(stderr, "Note: %s is kept in memory. To free any, give --offload-dir on a disk.\n",
                 folder.c_str());
  }

  run_variants(job.with_scratch_in(folder, disk_is_memory),
               moves_checkpoints
                   ? homes_of_checkpoints(asked.offload_activations, options, flags.batch)
                   : homes_of_state(options, flags.batch),
               report);

  print_comparison(report, compare_homes(report.runs));
  report.finish();
}

}  // namespace
}  // namespace headroom::cli

int main(int argc, char** argv) {
  return headroom::cli::run_program([&] { headroom::cli::run_lesson(argc, argv); });
}
