#include "headroom/offloading/offloading_store.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "headroom/offloading/detail/forecast.hpp"
#include "headroom/offloading/detail/offloaded_state.hpp"

namespace headroom {
namespace offloading {
namespace {

bool includes(Access access, Array array) {
  return access != (array == weights ? Access::gradient : Access::weight);
}

// Decides which parameters and gradients are on the device, and when they travel.
class OffloadingStore final : public ParameterStore {
 public:
  OffloadingStore(Device& on, std::vector<Parameter> list, OffloadOptions options, MomentRoom room)
      : ParameterStore(on, std::move(list)),
        options_(std::move(options)),
        state_(on, parameters(), options_, room) {}

  Borrowed borrow(const std::string& name, Access access) override {
    const std::size_t parameter = number_of(name);
    Borrowed lent = lend(state_.whole(parameter), access);
    if (includes(access, weights)) {
      forecast_.remove({parameter, Access::weight});
      forecast_.remove({parameter, access});
      prefetch();
    }
    return lent;
  }

  std::optional<SlabLayout> slabs_of(const std::string& name) const override {
    return slabs_of(number_of(name));
  }

  Borrowed borrow_rows(const std::string& name, Rows rows, Access access) override {
    const std::size_t parameter = number_of(name);
    if (!slabs_of(parameter)) return ParameterStore::borrow_rows(name, rows, access);
    Borrowed lent = lend(extent_from(parameter, rows.first), access);
    if (rows.first == 0) {
      forecast_.remove({parameter, Access::weight});
      if (access != Access::weight) forecast_.remove({parameter, Access::weight_and_gradient});
    }
    prefetch({extent_from(parameter, rows.first + rows.count), access});
    return lent;
  }

  Tensor gather_rows(const std::string& name, const Tensor& ids) override {
    const std::size_t parameter = number_of(name);
    const Shape& shape = parameters()[parameter].shape;
    const auto is_outside = [&](std::int32_t id) { return id < 0 || id >= shape.front(); };
    if (std::ranges::any_of(ids.span<std::int32_t>(), is_outside)) {
      throw std::out_of_range("an id is no row of " + name);
    }
    send_returned_gradients_home(Access::weight);
    Tensor rows = device().empty(Kind::cache, name + ".rows", {ids.size(), shape.back()});
    state_.read_rows(parameter, ids.span<std::int32_t>(), rows);
    forecast_.remove({parameter, Access::weight});
    prefetch();
    return rows;
  }

  void announce(const std::vector<std::string>& names, Access access) override {
    std::vector<Forecast::Borrow> borrows;
    borrows.reserve(names.size());
    for (const std::string& name : names) borrows.emplace_back(number_of(name), access);
    if (access != Access::weight) std::ranges::reverse(borrows);
    forecast_.put_first(borrows);
  }

  // It neither allocates nor writes, so it works after any failure.
  void zero_gradients() override {
    lent_.clear();
    forget_copies();
    state_.zero_gradients();
  }

 private:
  // A borrow that is still to come.
  using Coming = std::pair<Extent, Access>;

  struct LentGradient {
    Tensor gradient;
    std::shared_ptr<void> loan = std::make_shared<bool>();  // Each borrower holds a copy.
  };

  std::size_t number_of(const std::string& name) const {
    const auto found = std::ranges::lower_bound(parameters(), name, {}, &Parameter::name);
    if (found == parameters().end() || found->name != name) {
      throw std::out_of_range("no parameter is named " + name);
    }
    return found - parameters().begin();
  }

  std::optional<SlabLayout> slabs_of(std::size_t parameter) const {
    if (options_.slab_bytes == 0) return {};
    return cut_into_slabs(parameters()[parameter].shape, DType::float32, options_.slab_bytes);
  }

  // The slab that starts at a row. A parameter that is lent whole is one slab.
  Extent extent_from(std::size_t parameter, std::int64_t row) const {
    const std::optional<SlabLayout> slabs = slabs_of(parameter);
    if (!slabs) return state_.whole(parameter);
    return {parameter, row * slabs->columns, slabs->slab_at(row).count * slabs->columns};
  }

  // [borrow]
  Borrowed lend(const Extent& extent, Access access) {
    send_returned_gradients_home(access);

    Borrowed lent;
    if (includes(access, weights)) lent.weight = take({extent, weights});
    if (includes(access, gradients)) {
      // Two borrowers at once must add to one tensor.
      if (!lent_.contains(extent)) lent_[extent] = {take_gradient(extent)};
      lent.gradient = lent_[extent].gradient;
      lent.loan = lent_[extent].loan;
    }
    return lent;
  }
  // [/borrow]

  bool is_gradient_lent(const Extent& extent) const {
    return std::ranges::any_of(lent_,
                               [&](const auto& loan) { return loan.first.overlaps(extent); });
  }

