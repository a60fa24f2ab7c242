// The plans that the planner may choose from.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "headroom/batch_fitting/planner.hpp"
#include "headroom/train/job.hpp"

namespace headroom::cli {

/// What the planner may choose.
struct OpenPlan {
  Settings given;                ///< The parts that are fixed, by their flags.
  std::int64_t ranks = 1;        ///< The number of ranks.
  std::string offload_dir;       ///< A scratch file may be chosen only if this is given.
  std::int64_t saved_bytes = 0;  ///< What the saves will take of the disk of `offload_dir`.
  bool suggests_flags = false;   ///< Whether a refusal may name the other flags of `finetune`.
  bool is_resumed = false;       ///< If so, it names no other adapter or quantization.

  /// The given parts, and the others from `plan`. No pass is larger than `batch`.
  Plan over(Plan plan, std::int64_t batch) const;
};

/// The plans that keep the given parts.
struct Candidates {
  PlanSpace space;           ///< For the planner. Its costs are seconds on a nominal machine.
  std::vector<Plan> setups;  ///< What each setup of the space stands for.

  /// The whole plan of a setup and a micro-batch.
  Plan plan(std::size_t setup, std::int64_t micro_batch) const;
};

/// Lists and prices the plans for a prepared job. It times nothing, so the same flags give the same
/// candidates on every rank, and on every machine with that type of device.
Candidates candidates_for(const Job& job, const OpenPlan& open);

}  // namespace headroom::cli
