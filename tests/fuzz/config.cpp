// The input's parts are a model's config.json, and its generation_config.json if it has one.

#include <cstdint>
#include <string>

#include "fuzz/support.hpp"
#include "headroom/core/error.hpp"
#include "headroom/models/families.hpp"
#include "headroom/models/hub/source.hpp"
#include "headroom/models/hub/stop_tokens.hpp"

void headroom::fuzz::try_input(std::string_view input) {
  write("config.json", take_part(input));
  if (!input.empty()) write("generation_config.json", input);
  const ModelSource model = find_model(folder());
  const Architecture& architecture = *model.architecture;
  require(!block_matrices(architecture).empty(), "a model's blocks can be built");
  try {
    const std::string saved = exported_config_json(architecture, model.config_json);
    require(read_architecture(saved, "config.json")->identity() == architecture.identity(),
            "a saved config describes the same model");
  } catch (const InputError&) {
    require(false, "a saved config is accepted");
  }
  for (const std::int32_t id : stop_tokens(model)) {
    require(id >= 0 && id < architecture.dimensions().vocabulary, "a model has its stop tokens");
  }
}