  Tensor take_gradient(const Extent& extent) {
    if (is_gradient_lent(extent)) throw std::logic_error("a gradient is lent whole and in slabs");
    Tensor gradient = take({extent, gradients});
    // A copy in the other form will be out of date.
    std::erase_if(arriving_, [&](const auto& entry) {
      return entry.first.second == gradients && entry.first.first.overlaps(extent);
    });
    return gradient;
  }

  void start_fetch(const Part& part) {
    if (arriving_.contains(part)) return;
    const auto& [extent, array] = part;
    auto [name, shape] = parameters()[extent.parameter];
    if (extent != state_.whole(extent.parameter)) shape[0] = extent.length / shape[1];
    name += array == weights ? ".fetched" : ".fetched.grad";
    arriving_[part] = state_.start_read(part, device().empty(Kind::cache, name, shape));
  }

  Tensor take(const Part& part) {
    start_fetch(part);
    const std::unique_ptr<Copy> copy = std::move(arriving_.extract(part).mapped());
    copy->finish();
    return copy->tensor();
  }

  // [prefetch]
  // It never asks whether a copy has ended, so the memory does not depend on timing.
  void prefetch(const Coming& next_slab = {}) {
    std::vector<Coming> coming;
    if (next_slab.first.length > 0 && options_.prefetch_parameters > 0) coming.push_back(next_slab);
    for (const auto& [parameter, access] : forecast_) {
      if (std::ssize(coming) >= options_.prefetch_parameters) break;
      coming.emplace_back(extent_from(parameter, 0), access);
    }

    std::vector<Part> wanted;
    std::int64_t bytes = 0;
    for (const auto& [extent, access] : coming) {
      for (const Array array : {weights, gradients}) {
        // The home does not have a lent gradient's latest value.
        if (!includes(access, array) || (array == gradients && is_gradient_lent(extent))) continue;
        bytes += extent.length * bytes_per_element(DType::float32);
        if (bytes <= options_.prefetch_bytes) wanted.emplace_back(extent, array);
      }
    }
    std::erase_if(arriving_, [&](const auto& entry) {
      return std::ranges::find(wanted, entry.first) == wanted.end();
    });
    for (const Part& part : wanted) start_fetch(part);
  }
  // [/prefetch]

  // It runs at the next call, and not as a loan ends: a destructor could not report a failed write.
  void send_returned_gradients_home(Access next) {
    const auto is_returned = [](const auto& entry) { return entry.second.loan.use_count() == 1; };
    if (std::ranges::any_of(lent_, is_returned)) leaving_.clear();
    std::int64_t bytes = 0;
    for (const auto& entry : lent_) {
      if (!is_returned(entry)) continue;
      leaving_.push_back(state_.start_write(entry.second.gradient, {entry.first, gradients}));
      bytes += entry.second.gradient.bytes();
    }
    std::erase_if(lent_, is_returned);

    // One layer's gradients leave while the next layer's backward runs. A forward starts without
    // them, so that every pass has the same peak.
    if (next == Access::weight || bytes > options_.prefetch_bytes) leaving_.clear();
  }

  void forget_copies() {
    forecast_ = {};
    arriving_.clear();
    leaving_.clear();
  }

  void visit_pieces(Arrays reads, Arrays writes, const Visitor& visitor) override {
    send_returned_gradients_home(Access::weight);
    if (!lent_.empty()) throw std::logic_error("a visit began while a gradient was on loan");
    forget_copies();
    state_.visit(reads, writes, visitor);
  }

  OffloadOptions options_;
  OffloadedState state_;

  Forecast forecast_;
  std::map<Part, std::unique_ptr<Copy>> arriving_;
  std::map<Extent, LentGradient> lent_;
  std::vector<std::unique_ptr<Copy>> leaving_;
};

}  // namespace
}  // namespace offloading

std::unique_ptr<ParameterStore> make_offloading_store(Device& device,
                                                      std::vector<Parameter> parameters,
                                                      const OffloadOptions& options) {
  return std::make_unique<offloading::OffloadingStore>(device, std::move(parameters), options,
                                                       room_for_floats);
}

StoreFactory offloading_store(OffloadOptions options) {
  return [options = std::move(options)](Device& device, std::vector<Parameter> parameters,
                                        Communicator& /*communicator*/) {
    return make_offloading_store(device, std::move(parameters), options);
  };
}

PackedStoreFactory packed_offloading_store(OffloadOptions options) {
  return [options = std::move(options)](Device& device, std::vector<Parameter> parameters,
                                        Communicator& /*communicator*/, MomentRoom room) {
    return std::make_unique<offloading::OffloadingStore>(device, std::move(parameters), options,
                                                         room);
  };
}

}  // namespace headroom
