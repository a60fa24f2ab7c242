#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "headroom/offloading/detail/home.hpp"
#include "headroom/offloading/offloading_store.hpp"

namespace headroom::offloading {

/// Some elements of the parameter with that number: all of them, a slab or a piece.
struct Extent {
  std::size_t parameter;
  std::int64_t offset;
  std::int64_t length;

  auto operator<=>(const Extent&) const = default;
  bool overlaps(const Extent& other) const {
    return parameter == other.parameter && offset < other.offset + other.length &&
           other.offset < offset + length;
  }
};

/// Those elements in one of the arrays.
using Part = std::pair<Extent, Array>;

/// The state in its home, by parameter. It keeps nothing on the device between calls.
class OffloadedState {
 public:
  /// The parameters must outlive it. Throws what making the home throws.
  OffloadedState(Device& device, const std::vector<Parameter>& parameters,
                 const OffloadOptions& options, MomentRoom room);

  Extent whole(std::size_t parameter) const { return {parameter, 0, places_[parameter].size}; }

  std::unique_ptr<Copy> start_read(const Part& part, const Tensor& to);
  void read_rows(std::size_t parameter, std::span<const std::int32_t> ids, const Tensor& to);
  /// A gradient is first written from its start on, with no gap. Throws `std::logic_error` if not.
  std::unique_ptr<Copy> start_write(const Tensor& from, const Part& part);
  /// It only notes that they are zero.
  void zero_gradients();
  /// Takes every piece through one of two slots on the device.
  void visit(Arrays reads, Arrays writes, const ParameterStore::Visitor& visitor);

 private:
  // Where a parameter is in each of the home's arrays.
  struct Place {
    Lengths before;
    std::int64_t size;
    std::int64_t gradients_written = 0;  // The rest are zero, though the home may hold older ones.
  };
  struct Slot;

  Part part_of(const Extent& cut, Array array) const;
  Slot make_slot(std::size_t first_cut) const;

  Device& device_;
  const std::vector<Parameter>& parameters_;
  MomentRoom room_;
  std::vector<Place> places_;  // By parameter.
  std::vector<Extent> cuts_;   // The pieces, in the order of a visit.
  std::unique_ptr<Home> home_;
};

}  // namespace headroom::offloading
