// The forward and the backward pass, over rows that are already on the device.
#pragma once

#include <cstdint>

#include "headroom/core/kernel.hpp"
#include "headroom/embedding_memchecks/accessor.hpp"

namespace headroom::embedding {

/// One id of a batch, once the cache has placed its row.
struct Lookup {
  std::int32_t slot;  // Where the row lies on the device.
  std::int32_t bag;
  float scale;  // 1, the id's own weight, or 1 over the bag's length.
};

/// Runs a loop over the first `dim` elements of some rows.
///
/// Both branches are the same on purpose. In the first, the compiler can prove that every check in
/// the loop passes, so it drops them and vectorizes. Any other loop keeps its checks.
template <class Loop, class... Rows>
HEADROOM_HOST_DEVICE auto across(std::int64_t dim, Loop loop, const Rows&... rows) {
  if (((rows.extents[0] == dim && rows.strides[0] == 1) && ...)) return loop();
  return loop();
}

/// sum += scale * term
template <class Lanes, class Sum, class Term>
HEADROOM_HOST_DEVICE void add_scaled(Lanes lanes, std::int64_t dim, Sum sum, float scale,
                                     Term term) {
  const auto add = [&](std::int64_t i) { sum[i] += scale * term[i]; };
  across(dim, [&] { lanes.for_each(dim, add); }, sum, term);
}

template <class Lanes, class Row>
HEADROOM_HOST_DEVICE void clear(Lanes lanes, std::int64_t dim, Row row) {
  across(dim, [&] { lanes.for_each(dim, [&](std::int64_t i) { row[i] = 0.0F; }); }, row);
}

template <class Lanes, class Row>
HEADROOM_HOST_DEVICE float mean_square(Lanes lanes, std::int64_t dim, Row row) {
  const auto square = [&](std::int64_t i) { return row[i] * row[i]; };
  return across(dim, [&] { return lanes.sum(dim, square); }, row) / static_cast<float>(dim);
}

/// Asks the processor for the row of a later lookup. Rows lie far apart, so a CPU would otherwise
/// wait for each. A GPU hides that wait behind its other warps.
///
/// Unless it is inlined early, g++ finds that it has no effect, and drops the call.
template <class Weights, class Lookups>
[[gnu::always_inline]] HEADROOM_HOST_DEVICE inline void look_ahead(
    [[maybe_unused]] const Weights& weights, [[maybe_unused]] const Lookups& lookups,
    [[maybe_unused]] std::int64_t position) {
#ifndef __CUDA_ARCH__
  constexpr std::int64_t distance = 12;
  constexpr std::int64_t floats_per_fetch = 16;
  if (position + distance >= lookups.extents[0]) return;
  const auto row = weights[lookups[position + distance].slot];
  for (std::int64_t i = 0; i < row.extents[0]; i += floats_per_fetch) {
    __builtin_prefetch(row.data + i);
  }
#endif
}

/// Adds up the rows of each bag, in the order of its ids.
template <bool Checked>
struct PoolBags {
  Accessor<const float, 2, Checked> weights;
  Accessor<const Lookup, 1, Checked> lookups;  // In the order of the bags.
  Accessor<const std::int32_t, 1, Checked> starts;
  Accessor<float, 2, Checked> output;
  std::int64_t dim;

  template <class Lanes>
  HEADROOM_HOST_DEVICE void operator()(Lanes lanes, std::int64_t bag) const {
    const auto sum = output[bag];
    clear(lanes, dim, sum);
    for (std::int64_t i = starts[bag], end = starts[bag + 1]; i < end; ++i) {
      look_ahead(weights, lookups, i);
      const Lookup lookup = lookups[i];
      add_scaled(lanes, dim, sum, lookup.scale, weights[lookup.slot]);
    }
  }
};

/// UpdateRows deals out the lookups in shares of this many, so that popular rows do not all fall
/// to one thread.
inline constexpr std::int64_t lookups_per_share = 32;

/// Sums each row's gradient and applies row-wise Adagrad at once. The table's gradient never
/// exists.
template <bool Checked>
struct UpdateRows {
  Accessor<const float, 2, Checked> output_gradient;
  Accessor<const Lookup, 1, Checked> lookups;  // Those of one row lie together.
  Accessor<float, 2, Checked> scratch;         // A row for each share.
  Accessor<float, 2, Checked> weights;
  Accessor<float, 1, Checked> squares;  // Adagrad's state: one number a row.
  std::int64_t dim;
  float learning_rate;

  // A row belongs to the share that holds its first lookup, so no two write it.
  template <class Lanes>
  HEADROOM_HOST_DEVICE void operator()(Lanes lanes, std::int64_t share) const {
    const std::int64_t end = smaller((share + 1) * lookups_per_share, lookups.extents[0]);
    std::int64_t next = share * lookups_per_share;
    while (0 < next && next < end && lookups[next].slot == lookups[next - 1].slot) ++next;
    while (next < end) next = update_row(lanes, next, scratch[share]);
  }

  // Updates the row whose lookups start at `next`, and returns where the next row's do.
  // [update]
  template <class Lanes, class Row>
  HEADROOM_HOST_DEVICE std::int64_t update_row(Lanes lanes, std::int64_t next, Row gradient) const {
    const std::int32_t slot = lookups[next].slot;
    clear(lanes, dim, gradient);
    for (; next < lookups.extents[0] && lookups[next].slot == slot; ++next) {
      look_ahead(weights, lookups, next);
      const Lookup lookup = lookups[next];
      add_scaled(lanes, dim, gradient, lookup.scale, output_gradient[lookup.bag]);
    }
    const float before =
        squares[slot];  // Every lane reads it before the sum, and one writes after.
    const float after = before + mean_square(lanes, dim, gradient);
    lanes.once([&] { squares[slot] = after; });
    add_scaled(lanes, dim, weights[slot], -learning_rate / (sqrtf(after) + 1e-8F), gradient);
    return next;
  }
  // [/update]
};

}  // namespace headroom::embedding
