// A trainer that is not GPT-2, with three of Headroom's techniques. It learns to halve a vector.
//
// Usage: own_trainer plain|accumulated|checkpointed|both STEPS [SNAPSHOT]

#include <cmath>
#include <cstdint>
#include <exception>
#include <iomanip>
#include <iostream>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "allocator.hpp"
#include "headroom/activation_checkpointing/activation_checkpointing.hpp"
#include "headroom/core/adamw.hpp"
#include "headroom/gradient_accumulation/gradient_accumulation.hpp"
#include "headroom/host_snapshots/snapshotter.hpp"
#include "model.hpp"

namespace {

constexpr std::int64_t batch_size = 2048;

// Runs some rows forward and backward, and returns their weighted squared error.
double run_pass(headroom::Layer& model, headroom::ParameterStore& store, std::int64_t step,
                headroom::Rows rows, double loss_weight) {
  headroom::Device& device = store.device();
  const headroom::Pass pass = {.device = device, .store = store};
  const auto input = device.empty(headroom::Kind::activations, "input", {rows.count, width});
  const std::int64_t first = (step * batch_size + rows.first) * width;
  for (std::int64_t i = 0; i < input.size(); ++i) {
    input.data()[i] = static_cast<float>(std::sin(first + i));
  }

  auto [output, saved] = model.forward(pass, input);
  const auto gradient = device.empty(headroom::Kind::activations, "gradient", input.shape());
  double loss = 0;
  for (std::int64_t i = 0; i < input.size(); ++i) {
    const double error = output.data()[i] - input.data()[i] / 2;
    loss += loss_weight * error * error;
    gradient.data()[i] = static_cast<float>(loss_weight * 2 * error);
  }
  model.backward(pass, std::move(saved), gradient);
  return loss;
}

// Returns the step's loss.
double train_step(headroom::Layer& model, headroom::ParameterStore& store, std::int64_t step,
                  std::int64_t micro_batch) {
  // [accumulate]
  double loss = 0;
  const headroom::Batch batch = {
      .size = batch_size,
      .count_targets = [](headroom::Rows rows) { return rows.count * width; },
      .backpropagate =
          [&](headroom::Rows rows, double loss_weight) {
            loss += run_pass(model, store, step, rows, loss_weight);
          }};
  headroom::accumulate_gradients(batch, micro_batch);
  headroom::apply_adamw(store, {.learning_rate = 1e-3}, step + 1, headroom::gradient_norm(store));
  // [/accumulate]
  return loss;
}

void train(const std::string& plan, std::int64_t steps, const std::string& snapshot_name) {
  const bool accumulates = plan == "accumulated" || plan == "both";
  const bool checkpoints = plan == "checkpointed" || plan == "both";

  // [device]
  const auto allocator = std::make_shared<OwnAllocator>();
  const auto device = headroom::make_cpu_device(allocator);
  const auto store = headroom::make_plain_store(*device, make_parameters());
  // [/device]

  // [checkpoint]
  const std::unique_ptr<headroom::Layer> model =
      checkpoints ? headroom::make_checkpointed(make_blocks(), headroom::Schedule::square_root())
                  : std::make_unique<headroom::Sequential>(make_blocks());
  // [/checkpoint]

  // [snapshot]
  std::optional<headroom::Snapshotter> snapshots;
  std::int64_t step = 0;
  if (!snapshot_name.empty()) {
    snapshots.emplace(*store, snapshot_name);
    if (const auto restored = snapshots->restore()) step = restored->step;
  }
  while (step < steps) {
    const double loss = train_step(*model, *store, step++, accumulates ? 128 : batch_size);
    if (snapshots) snapshots->save({.step = step, .updates = step});
    std::cout << "step " << step << " loss " << std::setprecision(17) << loss << '\n' << std::flush;
  }
  if (snapshots) snapshots->discard();
  // [/snapshot]

  std::cout << "ledger_peak_bytes " << device->ledger().peak_bytes() << '\n'
            << "allocator_peak_bytes " << allocator->peak_bytes << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::set<std::string> plans = {"plain", "accumulated", "checkpointed", "both"};
  if (words.size() < 2 || words.size() > 3 || !plans.contains(words[0]) || words[1].empty() ||
      words[1].size() > 9 || words[1].find_first_not_of("0123456789") != std::string::npos) {
    std::cerr << "Usage: own_trainer plain|accumulated|checkpointed|both STEPS [SNAPSHOT]\n";
    return 2;
  }
  try {
    train(words[0], std::stoi(words[1]), words.size() > 2 ? words[2] : "");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
