// The part of a Job that opens its data, and says what is in it.

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ctime>

#include "headroom/cli/program.hpp"
#include "headroom/cli/progress.hpp"
#include "headroom/models/hub/output_folder.hpp"
#include "headroom/models/hub/stop_tokens.hpp"
#include "headroom/text/data/data_file.hpp"
#include "headroom/text/data/description.hpp"
#include "headroom/text/data/save_tokens.hpp"
#include "headroom/text/tokenizer/tokenizer.hpp"
#include "headroom/train/job.hpp"

namespace headroom::cli {
namespace {

constexpr const char* next_line = "\n        ";

// The readers' messages name the file, and this adds the flag.
auto blaming_eval(const auto& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(fmt::format("--eval: {}", error.what()));
  }
}

// It is null if there is no file, or if that is not read.
std::unique_ptr<const DataFile> read_data(DataSource source, bool only_prompts) {
  if (source.text.empty() && source.tokens.empty()) return nullptr;
  source.progress = [](std::int64_t examples) {
    show_progress("Reading the data: " + counted(examples, "example"));
  };
  auto file = std::make_unique<const DataFile>(std::move(source), only_prompts);
  return file->is_read() ? std::move(file) : nullptr;
}

std::string today() {
  const std::time_t now = std::time(nullptr);
  std::tm date = {};
  return fmt::format("{:%F}", *localtime_r(&now, &date));
}

bool has_chats(const DataFile* file) {
  return file != nullptr && file->notes().chats > 0;
}

std::int64_t longest_prompt(const DataFile* file) {
  return file != nullptr && file->examples() != nullptr ? file->examples()->longest(true) : 0;
}

std::int64_t prompts_longer_than(std::int64_t seq, const DataFile* file) {
  return longest_prompt(file) > seq ? file->examples()->prompts_longer_than(seq) : 0;
}

void require_same_on_ranks(const Dataset& data, const std::string& file, Communicator& world) {
  if (world.size() == 1 || world.broadcast(data.digest()) == data.digest()) return;
  throw InputError(fmt::format(
      "{} differs between rank 0 and rank {}. Give every rank the same file.", file, world.rank()));
}

std::string describe_reading(const Dataset& data, const DataSource& source, const DataFile* file) {
  std::string lines;
  for (const std::string& line : describe_losses(data.counts(), source)) lines += next_line + line;
  if (file != nullptr && file->notes().unused_chats > 0) {
    lines += fmt::format(R"({}Unused: the prompt or chat of {} whose "text" stands in for it.)",
                         next_line, counted(file->notes().unused_chats, "example"));
  }
  return lines;
}

std::string describe_held_out(const Dataset& data, const std::string& file) {
  const DataCounts counts = data.counts();
  return fmt::format("{}Held out{}: {} in {}{}.", next_line, file.empty() ? "" : " in " + file,
                     counted(counts.tokens, "token"), counted(data.sequences(), "sequence"),
                     counts.examples > 0 ? ", from " + counted(counts.examples, "example") : "");
}

// What people must hear before they wait for a model that never ends its answer.
std::string note_on_stopping(const DataFile& file, const ModelSource& model) {
  if (!has_chats(&file) || model.folder.empty()) return "";
  const std::optional<std::int32_t> token = file.notes().end_of_turn;
  if (!token) {
    return "Note: the chat template ends an answer with no special token of this tokenizer, so the "
           "model will not learn to stop.\n";
  }
  if (std::ranges::count(stop_tokens(model), *token) > 0) return "";
  return fmt::format(
      "Note: answers end with the token {}, at which the model does not stop. The saved one "
      "will.\n",
      *token);
}

}  // namespace

DataSource Job::data_source() const {
  DataSource source = {.text = flags_.text,
                       .encoding = flags_.encoding,
                       .tokens = flags_.tokens,
                       .model_folder = model_.folder,
                       .vocabulary = architecture().dimensions().vocabulary,
                       .seq = recipe_.seq,
                       .order = recipe_.order,
                       .chat_template = flags_.chat_template,
                       .chat_date = flags_.chat_date};
  if (!flags_.format.empty()) source.format = flags_.format == "json" ? Format::json : Format::text;
  if (flags_.long_examples == "cut") source.long_examples = LongExamples::cut;
  if (flags_.long_examples == "drop") source.long_examples = LongExamples::drop;
  return source;
}

DataSource Job::eval_source() const {
  DataSource source = data_source();
  source.flag = "--eval";
  source.format.reset();
  source.text = source.tokens = "";
  (is_named_as_tokens(flags_.eval) ? source.tokens : source.text) = flags_.eval;
  return source;
}

std::optional<std::int32_t> Job::end_of_text() const {
  if (flags_.text.empty() || model_.folder.empty()) return std::nullopt;
  return Tokenizer::load(model_.folder).end_of_text();
}

void Job::save_tokens(const std::string& npy, Report& report) const {
  flags_.sample.protect("--save-tokens", npy);
  for (const auto& file : model_files_in(model_.folder)) {
    require_apart("--save-tokens", npy, "--model", file);
  }
  report.require_writable();
  const NothingToSave so_far;
  const DataCounts counts = headroom::save_tokens(data_source(), npy);
  report.data_tokens = counts.tokens;
  report.print(fmt::format("Wrote {} to {}\n", counted(counts.tokens, "token"), npy));
  for (const std::string& line : describe_losses(counts, data_source())) report.tell(line + "\n");
}

