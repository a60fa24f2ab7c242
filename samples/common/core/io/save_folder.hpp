#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "headroom/core/io/file.hpp"
#include "headroom/core/io/locked_folder.hpp"
#include "headroom/core/io/save.hpp"

namespace headroom {

/// A folder's `model.safetensors` says that Headroom saved it, but has changed since.
class ChangedWeights : public InputError {
 public:
  using InputError::InputError;
};

/// The folder of `--out`, held for one run. It never destroys what Headroom did not write.
///
/// Make it before training, so that a save which cannot work is refused before any time is spent.
/// It owns a lock on the folder, which ends with this object or with the process.
class SaveFolder {
 public:
  /// Creates the folder if need be, and reads a save that is there to see that it is unchanged.
  ///
  /// Throws InputError if the folder cannot be written, if another run holds it, or if a name that
  /// a save needs holds something that Headroom did not write and that differs from `side_files`.
  /// A model and an adapter never share a folder, since transformers would load the two together.
  SaveFolder(std::filesystem::path path, SideFiles side_files, SaveNames names = model_names);

  /// The folder.
  const std::filesystem::path& path() const { return folder_.path(); }

  /// Whether it holds a save, with every side file that a new one would have.
  bool is_complete() const;
  /// Throws InputError unless the disk has room to save so many parameters. A save replaces the
  /// last only once it is whole, so a run that saves `repeatedly` needs room for two.
  void require_room(std::int64_t parameters, bool repeatedly) const;

  /// Saves as `write_save` does, and throws what that throws.
  ///
  /// Side files of an earlier save that this one lacks are removed, if they are unchanged. A side
  /// file that someone edited during the run stays as it is.
  void save(ParameterStore& store, const SaveInfo& info);
  /// The same from any source, on one rank. Any thread may call it, but only one at a time.
  void save(const StateSource& source, const SaveInfo& info);

 private:
  void check_names();
  SideFileChanges side_file_changes() const;

  LockedFolder folder_;
  SideFiles side_files_;
  SaveNames names_;
  SideFileRecord written_;     // By this run and by earlier ones.
  std::string weights_stamp_;  // Of the weights file, when it was last known to be Headroom's.
};

}  // namespace headroom
