#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headroom/cli/flags.hpp"
#include "headroom/cli/progress.hpp"
#include "headroom/cli/report.hpp"
#include "headroom/models/hub/source.hpp"
#include "headroom/text/data/data_source.hpp"
#include "headroom/train/adapted_model.hpp"
#include "headroom/train/free_memory.hpp"
#include "headroom/train/trainer.hpp"

namespace headroom {
class DataFile;
}  // namespace headroom

namespace headroom::cli {

/// One way to train: the techniques that a sample plugs into the plain loop.
struct Variant {
  std::string name;  ///< The run's name in the report.
  Plan plan;         ///< What the report says of these techniques.
  StepFunction step = backpropagate_whole;
  ModelParts parts;
  StoreFactory make_store = plain_store();
  /// The same store, for a job with 8-bit moments.
  PackedStoreFactory make_packed_store = packed_plain_store();
  Streaming streaming;             ///< Of the frozen weights, if the job has an adapter.
  std::optional<DType> precision;  ///< In place of the job's own.
  Position start;                  ///< Where training starts.
  /// Fills the store, in place of the model's own weights.
  std::function<void(ParameterStore&)> load;
  /// Called once the store is filled, on the dry device too. The result ends before the store does.
  std::function<std::shared_ptr<void>(ParameterStore&)> attach;
  std::int64_t saved_bytes = 0;  ///< The most that its saves take on disk.
  /// Whether `--offload disk` gives the trained state a scratch file.
  bool has_state_file = true;
  /// How many checkpoints wait in a scratch file at once, given the number of blocks.
  std::function<std::int64_t(std::int64_t)> checkpoints_on_disk;
  bool timeline = false;  ///< Whether to record the first step's timeline.
  /// Called after each step that a real device takes, with the estimated seconds left.
  std::function<void(const Trainer&, const Measurement&, double)> after_step;
  /// Called after each evaluation on a real device, which the measurement then has.
  std::function<void(const Measurement&)> after_evaluation;
  /// Called after the last step, on the dry device too, so that its memory is predicted.
  std::function<void(const Trainer&)> at_end;
};

/// The model, the data and the recipe that the flags ask for. It trains them in any variant.
class Job {
 public:
  /// Makes the data to use when no flag names any, from the vocabulary and the sequence length.
  using BuiltInData = std::function<std::unique_ptr<Dataset>(std::int64_t, std::int64_t)>;

  /// Reads the model's config, and nothing large. Throws InputError.
  explicit Job(TrainingFlags flags, Communicator& world = single_rank());

  const ModelSource& model() const { return model_; }
  const Architecture& architecture() const { return *model_.architecture; }
  /// The adapter and its frozen model, or null if every weight is trained.
  const AdaptedModel* adapted() const { return adapted_.get(); }
  /// The number of weights that are trained.
  std::int64_t trained_parameters() const;
  /// Whether `prepare` has been called.
  bool is_prepared() const { return data_ != nullptr; }
  const Recipe& recipe() const { return recipe_; }
  /// The data, once the job is prepared.
  const Dataset& data() const { return *data_; }
  /// The held-out data of the prepared job, or null if it has none.
  const Dataset* held_out() const { return held_out_.get(); }
  /// Its flags, with their defaults filled in. `--format` is as the prepared job found its data.
  const TrainingFlags& flags() const { return flags_; }
  /// The token that ends its texts, if it has a text and a tokenizer. Throws InputError.
  std::optional<std::int32_t> end_of_text() const;
  /// The token that ends the answers of the prepared job's chats, if they have one.
  std::optional<std::int32_t> end_of_turn() const { return end_of_turn_; }
  /// The processes of the job. A variant with one rank runs on each of them alone.
  Communicator& world() const { return world_; }
  /// The step to stop at.
  std::int64_t steps() const { return flags_.steps; }
  /// The cap on device bytes, if there is one.
  std::optional<std::int64_t> budget_bytes() const { return flags_.budget_bytes; }
  /// Whether any rank of the prepared job trains on a CPU. A dry run answers for the real one, so
  /// with `--device auto` it looks for a GPU.
  bool is_on_cpu() const;

