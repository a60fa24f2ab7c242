#include "headroom/rank0_saving/sharded_store.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "headroom/rank0_saving/collectives.hpp"

namespace headroom {
namespace {

// Each parameter, cut down to a rank's slice of it.
std::vector<Parameter> slices_of(std::vector<Parameter> parameters, const Communicator& ranks) {
  for (auto& [name, shape] : parameters) {
    shape = {ranks.slice_of(element_count(shape), ranks.rank()).count};
  }
  return parameters;
}

std::int64_t largest_slice(const std::vector<Parameter>& parameters, const Communicator& ranks) {
  std::int64_t largest = 0;
  for (const auto& [name, shape] : parameters) largest = std::max(largest, element_count(shape));
  return ranks.slice_of(largest, 0).count;
}

class ShardedStore final : public ParameterStore {
 public:
  ShardedStore(Device& on, std::vector<Parameter> list, Communicator& ranks,
               const SliceStoreFactory& make_slice_store)
      : ParameterStore(on, std::move(list), ranks),
        slices_(make_slice_store(on, slices_of(parameters(), ranks))),
        collectives_(on, ranks, largest_slice(parameters(), ranks)) {}

  // [borrow]
  Borrowed borrow(const std::string& name, Access access) override {
    reduce_returned_gradients();
    const Shape& shape = parameter_named(name).shape;

    Borrowed whole = {.weight = device().empty(Kind::cache, name + ".gathered", shape)};
    collectives_.all_gather(slices_->borrow(name, Access::weight).weight, whole.weight);
    if (access != Access::weight) {
      whole.gradient = device().zeros(Kind::cache, name + ".gathered.grad", shape);
      whole.loan = std::make_shared<bool>();
      lent_.push_back({name, whole.gradient, whole.loan});
    }
    return whole;
  }
  // [/borrow]

  // A borrow needs only the slice's weight. Its gradient is needed later, for the sum.
  void announce(const std::vector<std::string>& names, Access access) override {
    slices_->announce(access == Access::weight ? names : std::vector(names.rbegin(), names.rend()),
                      Access::weight);
  }

  bool pieces_stay_in_place() const override { return slices_->pieces_stay_in_place(); }
  void begin_update(std::int64_t update) override { slices_->begin_update(update); }

  // A step that failed clears its gradients, and must not wait for the other ranks to do so.
  void zero_gradients() override {
    lent_.clear();
    slices_->zero_gradients();
  }

 private:
  struct LentGradient {
    std::string name;
    Tensor gradient;
    std::weak_ptr<void> loan;
  };

  // It runs at the next call, and not as a loan ends: a destructor could not report a lost rank.
  void reduce_returned_gradients() {
    const auto is_returned = [](const LentGradient& lent) { return lent.loan.expired(); };
    for (const LentGradient& lent : lent_) {
      if (!is_returned(lent)) continue;
      collectives_.reduce_scatter(lent.gradient,
                                  slices_->borrow(lent.name, Access::gradient).gradient);
    }
    std::erase_if(lent_, is_returned);
  }

  void visit_pieces(Arrays reads, Arrays writes, const Visitor& visitor) override {
    reduce_returned_gradients();

    slices_->visit(reads, writes, [&](const Piece& piece) {
      const Parameter& whole = parameter_named(piece.parameter.name);
      const Slice own = communicator().slice_of(element_count(whole.shape), communicator().rank());
      visitor({whole, own.first + piece.offset, piece.length, piece.weights, piece.gradients,
               piece.first_moment, piece.second_moment});
    });
  }

  const Parameter& parameter_named(const std::string& name) const {
    const auto found = std::ranges::lower_bound(parameters(), name, {}, &Parameter::name);
    if (found == parameters().end() || found->name != name) {
      throw std::out_of_range("no parameter is named " + name);
    }
    return *found;
  }

  std::unique_ptr<ParameterStore> slices_;
  Collectives collectives_;
  std::vector<LentGradient> lent_;
};

}  // namespace

std::unique_ptr<ParameterStore> make_sharded_store(Device& device,
                                                   std::vector<Parameter> parameters,
                                                   Communicator& communicator,
                                                   const SliceStoreFactory& make_slice_store) {
  return std::make_unique<ShardedStore>(device, std::move(parameters), communicator,
                                        make_slice_store);
}

StoreFactory sharded_store() {
  return [](Device& device, std::vector<Parameter> parameters, Communicator& communicator) {
    return make_sharded_store(device, std::move(parameters), communicator);
  };
}

}  // namespace headroom
