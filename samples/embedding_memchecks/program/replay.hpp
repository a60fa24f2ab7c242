#pragma once

#include <cstdint>
#include <vector>

#include "headroom/core/io/safetensors.hpp"
#include "headroom/embedding_memchecks/program/runner.hpp"

namespace headroom::embedding {

/// A user's own batch, from a safetensors file. It holds all of the file in memory but `weight`.
class Replay {
 public:
  /// Reads the file that `--replay` names, and checks its tensors' types and shapes against each
  /// other and against the flags. Throws InputError.
  explicit Replay(const Flags& flags);

  const Layout& layout() const { return layout_; }
  Batch batch() const { return {indices_, offsets_, per_sample_weights_}; }
  bool has_weight() const { return has("weight"); }
  bool has_gradient() const { return has("grad_output"); }
  /// The file's tensors that a replay does not read, as a list for people.
  std::string unused_names() const;

  /// Checks the ids and offsets on a device, before there is a store to change. Returns the ids
  /// that `warn` leaves out. Throws InputError.
  BadIds check(Device& device, const Options& options) const;
  /// Copies `weight` into a store, a piece at a time. Throws InputError if the store has rows.
  void load_weight(DiskStore& store) const;
  /// The task that gives this batch and its gradient at every step. The replay must outlive it.
  std::unique_ptr<Task> make_task(Device& device) const;

 private:
  bool has(const char* name) const { return file_.tensors().contains(name); }
  [[noreturn]] void refuse(const std::string& problem) const;
  const Shape& shape_of(const char* name, std::size_t dimensions) const;
  std::vector<std::int64_t> read_integers(const char* name) const;
  std::vector<float> read_floats(const char* name, const Shape& shape, const char* rule) const;
  Layout find_layout(const Flags& flags) const;
  void require_weight_fits_float16() const;

  SafetensorsReader file_;
  Layout layout_;
  std::vector<std::int64_t> indices_;
  std::vector<std::int64_t> offsets_;
  std::vector<float> per_sample_weights_;
  std::vector<float> gradient_;
};

}  // namespace headroom::embedding