  /// The same prepared job with another budget. The two share their data.
  Job with_budget(std::int64_t bytes) const;
  /// The same prepared job with another batch.
  Job with_batch(std::int64_t batch) const;
  /// The same prepared job with another adapter, or with none. Every rank must call it.
  Job with_adapter(const AdapterFlags& adapter) const;
  /// The same prepared job, with its model's weights in the files of another folder.
  Job with_weights_in(const std::filesystem::path& folder) const;
  /// The same prepared job with another precision.
  Job with_precision(DType precision) const;
  /// The same prepared job with `--optimizer adamw8bit`.
  Job with_8bit_moments() const;
  /// The same prepared job, whose scratch files must fit the disk of that folder, beside so many
  /// bytes of saves. On tmpfs they take host memory too. Every rank must call it.
  Job with_scratch_in(const std::string& folder, bool is_in_memory,
                      std::int64_t saved_bytes = 0) const;

  /// Writes the data's token ids to a file, and reports their number. Throws Error.
  void save_tokens(const std::string& npy, Report& report) const;
  /// Finds the device, checks the weights' files, reads the data, and starts the report with all
  /// that. The data may set `--seq` and `--steps`. A dry run reads only prompts and chats, and only
  /// for their length. Throws InputError.
  void prepare(Report& report, const BuiltInData& built_in);
  /// Counts host memory as free that a run will take over, such as a killed run's snapshots. The
  /// job must be prepared, and every rank must give the same figure.
  void reclaim_host_bytes(std::int64_t bytes);

  /// Runs the variant on the dry device, as rank 0. With a cap, it throws the OutOfMemory that a
  /// real run would.
  Run predict(const Variant& variant, std::optional<std::int64_t> cap_bytes = {}) const;
  /// Trains the variant up to a step, on a new real device. Throws OutOfMemory.
  Measurement measure(const Variant& variant, std::int64_t steps) const;
  /// Whether a predicted run fits the free memory of the device, the host and the container, and
  /// the disk of the scratch files. Every rank gives the same answer, and a dry run's is yes.
  bool fits_machine(const Run& run) const;
  /// The same, for what the run keeps off the device.
  bool fits_host_and_disk(const Run& run) const;
  /// Whether it fits the machine and the budget.
  bool fits(const Run& run) const;
  /// For a variant whose prediction does not fit, says which memory runs out and what holds it.
  std::string shortage(const Variant& variant, const Run& run) const;
  /// Trains the variant unless this is a dry run, and adds what it measured to the variant's
  /// prediction. Throws OverBudget before any work if that does not fit.
  Run run(const Variant& variant, Run prediction) const;

 private:
  DataSource data_source() const;
  DataSource eval_source() const;
  void choose_seq(const DataFile* training, const DataFile* eval);
  void choose_steps();
  std::string describe_data(const DataFile* training) const;
  std::string open_device_for(Report& report);
  std::string open_data(Report& report, const BuiltInData& built_in);
  void choose_adapter(const AdapterFlags& adapter);
  std::vector<Parameter> trained() const;
  std::unique_ptr<ParameterStore> load(Device& device, Communicator& ranks,
                                       const Variant& variant) const;
  Measurement train(Device& device, Communicator& ranks, const Variant& variant,
                    std::int64_t steps) const;
  void take_steps(Trainer& trainer, const Variant& variant, std::int64_t steps,
                  const RunProgress& progress, Measurement& result) const;
  void evaluate(const Trainer& trainer, const Variant& variant, Measurement& result) const;
  std::int64_t host_bytes(const Run& run) const;
  std::int64_t scratch_bytes(const Variant& variant) const;

  TrainingFlags flags_;
  bool has_rule_for_long_examples_ = !flags_.long_examples.empty();
  Communicator& world_;
  ModelSource model_;
  Recipe recipe_;
  std::shared_ptr<const AdaptedModel> adapted_;
  std::shared_ptr<const Dataset> data_;
  std::shared_ptr<const Dataset> held_out_;
  std::optional<std::int32_t> end_of_turn_;
  std::string device_name_;
  FreeMemory free_;
  bool is_disk_in_memory_ = false;
};

}  // namespace headroom::cli
