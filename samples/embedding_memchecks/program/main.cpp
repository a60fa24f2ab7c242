// Trains a table far larger than the device through caches of several sizes, and shows what the
// checks catch, or with --row-dtype float16 what that saves and loses. With --cache-rows or
// --replay it makes one run.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "headroom/cli/program.hpp"
#include "headroom/cli/table.hpp"
#include "headroom/embedding_memchecks/program/click_model.hpp"
#include "headroom/embedding_memchecks/program/output_file.hpp"
#include "headroom/embedding_memchecks/program/planted.hpp"
#include "headroom/embedding_memchecks/program/replay.hpp"
#include "headroom/embedding_memchecks/program/store_note.hpp"

namespace headroom::embedding {
namespace {

// The lesson only predicts a whole table that is larger than this.
constexpr std::int64_t largest_whole_bytes = 256 * mebibyte;

std::int64_t rows_in(std::int64_t bytes, const Layout& layout) {
  return bytes / std::max<std::int64_t>(layout.dim * sizeof(float), 1);
}

void warn(const std::string& message) {
  std::fprintf(stderr, "warning: %s\n", message.c_str());
}

void introduce(const Experiment& experiment, const std::string& data, const Runner& runner,
               cli::Report& report) {
  const Layout& layout = experiment.layout;
  report.facts["rows"] = layout.rows();
  report.facts["dim"] = layout.dim;
  report.print(fmt::format(
      "Table:  {}{} of {}{}\nData:   {}\nBatch:  {} in {}\nDevice: {}\n",
      layout.tables.size() > 1 ? fmt::format("{} tables of ", layout.tables.size()) : "",
      counted(layout.tables.front().rows, "row"), counted(layout.dim, "float"),
      experiment.dtype == DType::float16 ? ", in float16" : "", data,
      counted(experiment.options.most_ids, "id"), counted(experiment.options.most_bags, "bag"),
      runner.device_line()));
}

// Says where the rows start from and where they go. Throws if they are not what the flags expect.
void introduce_store(const Flags& flags, const DiskStore& store, bool imports,
                     cli::Report& report) {
  if (flags.store.empty()) {
    if (!flags.has_cache_rows && flags.replay.empty()) return;
    return report.print("Store:  temporary. Give --store DIR to keep the rows.\n");
  }
  if (DiskStore::note_in(flags.store) != flags.store_note) {
    throw Error(fmt::format("Another process has just changed the store {}. Run the command again.",
                            flags.store));
  }
  if (flags.store_note == importing_note && !imports) {
    throw InputError(fmt::format(
        "The store {} was never filled: the replay that brought its weight was cut off. Run that "
        "replay again, or name another folder.",
        flags.store));
  }
  report.facts["first_step"] = flags.first_step;
  std::string start = store.is_empty() ? "which has no rows yet" : "from its rows";
  if (flags.first_step > 0) start = fmt::format("after step {}", flags.first_step);
  report.print(fmt::format("Store:  {}, {}{}\n", flags.store, start, flags.from_store));
  if (store.seed() != static_cast<std::uint64_t>(flags.sample.seed)) {
    warn(fmt::format("The store's untrained rows come from its own seed {}, and not from {}.",
                     store.seed(), flags.sample.seed));
  }
}

std::vector<std::string> row_of(const cli::Run& run) {
  std::vector<std::string> row = {run.name,
                                  format_count(std::get<std::int64_t>(run.facts.at("cache_rows"))),
                                  format_size(run.predicted.peak.bytes),
                                  "not run",
                                  "-",
                                  "-",
                                  "-"};
  if (!run.measured) return row;
  const std::vector<double>& losses = run.measured->losses;
  row[3] = format_size(run.measured->peak.bytes);
  row[4] = fmt::format("{:.0f}%", 100 * std::get<double>(run.facts.at("hit_rate")));
  if (!losses.empty()) row[5] = fmt::format("{:.3f} -> {:.3f}", losses.front(), losses.back());
  row[6] = run.measured->weights_digest.substr(0, 8);
  return row;
}

void print_runs(const cli::Report& report) {
  cli::Table table = {{"run", "cache rows", "predicted", "measured", "hit rate", "loss", "digest"}};
  for (const cli::Run& run : report.runs) table.push_back(row_of(run));
  report.print("\nPeak device memory\n" + cli::format_table(table));
}

// Of the runs that have the last one's cache.
void print_dtypes(const cli::Report& report) {
  cli::Table table = {{"run", "dtype", "cache", "store"}};
  for (const cli::Run& run : report.runs) {
    if (!run.measured || run.facts.at("cache_rows") != report.runs.back().facts.at("cache_rows"))
      continue;
    table.push_back({run.name, std::get<std::string>(run.facts.at("row_dtype")),
                     format_size(run.measured->peak.by_kind.at(Kind::cache)),
                     format_size(std::get<std::int64_t>(run.facts.at("store_bytes")))});
  }
  report.print("\nBytes of rows\n" + cli::format_table(table));
}

Experiment click_experiment(const Flags& flags) {
  Layout layout = {.dim = flags.dim};
  for (std::int64_t i = 0; i < flags.tables; ++i) {
    layout.tables.push_back({fmt::format("feature_{}", i), flags.rows});
  }
  const std::int64_t bags = flags.tables * flags.batch;
  return {"cached",
          layout,
          flags.dtype(),
          flags.options(bags * flags.ids_per_bag, bags),
          [&flags](Device& device) { return make_click_task(device, flags); },
          [&flags](std::int64_t steps) {
            return steps == 0 ? flags.store_note : note_after(flags.first_step + steps, flags);
          }};
}

// The baseline, and then smaller and smaller caches.
std::vector<Experiment> lesson_of(const Experiment& click) {
  const std::int64_t rows = click.layout.rows();
  const std::int64_t large = std::min(rows_in(32 * mebibyte, click.layout), rows / 4);
  std::vector<Experiment> lesson;
  for (const auto& [name, cache_rows] : {std::pair{"whole_table", rows},
                                         {"large_cache", large},
                                         {"medium_cache", large / 8},
                                         {"small_cache", large / 32}}) {
    lesson.push_back(click);
    lesson.back().name = name;
    lesson.back().options.cache_rows = cache_rows;
  }
  if (click.dtype == DType::float32) return lesson;

  // The smallest cache twice more, to compare it with.
  Experiment wide = lesson.back();
  wide.name = "float32_rows";
  wide.dtype = DType::float32;
  Experiment nearest = lesson.back();
  nearest.name = "round_to_nearest";
  nearest.rounding = Rounding::nearest;
  lesson.insert(lesson.begin() + 1, {wide, nearest});
  return lesson;
}

void train_clicks(const Flags& flags, const Runner& runner, cli::Report& report) {
  const Experiment click = click_experiment(flags);
  const std::vector experiments = flags.has_cache_rows ? std::vector{click} : lesson_of(click);
  for (const Experiment& experiment : experiments)
    report.runs.push_back(runner.predict(experiment));
  introduce(click, fmt::format("built-in clicks, with Zipf exponent {}", flags.zipf), runner,
            report);
  if (flags.dry_run) return print_runs(report);

  // The last run gets the user's store and file. Both are opened first, in case they are refused.
  runner.require_room(report.runs.back());
  OutputFile out(flags.out, click.layout, click.options.most_bags, /*has_weight=*/false);
  OpenStore kept(flags.store, click, flags.sample.seed);
  introduce_store(flags, kept.rows, /*imports=*/false, report);
  // The others start afresh, so they cannot be compared with one that goes on.
  const std::size_t others = kept.rows.is_empty() ? experiments.size() - 1 : 0;
  for (std::size_t i = 0; i < others && !cli::stop_requested(); ++i) {
    if (i == 0 && report.runs[i].predicted.peak.bytes > largest_whole_bytes) continue;
    runner.require_room(report.runs[i]);
    OpenStore scratch("", experiments[i], flags.sample.seed);
    runner.measure(experiments[i], scratch.rows, report.runs[i]);
  }
  out.write(runner.measure(experiments.back(), kept.rows, report.runs.back()), kept.rows);
  print_runs(report);
  if (flags.has_cache_rows) return;
  if (click.dtype == DType::float16) return print_dtypes(report);
  show_bad_id(*runner.open(), report);
  show_off_by_one(*runner.open(), report);
}

void replay_batch(const Flags& flags, const Runner& runner, cli::Report& report) {
  const Replay replay(flags);
  const Batch batch = replay.batch();
  Experiment experiment = {"replay",
                           replay.layout(),
                           flags.dtype(),
                           flags.options(std::ssize(batch.indices), batch.bags()),
                           [&](Device& device) { return replay.make_task(device); },
                           [&](std::int64_t steps) {
                             const bool writes =
                                 replay.has_weight() || (replay.has_gradient() && steps > 0);
                             return writes ? note_after(flags.first_step, flags) : flags.store_note;
                           }};
  if (!flags.has_cache_rows)
    experiment.options.cache_rows = rows_in(16 * mebibyte, replay.layout());
  cli::Run& run = report.runs.emplace_back(runner.predict(experiment));
  introduce(experiment, flags.replay + (replay.has_gradient() ? "" : ", with no update"), runner,
            report);
  if (const std::string unused = replay.unused_names(); !unused.empty()) {
    warn("A replay does not read " + unused + ".");
  }
  if (!replay.has_weight() && !flags.has_rows) {
    warn("The file has no weight, so ids are checked against the default --rows. Give your own.");
  }
  if (flags.dry_run) return print_runs(report);

  runner.require_room(run);
  const BadIds bad = replay.check(*runner.open(), experiment.options);
  run.facts["bad_ids"] = bad.count;
  if (bad.count > 0) {
    run.facts["first_bad_id"] = bad.first;
    warn(fmt::format("{} The batch has {}, which both passes leave out.", bad.first,
                     counted(bad.count, "bad id")));
  }
  OutputFile out(flags.out, replay.layout(), batch.bags(), replay.has_weight());
  OpenStore store(flags.store, experiment, flags.sample.seed);
  introduce_store(flags, store.rows, replay.has_weight(), report);
  if (replay.has_weight()) replay.load_weight(store.rows);
  out.write(runner.measure(experiment, store.rows, run), store.rows);
  print_runs(report);
  if (bad.count == 0) report.print("\nNo id or offset is bad.\n");
}

void run_sample(int argc, char** argv) {
  Flags flags;
  if (!flags.parse(argc, argv)) return;
  cli::Report report("embedding_memchecks", flags.sample.json);
  const Runner runner(flags, report);
  flags.replay.empty() ? train_clicks(flags, runner, report) : replay_batch(flags, runner, report);
  report.finish();
}

}  // namespace
}  // namespace headroom::embedding

int main(int argc, char** argv) {
  return headroom::cli::run_program([&] { headroom::embedding::run_sample(argc, argv); });
}