// Lets prompts and chats choose the sequence length, or else holds them against the one given.
void Job::choose_seq(const DataFile* training, const DataFile* eval) {
  const std::int64_t needed = std::max(longest_prompt(training), longest_prompt(eval));
  const SequenceLimit limit = architecture().longest_sequence();
  if (needed > 0 && flags_.seq == 0) {
    // Other data can be split, so it asks for no more than the default.
    const ExampleList* examples = training != nullptr ? training->examples() : nullptr;
    if (longest_prompt(training) > 0) recipe_.seq = std::min(recipe_.seq, examples->longest(false));
    flags_.seq = recipe_.seq = std::clamp(needed, recipe_.seq, limit.tokens);
  }
  if (needed <= recipe_.seq || has_rule_for_long_examples_) return;

  const std::int64_t in_eval = prompts_longer_than(recipe_.seq, eval);
  const std::int64_t count = prompts_longer_than(recipe_.seq, training) + in_eval;
  throw InputError(fmt::format(
      "{} longer than --seq {}{}, and half a prompt or chat may teach the wrong thing. {} "
      "--long-examples cut, drop or split.",
      counted(count, "example") + (count == 1 ? " is" : " are"), recipe_.seq,
      in_eval > 0 ? fmt::format(" ({} in --eval)", format_count(in_eval)) : "",
      needed <= limit.tokens
          ? fmt::format("Pass --seq {}, which holds them all, or", needed)
          : fmt::format("To hold them all takes --seq {}, which is past the model's {}. Pass",
                        needed, limit.key)));
}

void Job::choose_steps() {
  if (!flags_.epochs) return;
  const double steps =
      *flags_.epochs * static_cast<double>(data_->sequences()) / static_cast<double>(recipe_.batch);
  if (steps > largest_step) {
    throw InputError(fmt::format("--epochs {} comes to more than {}. Give fewer.", *flags_.epochs,
                                 counted(largest_step, "step")));
  }
  // In binary, 0.07 * 100 is a little over 7.
  flags_.steps = std::llround(std::ceil(steps * (1 - 1e-14)));
}

std::string Job::describe_data(const DataFile* training) const {
  const std::string file = flags_.text + flags_.tokens;
  const ExampleList* list = training != nullptr ? training->examples() : nullptr;
  const std::int64_t examples = list != nullptr ? list->size() : data_->counts().examples;
  std::string lines = file.empty() ? "built in" : file;
  if (examples > 0) lines += ", " + counted(examples, "example");
  if (!flags_.text.empty() && examples == 0) lines += ", as plain text";
  if (!flags_.text.empty() && model_.folder.empty()) lines += ", in tokens of one byte each";
  lines += next_line + describe_epochs(*data_, recipe_.order, flags_.steps, recipe_.batch);
  return lines + describe_reading(*data_, data_source(), training);
}

// Returns the lines that describe the data.
std::string Job::open_data(Report& report, const BuiltInData& built_in) {
  show_progress("Reading the data");
  const NothingToSave so_far;
  const bool is_dry = flags_.dry_run;
  // Some templates print the date. A save records it, so that tomorrow's resume has the same data.
  if (flags_.chat_date.empty()) flags_.chat_date = world_.broadcast(today());
  std::unique_ptr<const DataFile> training;
  std::unique_ptr<const DataFile> eval;
  if (!is_dry || flags_.seq == 0) {
    training = read_data(data_source(), is_dry);
    eval = blaming_eval([&] { return read_data(eval_source(), is_dry); });
  }
  if (!has_chats(training.get()) && !has_chats(eval.get())) flags_.chat_date.clear();
  choose_seq(training.get(), eval.get());

  const auto made_up = [&] {
    return built_in(architecture().dimensions().vocabulary, recipe_.seq);
  };
  DividedData data = training ? training->sequences(recipe_.seq, flags_.holdout)
                              : hold_out(made_up(), is_dry ? 0 : flags_.holdout);
  if (eval) data.held_out = blaming_eval([&] { return eval->sequences(recipe_.seq).training; });
  const bool evaluates = flags_.holdout > 0 || !flags_.eval.empty();
  const bool knows_held_out = data.held_out != nullptr;
  data_ = std::move(data.training);
  held_out_ = evaluates && !knows_held_out ? made_up() : std::move(data.held_out);
  show_progress("");
  if (is_dry && !training) {
    if (flags_.epochs) flags_.steps = 1;
    return "not read, since the memory does not depend on it";
  }

  require_same_on_ranks(*data_, flags_.text + flags_.tokens, world_);
  if (eval) require_same_on_ranks(*held_out_, flags_.eval, world_);
  choose_steps();
  const bool has_examples = training && training->examples() != nullptr;
  flags_.format = has_examples ? "json" : "text";
  report.data_sequences = data_->sequences();
  report.data_tokens = data_->counts().tokens;

  std::string lines = describe_data(training.get());
  if (knows_held_out) {
    lines += describe_held_out(*held_out_, flags_.eval);
    lines += describe_reading(*held_out_, data_source(), eval.get());
  }
  if (!has_examples || !training->tokenizer()) return lines;
  end_of_turn_ = training->notes().end_of_turn;
  report.tell(note_on_stopping(*training, model_));
  return lines + next_line + "The first example, with its targets between ⟦ and ⟧:" + next_line +
         describe_targets(*data_, *training->tokenizer());
}

}  // namespace headroom::cli
