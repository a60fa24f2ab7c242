// The arithmetic of a merge. `merged_folder.hpp` decides where it may be written.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "headroom/core/io/safetensors.hpp"
#include "headroom/core/io/transfer.hpp"
#include "headroom/models/hub/adapter.hpp"

namespace headroom {

/// A model's weights, before an adapter is added.
struct BaseWeights {
  std::vector<Parameter> parameters;    ///< All of them.
  std::map<std::string, DType> dtypes;  ///< In which each is to be written.
  WeightReader read;                    ///< Gives their values.
};

/// Writes the weights with the adapter added in, and returns their digest. `for_each_piece` passes
/// the adapter's weights in order of name and offset. It holds one A, one B and a few rows of one
/// matrix. Throws Error.
std::string write_merged_weights(SafetensorsWriter& file, const BaseWeights& base,
                                 const Adapter& adapter,
                                 const std::function<void(const HostVisitor&)>& for_each_piece);

/// That digest, of what a file holds now. Throws what reading it throws.
std::string merged_weights_digest(const SafetensorsReader& file);

}  // namespace headroom
