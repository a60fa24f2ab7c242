// Products of mixed dtypes, frozen weights and bfloat16 activations, in both architectures.
#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <random>
#include <utility>

#include "headroom/activation_checkpointing/activation_checkpointing.hpp"
#include "headroom/core/convert.hpp"
#include "headroom/lean_kernels/lean_kernels.hpp"
#include "headroom/matmul/matmul.hpp"
#include "support/llamas.hpp"

namespace headroom::testing {
namespace {

constexpr DType f32 = DType::float32;
constexpr DType bf16 = DType::bfloat16;
constexpr DType f16 = DType::float16;

Tensor as(DType dtype, Device& device, const Tensor& tensor) {
  Tensor copy = device.empty(Kind::parameters, "copy", tensor.shape(), dtype);
  convert(device, tensor, copy);
  return copy;
}

// c += scale * a * b, against the float32 product of the values that it should read. They are whole
// numbers, or sixteenths that bfloat16 rounds, so every float32 sum is exact in any order.
void expect_product(DType of_a, DType of_b, DType of_c, const Shape& sizes, bool transposed) {
  SCOPED_TRACE(::testing::Message() << dtype_name(of_a) << " " << dtype_name(of_b) << " "
                                    << dtype_name(of_c) << " " << sizes[1] << " " << transposed);
  const auto device = make_test_device();
  const auto make = [&](DType dtype, const Shape& shape, float most, float unit) {
    std::vector<float> values = random_values(element_count(shape), shape[0] + shape[1]);
    for (float& value : values) value = std::round(value * most / unit) * unit;
    return as(dtype, *device, to_device(*device, values, shape));
  };
  const auto view = [&](const Tensor& b) { return transposed ? as_matrix(b).t() : as_matrix(b); };
  const Tensor a = make(of_a, {sizes[0], sizes[1]}, 3, 1);
  const Tensor b = make(of_b, {sizes[transposed ? 2 : 1], sizes[transposed ? 1 : 2]}, 32, 0.0625F);
  const Tensor c = make(of_c, {sizes[0], sizes[2]}, 9, 1);
  const Tensor wide_b = as(f32, *device, of_a == bf16 ? as(bf16, *device, b) : b);
  const Tensor sums = as(f32, *device, c);
  for (const Output output : {Output::add, Output::overwrite}) {
    for (const float scale : {0.5F, 1.0F}) {
      convert(*device, c, sums);
      matmul(*device, as_matrix(as(f32, *device, a)), view(wide_b), as_matrix(sums), output, scale);
      matmul(*device, as_matrix(a), view(b), as_matrix(c), output, scale);
      EXPECT_TRUE(to_host(*device, as(f32, *device, c)) ==
                  to_host(*device, as(f32, *device, as(of_c, *device, sums))));
    }
  }
  EXPECT_LE(matmul_scratch_bytes(as_matrix(a), view(b), as_matrix(c)), 12 * mebibyte);
}

TEST(DTypes, EveryMixGivesTheFloat32SumRoundedOnce) {
  for (const DType a : {f32, bf16, f16}) {
    for (const DType b : {f32, bf16, f16}) {
      for (const DType c : {f32, bf16, f16}) {
        for (const bool transposed : {false, true})
          expect_product(a, b, c, {5, 37, 11}, transposed);
      }
    }
  }
}

TEST(DTypes, LargeProductsAreCutAlongEveryExtentAndStillRoundedOnce) {
  expect_product(bf16, f32, bf16, {1300, 4099, 9}, false);
  expect_product(f32, bf16, f32, {3, 1031, 1033}, true);
  expect_product(bf16, bf16, bf16, {1027, 771, 5}, true);
  expect_product(bf16, f16, f16, {2, 9, 8195}, false);
}

// A matrix of whole numbers in the corner of a tensor, whose other elements are NaN.
struct Padded {
  Padded(Device& device, DType dtype, Shape shape, bool transposed, std::int64_t padding) {
    if (transposed) shape = {shape[1], shape[0]};
    const std::int64_t stride = shape[1] + padding;
    std::vector<float> values = random_values(shape[0] * stride, shape[0] + shape[1]);
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = i % stride < shape[1] ? std::round(8 * values[i]) : NAN;
    }
    tensor = as(dtype, device, to_device(device, values, {shape[0], stride}));
    matrix = matrices_in(tensor, shape[0], shape[1], 1, 0);
    matrix.transposed = transposed;
  }

