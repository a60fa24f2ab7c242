#include <utility>

#include "headroom/core/add.hpp"
#include "headroom/core/launch.hpp"
#include "headroom/layers/kernels/dense_kernels.hpp"
#include "headroom/layers/layers.hpp"
#include "headroom/layers/operations.hpp"
#include "headroom/layers/weight_products.hpp"

namespace headroom {
namespace {

class Linear final : public Layer {
 public:
  explicit Linear(LinearOptions options) : options_(std::move(options)) {}

  std::vector<std::string> parameter_names() const override {
    if (!options_.has_bias) return {weight_};
    return {weight_, bias_};
  }

  // [linear]
  Forward forward(const Pass& pass, const Tensor& input) override {
    const std::int64_t width = options_.outputs;
    const Tensor output = new_activation(pass, options_.name + ".output", input, width);
    if (options_.has_bias) {
      const Borrowed bias = pass.store.borrow(bias_, Access::weight);
      launch_as<FillWithBias>(output.dtype(), pass.device, output.rows(), bias.weight, output,
                              width);
    }
    multiply_by_weight(pass, weight_, options_.layout, input, output,
                       options_.has_bias ? Output::add : Output::overwrite);
    return {output, recompute(pass, input)};
  }

  // Only the weight's gradient will need the input, and a frozen weight has none.
  Saved recompute(const Pass& pass, const Tensor& input) override {
    return pass.store.is_frozen(weight_) ? Saved() : Saved{{input}};
  }
  // [/linear]

  Tensor backward(const Pass& pass, Saved saved, Tensor gradient) override {
    if (options_.has_bias) {
      const Borrowed bias = pass.store.borrow(bias_, Access::weight_and_gradient);
      add_column_sums(pass.device, gradient, bias.gradient);
    }
    Tensor input_gradient =
        new_activation(pass, options_.name + ".input.grad", gradient, options_.inputs);
    const Tensor input = saved.tensors.empty() ? Tensor() : saved.tensors[0];
    multiply_back(pass, weight_, options_.layout, input, gradient, input_gradient);
    return input_gradient;
  }

  bool only_reads_gradient() const override { return true; }

 private:
  LinearOptions options_;
  std::string weight_ = options_.name + ".weight";
  std::string bias_ = options_.name + ".bias";
};

class GeluLayer final : public Layer {
 public:
  explicit GeluLayer(std::string name) : name_(std::move(name)) {}

  Forward forward(const Pass& pass, const Tensor& input) override {
    const Tensor output = new_activation(pass, name_ + ".output", input, input.columns());
    launch_as<Gelu>(input.dtype(), pass.device, input.rows(), input, output, input.columns());
    return {output, {{input}}};
  }

  Tensor backward(const Pass& pass, Saved saved, Tensor gradient) override {
    const Tensor& input = saved.tensors[0];
    launch_as<GeluBackward>(input.dtype(), pass.device, input.rows(), input, gradient,
                            input.columns());
    return gradient;
  }

 private:
  std::string name_;
};

class Residual final : public Layer {
 public:
  Residual(std::string name, std::unique_ptr<Layer> branch, Dropout dropout)
      : name_(std::move(name)), branch_(std::move(branch)), dropout_(dropout) {}

  std::vector<std::string> parameter_names() const override { return branch_->parameter_names(); }

  Forward forward(const Pass& pass, const Tensor& input) override {
    auto [change, saved] = branch_->forward(pass, input);
    return {sum_of(pass, input, change), std::move(saved)};
  }

  Tensor infer(const Pass& pass, const Tensor& input) override {
    return sum_of(pass, input, branch_->infer(pass, input));
  }

  Saved recompute(const Pass& pass, const Tensor& input) override {
    return branch_->recompute(pass, input);
  }

  Tensor backward(const Pass& pass, Saved saved, Tensor gradient) override {
    Tensor masked = gradient;
    if (dropout_.rate > 0 || !branch_->only_reads_gradient()) {
      masked = new_activation(pass, name_ + ".branch.grad", gradient, gradient.columns());
      apply_mask(pass.device, pass.dropout(dropout_.layer, dropout_.rate), gradient, masked);
    }
    add_to(pass.device, gradient, branch_->backward(pass, std::move(saved), std::move(masked)));
    return gradient;
  }

 private:
  Tensor sum_of(const Pass& pass, const Tensor& input, const Tensor& change) const {
    Tensor output = new_activation(pass, name_ + ".output", input, input.columns());
    if (dropout_.rate > 0) {
      apply_mask(pass.device, pass.dropout(dropout_.layer, dropout_.rate), change, output);
      add(pass.device, input, output, output);
    } else {
      add(pass.device, input, change, output);
    }
    return output;
  }

  std::string name_;
  std::unique_ptr<Layer> branch_;
  Dropout dropout_;
};

}  // namespace

std::unique_ptr<Layer> make_linear(const LinearOptions& options) {
  return std::make_unique<Linear>(options);
}

std::unique_ptr<Layer> make_gelu(std::string name) {
  return std::make_unique<GeluLayer>(std::move(name));
}

std::unique_ptr<Layer> make_residual(std::string name, std::unique_ptr<Layer> branch,
                                     Dropout dropout) {
  return std::make_unique<Residual>(std::move(name), std::move(branch), dropout);
}

}  // namespace headroom
