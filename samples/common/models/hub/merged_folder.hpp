#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "headroom/core/io/locked_folder.hpp"
#include "headroom/models/hub/file_watch.hpp"
#include "headroom/models/hub/output_folder.hpp"

namespace headroom {

/// What to merge, and where.
struct Merge {
  std::filesystem::path path;  ///< The folder to write.
  ModelSource source;          ///< The frozen model.
  std::uint64_t seed = 0;      ///< For its weights, if they are random.
  Adapter adapter;             ///< What is added to it.
  LearnedFormat learned;       ///< What the configs must say.
  std::string job;             ///< Tells this job's merges from those of others.
  bool resumes = false;        ///< Whether it may replace an earlier merge of the same job.
  bool overwrites = false;     ///< Whether it may replace any earlier merge.
  /// Opens the weights as the adapter saw them, where those are not the source's own.
  std::function<WeightReader()> open_weights;
};

/// The folder of `--merge`: a model with an adapter added in, in the source's dtypes, that
/// transformers loads as it is. It replaces nothing but an unchanged earlier merge.
class MergedFolder {
 public:
  /// Creates and locks the folder. Throws InputError if a merge could not be written there.
  explicit MergedFolder(Merge merge);

  /// Holds the weights' room on the disk while the result lives. Throws InputError if there is
  /// none.
  std::shared_ptr<void> reserve_room() const;
  /// Writes the model, as `write_merged_weights` does. Throws Error, and the folder is then as it
  /// was.
  void write(const std::function<void(const HostVisitor&)>& for_each_piece);

 private:
  std::vector<std::string> replaced_files() const;

  Merge merge_;
  FileWatch source_files_;
  std::map<std::string, DType> dtypes_;
  SideFiles side_files_;
  LockedFolder folder_;
};

/// The bytes of a model's weights in these dtypes.
std::int64_t stored_bytes(const Architecture& architecture,
                          const std::map<std::string, DType>& dtypes);

}  // namespace headroom
