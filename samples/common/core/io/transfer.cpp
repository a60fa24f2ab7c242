#include "headroom/core/io/transfer.hpp"

#include <algorithm>
#include <vector>

#include "headroom/core/io/digest.hpp"

namespace headroom {
namespace {

enum class Direction : std::uint8_t { to_host, to_device };

// One pass over a store's state, through one staging buffer on each rank.
class Transfer {
 public:
  Transfer(ParameterStore& store, StateExtent extent, Direction direction,
           const HostVisitor& visitor)
      : store_(store),
        ranks_(store.communicator()),
        to_host_(direction == Direction::to_host),
        visitor_(visitor),
        staging_(store.device().staging("state_piece", {piece_elements})) {
    if (extent == StateExtent::weights) arrays_.resize(1);
  }

  void run() const {
    const Arrays chosen = {.weights = true, .moments = arrays_.size() > 1};
    const auto visit = [&](const Piece& piece) {
      if (store_.device().is_dry()) return;
      for (const StateArray array : arrays_) move_own(piece, array);

      // The other ranks' slices follow rank 0's, so it meets each parameter's pieces in order.
      const Slice first = ranks_.slice_of(element_count(piece.parameter.shape), 0);
      if (ranks_.rank() == 0 && piece.offset + piece.length == first.count) {
        for (int rank = 1; rank < ranks_.size(); ++rank) relay(piece.parameter, rank);
      }
    };
    store_.visit(to_host_ ? chosen : Arrays{}, to_host_ ? Arrays{} : chosen, visit);
  }

 private:
  // Between this rank's device and rank 0's visitor.
  void move_own(const Piece& piece, StateArray array) const {
    const Tensor on_host = staging_.slice(0, {piece.length});
    const Tensor& on_device = array == StateArray::weights        ? piece.weights
                              : array == StateArray::first_moment ? piece.first_moment
                                                                  : piece.second_moment;
    const auto hand_over = [&] {
      if (ranks_.rank() == 0) {
        visitor_({piece.parameter, array, piece.offset, on_host.span()});
      } else if (to_host_) {
        ranks_.send(on_host.span<std::byte>(), 0);
      } else {
        ranks_.receive(on_host.span<std::byte>(), 0);
      }
    };
    if (!to_host_) hand_over();
    store_.device().stream().copy(to_host_ ? on_device : on_host, to_host_ ? on_host : on_device);
    store_.device().stream().synchronize();  // The next piece uses the same buffer.
    if (to_host_) hand_over();
  }

  // [relay]
  // On rank 0: between another rank and the visitor. It holds one piece, and never a whole tensor.
  void relay(const Parameter& parameter, int rank) const {
    const Slice slice = ranks_.slice_of(element_count(parameter.shape), rank);
    for (std::int64_t done = 0; done < slice.count; done += piece_elements) {
      const Tensor buffer = staging_.slice(0, {std::min(piece_elements, slice.count - done)});
      for (const StateArray array : arrays_) {
        if (to_host_) ranks_.receive(buffer.span<std::byte>(), rank);
        visitor_({parameter, array, slice.first + done, buffer.span()});
        if (!to_host_) ranks_.send(buffer.span<std::byte>(), rank);
      }
    }
  }
  // [/relay]

  ParameterStore& store_;
  Communicator& ranks_;
  bool to_host_;
  const HostVisitor& visitor_;
  Tensor staging_;
  std::vector<StateArray> arrays_ = {StateArray::weights, StateArray::first_moment,
                                     StateArray::second_moment};
};

}  // namespace

bool handles_files(const ParameterStore& store) {
  return !store.device().is_dry() && store.communicator().rank() == 0;
}

void copy_from_store(ParameterStore& store, StateExtent extent, const HostVisitor& read) {
  Transfer(store, extent, Direction::to_host, read).run();
}

void copy_to_store(ParameterStore& store, StateExtent extent, const HostVisitor& fill) {
  Transfer(store, extent, Direction::to_device, fill).run();
}

std::string weights_digest(ParameterStore& store) {
  Digest digest;
  copy_from_store(store, StateExtent::weights,
                  [&](const HostPiece& piece) { digest.add(std::as_bytes(piece.values)); });
  return store.communicator().broadcast(digest.hex());
}

}  // namespace headroom