  Tensor tensor;
  Matrix matrix;
};

TEST(DTypes, BFloat16ProductsOfAnyLayoutAreExactAndLeaveThePadding) {
  std::mt19937 random(7);
  const auto up_to = [&](unsigned most) { return static_cast<std::int64_t>(1 + random() % most); };
  const auto device = make_test_device();
  for (int round = 0; round < 150; ++round) {
    const std::int64_t rows = up_to(round % 4 == 0 ? 2 : 90);
    const std::int64_t inner = up_to(round % 3 == 0 ? 2100 : 40);
    const std::int64_t columns = up_to(round % 5 == 0 ? 2 : 150);
    const bool turns_a = up_to(2) == 1;
    const bool turns_b = up_to(2) == 1;
    const Output output = up_to(2) == 1 ? Output::add : Output::overwrite;
    const DType of_c = up_to(2) == 1 ? f32 : bf16;
    const std::int64_t padding = 3 * (up_to(2) - 1);
    const auto product = [&](DType factors, DType result) {
      const Padded a(*device, factors, {rows, inner}, turns_a, padding);
      const Padded b(*device, factors, {inner, columns}, turns_b, padding);
      const Padded c(*device, result, {rows, columns}, false, padding);
      matmul(*device, a.matrix, b.matrix, c.matrix, output);
      return to_host(*device, as(f32, *device, as(of_c, *device, c.tensor)));
    };
    ASSERT_THAT(product(bf16, of_c),
                ::testing::Pointwise(::testing::NanSensitiveFloatEq(), product(f32, f32)))
        << round;
  }
}

// Lends another store's weights as frozen ones, but for the scales of the first block's norms.
class Frozen final : public ParameterStore {
 public:
  Frozen(ParameterStore& all, DType dtype) : ParameterStore(all.device(), {}), all_(all) {
    for (const auto& [name, shape] : all.parameters()) {
      if (is_trained(name)) continue;
      const Tensor weight = all.borrow(name, Access::weight).weight;
      weights_[name] = as(shape.size() == 1 ? f32 : dtype, device(), weight);
      convert(device(), weights_[name], weight);  // So both stores hold the same values.
    }
  }

  static bool is_trained(const std::string& name) {
    return name.ends_with(".0.ln_1.weight") || name.ends_with(".0.input_layernorm.weight");
  }
  bool is_frozen(const std::string& name) const override { return weights_.contains(name); }
  Borrowed borrow(const std::string& name, Access access) override {
    return is_frozen(name) ? Borrowed{weights_.at(name)} : all_.borrow(name, access);
  }

 private:
  void visit_pieces(Arrays /*reads*/, Arrays /*writes*/, const Visitor& /*visitor*/) override {}

