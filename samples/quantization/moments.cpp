#include "headroom/quantization/moments.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "headroom/core/launch.hpp"
#include "headroom/core/size.hpp"
#include "headroom/quantization/detail/moment_kernels.hpp"

namespace headroom {
namespace {

// A piece's room holds its scales, and then its codes.
std::uint8_t* codes_in(const Tensor& room, std::int64_t blocks) {
  return room.slice(blocks, {room.size() - blocks}).data<std::uint8_t>();
}

class EightBitStore final : public ParameterStore {
 public:
  explicit EightBitStore(std::unique_ptr<ParameterStore> packed)
      : ParameterStore(packed->device(), packed->parameters(), packed->communicator()),
        packed_(std::move(packed)) {
    for (const auto& [name, shape] : parameters()) {
      const std::int64_t slice = communicator().slice_of(element_count(shape), 0).count;
      longest_piece_ = std::max(longest_piece_, std::min(slice, piece_elements));
    }
  }

  bool is_frozen(const std::string& name) const override { return packed_->is_frozen(name); }
  Borrowed borrow(const std::string& name, Access access) override {
    return packed_->borrow(name, access);
  }
  std::optional<SlabLayout> slabs_of(const std::string& name) const override {
    return packed_->slabs_of(name);
  }
  Borrowed borrow_rows(const std::string& name, Rows rows, Access access) override {
    return packed_->borrow_rows(name, rows, access);
  }
  Tensor gather_rows(const std::string& name, const Tensor& ids) override {
    return packed_->gather_rows(name, ids);
  }
  void announce(const std::vector<std::string>& names, Access access) override {
    packed_->announce(names, access);
  }
  void zero_gradients() override { packed_->zero_gradients(); }
  void begin_update(std::int64_t update) override { update_ = update; }

 private:
  // [visit]
  void visit_pieces(Arrays reads, Arrays writes, const Visitor& visitor) override {
    const Tensor floats = device().empty(Kind::staging, "expanded_moments", {2, longest_piece_});
    packed_->visit(reads, writes, [&](const Piece& packed) {
      Piece piece = packed;
      piece.first_moment = floats.slice(0, {piece.length});
      piece.second_moment = floats.slice(longest_piece_, {piece.length});
      if (reads.moments) {
        expand(packed.first_moment, first_levels, piece.first_moment);
        expand(packed.second_moment, second_levels, piece.second_moment);
      }
      visitor(piece);
      if (writes.moments) {
        quantize(piece, piece.first_moment, first_levels, packed.first_moment);
        quantize(piece, piece.second_moment, second_levels, packed.second_moment);
      }
    });
  }
  // [/visit]

  void expand(const Tensor& room, MomentLevels levels, const Tensor& values) const {
    const std::int64_t blocks = divide_up(values.size(), moment_block);
    launch(device(), blocks,
           ExpandMoment{room.data(), codes_in(room, blocks), values.data(), values.size(), levels});
  }

  void quantize(const Piece& piece, const Tensor& values, MomentLevels levels,
                const Tensor& room) const {
    const auto found =
        std::ranges::lower_bound(parameters(), piece.parameter.name, {}, &Parameter::name);
    const Random random = Random(update_).at(found - parameters().begin()).at(levels.top);
    const std::int64_t blocks = divide_up(values.size(), moment_block);
    launch(device(), blocks,
           QuantizeMoment{values.data(), room.data(), codes_in(room, blocks), values.size(), levels,
                          random, piece.offset});
  }

  std::unique_ptr<ParameterStore> packed_;
  std::int64_t longest_piece_ = 0;
  std::int64_t update_ = 0;
};

}  // namespace

std::int64_t room_for_8bit(std::int64_t elements) {
  return divide_up(elements, moment_block) + divide_up(elements, bytes_per_element(DType::float32));
}

StoreFactory store_with_8bit_moments(PackedStoreFactory make_packed) {
  return [make_packed = std::move(make_packed)](Device& device, std::vector<Parameter> parameters,
                                                Communicator& ranks) {
    return std::make_unique<EightBitStore>(
        make_packed(device, std::move(parameters), ranks, room_for_8bit));
  };
}

}  // namespace headroom
