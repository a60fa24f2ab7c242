// The chunked loss, for an output layer that is read in slabs of the vocabulary.
#pragma once

#include <cstdint>
#include <functional>

#include "headroom/core/layer.hpp"

namespace headroom {

/// An output layer, as slabs.
struct SlabTable {
  SlabLayout layout;
  bool is_frozen;
  std::function<Borrowed(Rows, Access)> borrow_rows;
};

/// Returns the losses. If `access` has the gradient, it also saves the input's gradient and adds to
/// the table's. It walks the slabs once, and a second time only for a trained table's gradient.
Forward loss_by_slabs(const Pass& pass, const SlabTable& table, const Tensor& input, Access access,
                      std::int64_t chunk_tokens);

}  // namespace headroom
