// Fine-tunes a Hugging Face model on the user's text, with the techniques of the lessons.

#include <fmt/core.h>

#include <optional>
#include <string>

#include "headroom/cli/progress.hpp"
#include "headroom/cli/table.hpp"
#include "headroom/finetune/keeper.hpp"
#include "headroom/finetune/saved_settings.hpp"
#include "headroom/plans/choose_plan.hpp"
#include "headroom/plans/techniques.hpp"
#include "headroom/text/data/built_in.hpp"

namespace headroom::cli {
namespace {

void print_inherited(const Settings& inherited, const Report& report) {
  std::string line = "Its saved flags:";
  for (const auto& [flag, value] : inherited) line += fmt::format(" {} {}", flag, value);
  if (!inherited.empty()) report.tell(line + "\n");
}

void print_step(std::int64_t step, const Measurement& so_far, double seconds_left,
                const Report& report) {
  if (so_far.losses.size() == 1)
    report.print("\n step       loss  grad norm    seconds    time left\n");
  report.print(fmt::format("{:>5}  {:9.4f}  {:9.4f}  {:9.2f}  {:>11}\n", step, so_far.losses.back(),
                           so_far.grad_norms.back(), so_far.step_seconds.back(),
                           format_duration(seconds_left)));
}

void print_evaluation(const Measurement& so_far, const Report& report) {
  report.print(fmt::format("{}Held-out loss at step {}: {:.4f}\n",
                           so_far.losses.empty() ? "\n" : "", so_far.eval_steps.back(),
                           so_far.eval_losses.back()));
}

void print_learning(std::optional<double> first_loss, const Measurement& run,
                    const Report& report) {
  if (run.eval_steps.empty()) return;
  const std::int64_t first_step = first_loss ? 0 : run.eval_steps.front();
  if (first_step == run.eval_steps.back()) return;
  report.print(fmt::format("\nHeld-out loss: {:.4f} {}, and {:.4f} after {}\n",
                           first_loss.value_or(run.eval_losses.front()),
                           first_loss ? "before training" : "after " + counted(first_step, "step"),
                           run.eval_losses.back(), counted(run.eval_steps.back(), "step")));
}

void train(const Job& job, const OpenPlan& open, Keeper& keeper, Report& report) {
  const VariantMaker variant_for = [&](const Plan& plan) {
    Variant variant = variant_of(plan, open.offload_dir, job.adapted() != nullptr);
    variant.after_step = [&](const Trainer& trainer, const Measurement& so_far,
                             double seconds_left) {
      print_step(trainer.position.step, so_far, seconds_left, report);
    };
    variant.after_evaluation = [&](const Measurement& so_far) { print_evaluation(so_far, report); };
    keeper.plug_into(variant);
    return variant;
  };
  const Run chosen = choose_plan(open, keeper.saved_plan(), job, variant_for, report);
  Run& run = report.runs.emplace_back(job.run(variant_for(chosen.plan), chosen));
  report.print("\n" + format_table(peak_by_kind(run)));
  if (!run.measured) return;
  keeper.add_facts(run.facts);
  print_learning(keeper.first_loss(), *run.measured, report);
}

void finetune(int argc, char** argv, Communicator& world) {
  std::optional<FinetuneFlags> flags = read_finetune_flags(argc, argv);
  if (!flags) return;
  const bool saves_tokens = !flags->save_tokens.empty() && !flags->training.dry_run;
  const bool trains = !saves_tokens || flags->training.steps > 0 || !flags->merge.empty();
  if (saves_tokens && trains) flags->training.refuse_pipe();
  const std::int64_t ranks = join_ranks(flags->ranks, flags->training, argv, world);
  Report report("finetune", flags->training.sample.json, world.rank());

  // What an earlier run has left comes first, since it may complete the flags.
  std::optional<Snapshots> snapshots;
  if (trains && !flags->snapshot.empty()) snapshots.emplace(*flags, ranks, world, report);
  const Start start = trains ? find_start(*flags, snapshots, world, report) : Start();
  if (start.info()) {
    *flags =
        *read_finetune_flags(argc, argv, flags_in(start.info()->settings, flags->training.text));
    print_inherited(flags->inherited, report);
  }
  require_scratch_folder(*flags);

  Job job(flags->training, world);
  if (saves_tokens && world.rank() == 0) job.save_tokens(flags->save_tokens, report);
  if (!trains) {
    report.finish();
    return;
  }
  Keeper keeper(*flags, job, start, snapshots, report);
  if (keeper.only_merges()) {
    report.require_writable();
    keeper.merge_alone();
    report.finish();
    return;
  }
  job.prepare(report, built_in_stream);
  if (snapshots) job.reclaim_host_bytes(snapshots->held_bytes());
  keeper.check_job();
  const OpenPlan open = {.given = flags->plan,
                         .ranks = ranks,
                         .offload_dir = flags->offload_dir,
                         .saved_bytes = keeper.room_needed_beside(flags->offload_dir),
                         .suggests_flags = true,
                         .is_resumed = start.info().has_value()};
  train(job, open, keeper, report);
  report.finish();
}

}  // namespace
}  // namespace headroom::cli

int main(int argc, char** argv) {
  return headroom::cli::run_on_ranks(
      [&](headroom::Communicator& world) { headroom::cli::finetune(argc, argv, world); });
}
