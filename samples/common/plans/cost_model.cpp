#include "headroom/plans/cost_model.hpp"

#include <string>
#include <utility>

#include "headroom/offloading/offloading_store.hpp"
#include "headroom/plans/techniques.hpp"

namespace headroom::cli {
namespace {

// [speeds]
// Round figures a second. Only their ratios matter.
struct Speeds {
  double multiply_adds;
  double device_bytes;  // From and to the device's own memory.
  double host_bytes;
  double disk_bytes;
  double rank_bytes;  // Between ranks.
};
constexpr Speeds cpu_speeds = {80e9, 10e9, 10e9, 2e9, 2e9};
constexpr Speeds gpu_speeds = {10e12, 800e9, 20e9, 2e9, 2e9};
// [/speeds]

// What it takes to move a byte between the device and that place.
double seconds_a_byte(Place place, const Speeds& speeds) {
  if (place == Place::none) return 0;
  return 1 / (place == Place::host ? speeds.host_bytes : speeds.disk_bytes);
}

// The weights of one block, or of the output table.
struct Weights {
  double trained = 0;
  double frozen = 0;
  double frozen_bytes = 0;  // As they are stored.
};

std::pair<Weights, Weights> block_and_table(const Job& job, const Work& work) {
  const auto block = static_cast<double>(work.block_weights);
  const auto table = static_cast<double>(work.table_weights);
  if (job.adapted() == nullptr) return {{.trained = block}, {.trained = table}};

  const auto bytes_of = [&](const std::string& name) {
    return static_cast<double>(bytes_per_element(job.adapted()->dtypes().at(name)));
  };
  const double block_bytes =
      job.adapted()->nf4() != nullptr
          ? (nf4_code_bytes + 1.0) / nf4_block_weights
          : bytes_of(job.adapted()->adapter().matrices.front().linear.name + ".weight");
  const auto blocks = static_cast<double>(job.architecture().dimensions().blocks);
  return {{static_cast<double>(job.trained_parameters()) / blocks, block, block * block_bytes},
          {0, table, table * bytes_of(job.architecture().output_table())}};
}

}  // namespace

Setup costs_of(const Plan& plan, const Job& job, bool has_folder, bool on_cpu) {
  const Speeds& speeds = on_cpu ? cpu_speeds : gpu_speeds;
  const Dimensions sizes = job.architecture().dimensions();
  const Work work = job.architecture().work(job.recipe().seq);
  const auto [block, table] = block_and_table(job, work);
  const SweepCounts sweeps = count_sweeps(plan.checkpointing, sizes.blocks);
  const auto blocks = static_cast<double>(sizes.blocks);
  const auto ranks = static_cast<double>(plan.ranks);
  const auto tokens =
      static_cast<double>(job.recipe().seq * divide_up(job.recipe().batch, plan.ranks));
  const auto token_bytes =
      static_cast<double>(sizes.width * bytes_per_element(job.recipe().precision));
  const Place state = home_of_state(plan, has_folder, job.adapted() != nullptr);
  const auto cost_a_byte = [&](Place place) {
    return 1 / speeds.device_bytes + seconds_a_byte(place, speeds);
  };

  // Walked in slabs, a trained table gives its logits a second time.
  const bool is_walked =
      state != Place::none && plan.ranks == 1 && 4 * work.table_weights > offload_slab_bytes;
  const double table_products = is_walked ? 4 : 3;

  // A backward does twice the arithmetic of a forward. But a frozen weight has no gradient, so its
  // backward does only as much. Lean and plain kernels count alike.
  const double forwards = blocks + static_cast<double>(sweeps.recomputed);
  const double block_forward = block.trained + static_cast<double>(work.attention_multiply_adds);
  const double multiply_adds =
      tokens * ((forwards + 2 * blocks) * block_forward + (forwards + blocks) * block.frozen +
                table_products * table.trained + 2 * table.frozen);

  // Each forward reads its weights. A backward reads them too, and reads and writes their gradient.
  const double frozen_bytes = (forwards + blocks) * block.frozen_bytes + table.frozen_bytes;
  const double trained_bytes = 4 * ((forwards + 3 * blocks) * block.trained + 4 * table.trained);
  // The update reads the gradients for their norm, and then reads and writes the whole state.
  const double update_bytes = (4 + 2 * 16) * (blocks * block.trained + table.trained) / ranks;
  // An offloaded checkpoint leaves, and comes back.
  const double checkpoint_bytes = 2 * static_cast<double>(sweeps.covered) * tokens * token_bytes;

  return {.step_cost = multiply_adds / speeds.multiply_adds + update_bytes * cost_a_byte(state) +
                       checkpoint_bytes * seconds_a_byte(plan.offload_activations, speeds),
          .pass_cost = frozen_bytes * cost_a_byte(plan.offload) +
                       trained_bytes / ranks * cost_a_byte(state) +
                       trained_bytes * (1 - 1 / ranks) / speeds.rank_bytes};
}

}  // namespace headroom::cli
