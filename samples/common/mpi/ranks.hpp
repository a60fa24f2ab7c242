// What a sample does to run on several ranks.
#pragma once

#include <cstdint>
#include <functional>

#include "headroom/cli/flags.hpp"
#include "headroom/core/communicator.hpp"

namespace headroom::cli {

/// The flags of a sample that can run on several ranks.
struct RankFlags {
  std::int64_t default_ranks = 1;  ///< Used with no `--ranks` and no launcher.
  std::int64_t ranks = 0;          ///< 0 means the default.
  std::int64_t timeout_seconds = 600;

  /// Adds them to a command line.
  void add_to(CommandLine& line);
};

/// As `run_program`, but on the ranks that a launcher has started, or else on this process alone.
/// If one rank fails, it gives the message, and every rank returns its exit status.
int run_on_ranks(const std::function<void(Communicator&)>& body);

/// Returns the number of ranks to train on, or to predict for. If they have yet to be started, it
/// runs the program under `mpirun` and does not return. Throws InputError.
std::int64_t join_ranks(const RankFlags& flags, const TrainingFlags& training, char** argv,
                        Communicator& world);

}  // namespace headroom::cli
