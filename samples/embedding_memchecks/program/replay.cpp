#include "headroom/embedding_memchecks/program/replay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string_view>

#include "headroom/core/io/json.hpp"
#include "headroom/core/size.hpp"
#include "headroom/embedding_memchecks/detail/input_checker.hpp"
#include "headroom/embedding_memchecks/half_rows.hpp"
#include "headroom/embedding_memchecks/program/store_note.hpp"

namespace headroom::embedding {
namespace {

constexpr std::int64_t piece_floats = 1 << 18;
constexpr std::array<std::string_view, 5> known_names = {"indices", "offsets", "per_sample_weights",
                                                         "weight", "grad_output"};

class ReplayTask final : public Task {
 public:
  ReplayTask(Batch batch, std::optional<Tensor> gradient)
      : batch_(batch), gradient_(std::move(gradient)) {}

  Batch batch(std::int64_t /*step*/) override { return batch_; }
  Response respond(std::int64_t /*step*/, const Tensor& /*output*/) override {
    return {.gradient = gradient_};
  }

 private:
  Batch batch_;
  std::optional<Tensor> gradient_;
};

}  // namespace

Replay::Replay(const Flags& flags)
    : file_(flags.replay),
      layout_(find_layout(flags)),
      indices_(read_integers("indices")),
      offsets_(read_integers("offsets")) {
  if (offsets_.empty()) refuse("offsets is empty. Give one offset more than there are bags.");
  if (has("per_sample_weights")) {
    if (flags.pooling == "mean") {
      refuse("--pooling mean takes no per_sample_weights. Use --pooling sum, or drop them.");
    }
    per_sample_weights_ =
        read_floats("per_sample_weights", {std::ssize(indices_)}, "There is one for each id.");
  }
  if (has_gradient()) {
    gradient_ =
        read_floats("grad_output", {batch().bags(), layout_.dim},
                    "That is [bags, dim], and there is one offset more than there are bags.");
  }
  if (has_weight() && flags.dtype() == DType::float16) require_weight_fits_float16();
}

void Replay::require_weight_fits_float16() const {
  const std::int64_t count = layout_.rows() * layout_.dim;
  for (std::int64_t first = 0; first < count; first += piece_floats) {
    std::vector<float> piece(std::min(piece_floats, count - first));
    file_.read_floats("weight", first, piece);
    const auto bad =
        std::ranges::find_if(piece, [](float value) { return std::abs(value) > largest_float16; });
    if (bad == piece.end()) continue;
    refuse(
        fmt::format("element {} of weight is {}, and float16 ends at {}. Use --row-dtype float32.",
                    first + (bad - piece.begin()), *bad, largest_float16));
  }
}

void Replay::refuse(const std::string& problem) const {
  throw InputError(fmt::format("--replay {}: {}", file_.path().string(), problem));
}

std::string Replay::unused_names() const {
  constexpr std::size_t most_names = 5;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : file_.tensors()) {
    if (std::ranges::count(known_names, name) > 0) continue;
    names.push_back(names.size() < most_names ? shown_name(name) : "and more");
    if (names.size() > most_names) break;
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

const Shape& Replay::shape_of(const char* name, std::size_t dimensions) const {
  if (!has(name)) {
    const std::string others = unused_names();
    refuse(fmt::format("there is no tensor named {}{}. Save the batch as indices and offsets.",
                       name, others.empty() ? "" : ", but there is " + others));
  }
  const Shape& shape = file_.tensors().at(name).shape;
  if (shape.size() != dimensions) {
    refuse(fmt::format("{} has the shape [{}]. Save it with {}.", name, fmt::join(shape, ", "),
                       counted(static_cast<std::int64_t>(dimensions), "dimension")));
  }
  return shape;
}

Layout Replay::find_layout(const Flags& flags) const {
  if (!has_weight()) {
    const bool gradient_tells = has_gradient() && !flags.has_dim;
    return {{{"replay", flags.rows}}, gradient_tells ? shape_of("grad_output", 2)[1] : flags.dim};
  }
  const Shape& shape = shape_of("weight", 2);
  if ((flags.has_rows && flags.rows != shape[0]) || (flags.has_dim && flags.dim != shape[1])) {
    refuse(fmt::format(
        "weight has the shape [{}], and --rows or --dim says otherwise. Leave them out.",
        fmt::join(shape, ", ")));
  }
  file_.read_floats("weight", 0, {});  // Refuses a wrong type now, before a store is created.
  return {{{"weight", shape[0]}}, shape[1]};
}

std::vector<std::int64_t> Replay::read_integers(const char* name) const {
  const std::int64_t count = shape_of(name, 1)[0];
  if (count > largest_batch) {
    refuse(fmt::format("{} has {} values, and the limit is {}. Save a part of the batch.", name,
                       count, largest_batch));
  }
  std::vector<std::int64_t> values(count);
  file_.read_integers(name, 0, values);
  return values;
}

std::vector<float> Replay::read_floats(const char* name, const Shape& shape,
                                       const char* rule) const {
  if (const Shape& found = file_.tensors().at(name).shape; found != shape) {
    refuse(fmt::format("{} has the shape [{}], and needs [{}]. {}", name, fmt::join(found, ", "),
                       fmt::join(shape, ", "), rule));
  }
  std::vector<float> values(element_count(shape));
  file_.read_floats(name, 0, values);
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    refuse(
        fmt::format("element {} of {} is {}, which would ruin its rows. Look for the cause "
                    "outside the table.",
                    bad - values.begin(), name, *bad));
  }
  return values;
}

BadIds Replay::check(Device& device, const Options& options) const {
  Memchecks checks(device);
  Batch copy = batch();
  BadIds bad = InputChecker(device, checks, layout_, options).check(copy);
  checks.synchronize();
  return bad;
}

void Replay::load_weight(DiskStore& store) const {
  if (!store.is_empty()) {
    refuse(
        "its weight would overwrite the rows that --store holds. Name a new folder, or save "
        "the batch without weight.");
  }
  // The rows count only from the run's own flush on. Until then, a crash leads back to this note.
  store.set_note(std::string(importing_note));
  store.flush();
  const std::int64_t dim = layout_.dim;
  const std::int64_t piece_rows = piece_floats / dim;
  for (std::int64_t first = 0; first < layout_.rows(); first += piece_rows) {
    std::vector<std::int64_t> keys(std::min(piece_rows, layout_.rows() - first));
    std::iota(keys.begin(), keys.end(), first);
    std::vector<float> weights(keys.size() * dim);
    file_.read_floats("weight", first * dim, weights);
    std::vector<float> records(keys.size() * layout_.record_floats());
    for (std::size_t row = 0; row < keys.size(); ++row) {
      std::copy_n(&weights[row * dim], dim, &records[row * layout_.record_floats()]);
    }
    store.write(keys, records);
  }
}

std::unique_ptr<Task> Replay::make_task(Device& device) const {
  std::optional<Tensor> gradient;
  if (has_gradient()) {
    gradient = device.empty(Kind::activations, "output_gradient", {batch().bags(), layout_.dim});
    auto* values = const_cast<float*>(gradient_.data());
    device.stream().copy(Tensor::view(values, gradient->shape()), *gradient);
  }
  return std::make_unique<ReplayTask>(batch(), gradient);
}

}  // namespace headroom::embedding
