#include "headroom/offloading/detail/offloaded_state.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace headroom::offloading {
namespace {

constexpr const char* unfinished_walk = "a walk must take every slab, from first to last";

// Stands in for the read of a gradient that is known to be zero.
class Zeroing final : public Copy {
 public:
  Zeroing(Stream& compute, const Tensor& tensor) : Copy(tensor), compute_(compute) {}
  void finish() override { compute_.zero(tensor()); }

 private:
  Stream& compute_;
};

bool includes(Arrays chosen, Array array) {
  if (array == weights) return chosen.weights;
  return array == gradients ? chosen.gradients : chosen.moments;
}

}  // namespace

// Room on the device for one piece of each array, and the copies that are using it.
struct OffloadedState::Slot {
  Lengths longest;
  MomentRoom moment_room;
  Tensor room;
  std::vector<std::unique_ptr<Copy>> copies;

  Tensor of(Array array, const Extent& cut) const {
    return room.slice(longest.start_of(array),
                      {array < first_moment ? cut.length : moment_room(cut.length)});
  }
};

OffloadedState::OffloadedState(Device& device, const std::vector<Parameter>& parameters,
                               const OffloadOptions& options, MomentRoom room)
    : device_(device), parameters_(parameters), room_(room) {
  Lengths all;
  for (const Parameter& parameter : parameters) {
    const std::int64_t size = element_count(parameter.shape);
    for (std::int64_t offset = 0; offset < size; offset += piece_elements) {
      cuts_.push_back({places_.size(), offset, std::min(piece_elements, size - offset)});
    }
    places_.push_back({all, size});
    all = {all.elements + size, all.moment_room + room(size)};
  }
  home_ = options.to == Offload::host ? make_host_home(device, all)
                                      : make_disk_home(device, all, options.folder);
}

std::unique_ptr<Copy> OffloadedState::start_read(const Part& part, const Tensor& to) {
  const auto& [extent, array] = part;
  const Place& place = places_[extent.parameter];
  if (array == gradients && extent.offset + extent.length > place.gradients_written) {
    if (extent.offset < place.gradients_written) throw std::logic_error(unfinished_walk);
    return std::make_unique<Zeroing>(device_.stream(), to);
  }
  return home_->start_read({array, place.before.of(array) + extent.offset}, to);
}

void OffloadedState::read_rows(std::size_t parameter, std::span<const std::int32_t> ids,
                               const Tensor& to) {
  home_->read_rows({weights, places_[parameter].before.elements}, ids, to);
}

std::unique_ptr<Copy> OffloadedState::start_write(const Tensor& from, const Part& part) {
  const auto& [extent, array] = part;
  Place& place = places_[extent.parameter];
  if (array == gradients) {
    if (extent.offset > place.gradients_written) throw std::logic_error(unfinished_walk);
    place.gradients_written = std::max(place.gradients_written, extent.offset + extent.length);
  }
  return home_->start_write(from, {array, place.before.of(array) + extent.offset});
}

void OffloadedState::zero_gradients() {
  for (Place& place : places_) place.gradients_written = 0;
}

// Packed moments are shorter than their piece.
Part OffloadedState::part_of(const Extent& cut, Array array) const {
  if (array < first_moment) return {cut, array};
  return {{cut.parameter, room_(cut.offset), room_(cut.length)}, array};
}

// Every visit takes the same room. So if the norm's visit fits, the update's does too.
OffloadedState::Slot OffloadedState::make_slot(std::size_t first_cut) const {
  std::int64_t longest = 0;
  for (std::size_t i = first_cut; i < cuts_.size(); i += 2) {
    longest = std::max(longest, cuts_[i].length);
  }
  const Lengths lengths = {longest, room_(longest)};
  return {lengths, room_, device_.empty(Kind::staging, "visited_pieces", {lengths.total()})};
}

void OffloadedState::visit(Arrays reads, Arrays writes, const ParameterStore::Visitor& visitor) {
  // [visit]
  std::array slots = {make_slot(0), make_slot(1)};
  const auto fetch = [&](const Extent& cut, Slot& slot) {
    for (const Array array : all_arrays) {
      if (!includes(reads, array)) continue;
      slot.copies.push_back(start_read(part_of(cut, array), slot.of(array, cut)));
    }
  };

  if (!cuts_.empty()) fetch(cuts_[0], slots[0]);
  for (std::size_t i = 0; i < cuts_.size(); ++i) {
    // One slot empties and fills while the visitor works in the other.
    if (i + 1 < cuts_.size()) fetch(cuts_[i + 1], slots[(i + 1) % 2]);

    const Extent& cut = cuts_[i];
    Slot& slot = slots[i % 2];
    for (const auto& copy : std::exchange(slot.copies, {})) copy->finish();
    visitor({parameters_[cut.parameter], cut.offset, cut.length, slot.of(weights, cut),
             slot.of(gradients, cut), slot.of(first_moment, cut), slot.of(second_moment, cut)});

    for (const Array array : all_arrays) {
      if (!includes(writes, array)) continue;
      slot.copies.push_back(start_write(slot.of(array, cut), part_of(cut, array)));
    }
  }
  // [/visit]
}

}  // namespace headroom::offloading