  ParameterStore& all_;
  std::map<std::string, Tensor> weights_;
};

struct Result {
  std::vector<float> losses;
  std::vector<float> inferred;
  std::vector<float> gradients;
  std::vector<float> first_gradient;  // Of the one weight that Frozen trains.
  std::int64_t saved_bytes;
  std::int64_t peak_bytes;
};

struct Choice {
  DType precision = f32;
  DType weights = f32;  // What they are rounded to.
  bool frozen = false;
  bool dry = false;
};

Result run(const Scenario& scenario, const Choice& choice) {
  const Training training(scenario, choice.dry ? make_dry_device() : make_test_device());
  Device& device = *training.device;
  Frozen frozen(*training.store, choice.weights);
  std::vector<std::int32_t> ids(39);
  const auto spacing = static_cast<int>(scenario.config.vocabulary / 67);
  for (int i = 0; i < 39; ++i) ids[i] = i * i % 67 * spacing;
  std::vector<std::int32_t> targets(ids.rbegin(), ids.rend());
  for (int i = 0; i < 39; i += 5) targets[i] = masked_target;
  const Tensor input = ids_to_device(device, ids, {3, 13});
  const Pass pass = {.device = device,
                     .store = choice.frozen ? frozen : *training.store,
                     .targets = ids_to_device(device, targets, {3, 13}),
                     .host_targets = targets,
                     .precision = choice.precision};

  const std::int64_t before = device.ledger().live_bytes();
  auto [losses, saved] = training.model->forward(pass, input);
  Result result = {.losses = to_host(device, losses),
                   .saved_bytes = device.ledger().live_bytes() - before};
  training.model->backward(pass, std::move(saved), {});
  result.inferred = to_host(device, training.model->infer(pass, input));
  result.peak_bytes = device.ledger().peak_bytes();
  result.gradients = all_gradients(*training.store);
  for (const auto& [name, shape] : training.store->parameters()) {
    if (!Frozen::is_trained(name)) continue;
    result.first_gradient =
        to_host(device, training.store->borrow(name, Access::gradient).gradient);
  }
  return result;
}

// Both architectures, with dropout, on plain and on lean kernels.
std::vector<Scenario> scenarios() {
  const Scenario plain = {.recipe = {.dropout = 0.2F}};
  Scenario lean = plain;
  lean.parts = {.attention = tiled_attention(4), .loss = chunked_loss(7)};
  return {plain, lean, on_llama(odd_llama(), plain), on_llama(odd_llama(), lean)};
}

TEST(DTypes, FrozenLayersPassOnTheSameGradientAndSaveLess) {
  for (const Scenario& scenario : scenarios()) {
    for (const DType precision : {f32, bf16}) {
      for (const DType weights : {f32, bf16, f16}) {
        const Result trained = run(scenario, {precision, weights});
        const Result frozen = run(scenario, {precision, weights, true});
        ASSERT_EQ(frozen.first_gradient.size(), 21);
        EXPECT_LT(relative_distance(frozen.losses, trained.losses), 1e-6);
        EXPECT_LT(relative_distance(frozen.first_gradient, trained.first_gradient), 1e-5);
        EXPECT_LT(frozen.saved_bytes, 0.85 * static_cast<double>(trained.saved_bytes));
        EXPECT_EQ(run(scenario, {precision, weights, true, true}).peak_bytes, frozen.peak_bytes);
      }
    }
  }
}

TEST(DTypes, LossHoldsOnlyASlabsLogitsOfALargeFrozenTableThatItConverts) {
  Scenario scenario = {.parts = {.loss = chunked_loss(39)}};
  scenario.config.vocabulary = 5 * mebibyte / scenario.config.width + 1;
  const Result whole = run(scenario, {.weights = bf16});
  const Result walked = run(scenario, {.weights = bf16, .frozen = true});
  EXPECT_LT(relative_distance(walked.losses, whole.losses), 1e-6);
  EXPECT_EQ(walked.inferred, walked.losses);
  EXPECT_LT(relative_distance(walked.first_gradient, whole.first_gradient), 1e-4);
  EXPECT_EQ(walked.peak_bytes,
            run(scenario, {.weights = bf16, .frozen = true, .dry = true}).peak_bytes);
  // The table has three slabs.
  EXPECT_LT(walked.peak_bytes, whole.peak_bytes - 4 * 39 * scenario.config.vocabulary / 2);
}

TEST(DTypes, AFrozenLinearLayerSavesNothing) {
  const auto device = make_test_device();
  const auto store = make_plain_store(*device, {{"layer.weight", {5, 3}}});
  Frozen frozen(*store, bf16);
  const auto layer = make_linear({"layer", 3, 5, false});
  const Tensor input = to_device(*device, {1, 2, 3}, {1, 1, 3});
  EXPECT_THAT(layer->forward({*device, frozen}, input).saved.tensors, ::testing::IsEmpty());
}

TEST(DTypes, BFloat16IsNearFloat32InLittleMoreThanHalfTheBytes) {
  for (const Scenario& scenario : scenarios()) {
    const Result wide = run(scenario, {});
    const Result narrow = run(scenario, {bf16});
    EXPECT_NE(narrow.losses, wide.losses);
    EXPECT_LT(relative_distance(narrow.losses, wide.losses), 0.005);
    EXPECT_LT(relative_distance(narrow.gradients, wide.gradients), 0.03);
    EXPECT_EQ(narrow.inferred, narrow.losses);
    EXPECT_LE(narrow.saved_bytes, 0.6 * static_cast<double>(wide.saved_bytes));
    EXPECT_EQ(run(scenario, {.precision = bf16, .dry = true}).peak_bytes, narrow.peak_bytes);
  }
}

TEST(DTypes, CheckpointingKeepsTheBitsOfBFloat16) {
  for (Scenario scenario : scenarios()) {
    const Result kept = run(scenario, {bf16});
    const Result kept_frozen = run(scenario, {bf16, bf16, true});
    scenario.parts.stack = stack_for(parse_checkpointing("1"));
    EXPECT_EQ(run(scenario, {bf16}).gradients, kept.gradients);
    EXPECT_EQ(run(scenario, {bf16, bf16, true}).gradients, kept_frozen.gradients);
  }
}

}  // namespace
}  // namespace headroom::testing
