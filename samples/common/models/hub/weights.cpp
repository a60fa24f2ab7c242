#include "headroom/models/hub/weights.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "headroom/core/convert.hpp"
#include "headroom/core/io/digest.hpp"
#include "headroom/core/io/json.hpp"
#include "headroom/core/io/transfer.hpp"
#include "headroom/models/hub/open_weights.hpp"

namespace headroom {
namespace {

DType dtype_named(const nlohmann::json& name) {
  if (name == "BF16" || name == "bfloat16") return DType::bfloat16;
  return name == "F16" || name == "float16" ? DType::float16 : DType::float32;
}

}  // namespace

void check_weights(const ModelSource& source) {
  if (!source.folder.empty()) open_weights(source);
}

void load_weights(const ModelSource& source, ParameterStore& store) {
  const Weights weights = handles_files(store) ? open_weights(source) : Weights();
  copy_to_store(store, StateExtent::weights, [&](const HostPiece& piece) {
    const Weight& weight = weights.at(piece.parameter.name);
    weight.file->read_floats(weight.name, piece.offset, piece.values);
  });
}

WeightReader weight_reader(const ModelSource& source, std::uint64_t seed) {
  if (source.folder.empty()) {
    return [architecture = source.architecture, seed, host = std::shared_ptr(make_cpu_device())](
               const Parameter& parameter, std::int64_t first, std::span<float> values) {
      draw_weights(*host, *architecture, seed, parameter, first, values);
    };
  }
  return [weights = open_weights(source)](const Parameter& parameter, std::int64_t first,
                                          std::span<float> values) {
    const Weight& weight = weights.at(parameter.name);
    weight.file->read_floats(weight.name, first, values);
  };
}

ByteReader byte_reader(const ModelSource& source, std::uint64_t seed) {
  if (!source.folder.empty()) {
    return [weights = open_weights(source)](const Parameter& parameter, std::int64_t first_byte,
                                            std::span<std::byte> bytes) {
      const Weight& weight = weights.at(parameter.name);
      weight.file->read_bytes(weight.name, first_byte, bytes);
    };
  }
  return [draw = weight_reader(source, seed), dtypes = configured_dtypes(source),
          host = std::shared_ptr(make_cpu_device())](
             const Parameter& parameter, std::int64_t first_byte, std::span<std::byte> bytes) {
    const DType dtype = dtypes.at(parameter.name);
    const std::int64_t size = bytes_per_element(dtype);
    const Tensor all = Tensor::view(bytes.data(), {std::ssize(bytes) / size}, dtype);
    for (std::int64_t done = 0; done < all.size(); done += piece_elements) {
      const Shape length = {std::min(piece_elements, all.size() - done)};
      const Tensor values = host->empty(Kind::workspace, "drawn", length);
      draw(parameter, first_byte / size + done, values.span());
      convert(*host, values, all.slice(done, length));
    }
  };
}

std::map<std::string, DType> stored_dtypes(const ModelSource& source) {
  if (source.folder.empty()) return configured_dtypes(source);
  std::map<std::string, DType> dtypes;
  for (const auto& [name, weight] : open_weights(source)) {
    dtypes[name] = dtype_named(weight.nf4 ? weight.nf4->original_dtype() : weight.stored().dtype);
  }
  return dtypes;
}

std::map<std::string, StoredNf4> stored_nf4(const ModelSource& source) {
  std::map<std::string, StoredNf4> matrices;
  if (source.folder.empty()) return matrices;
  for (const auto& [name, weight] : open_weights(source)) {
    if (weight.nf4) matrices.emplace(name, *weight.nf4);
  }
  return matrices;
}

std::map<std::string, DType> configured_dtypes(const ModelSource& source) {
  std::map<std::string, DType> dtypes;
  nlohmann::json config = parse_json_object(source.config_json, "config.json");
  const DType dtype = dtype_named(config[config["dtype"].is_null() ? "torch_dtype" : "dtype"]);
  for (const auto& [name, shape] : source.architecture->parameters()) dtypes[name] = dtype;
  return dtypes;
}

std::string weights_digest(const ModelSource& source) {
  constexpr std::int64_t chunk = 1 << 16;
  Digest digest;
  std::vector<float> values;
  for (const auto& [name, weight] : open_weights(source)) {
    if (weight.nf4) {
      for (const FileTensor& tensor : weight.nf4->tensors()) {
        tensor.file->read_bytes(tensor.name, digest);
      }
      continue;
    }
    const std::int64_t size = element_count(weight.stored().shape);
    for (std::int64_t offset = 0; offset < size; offset += chunk) {
      values.resize(std::min(chunk, size - offset));
      weight.file->read_floats(weight.name, offset, values);
      digest.add(std::as_bytes(std::span(values)));
    }
  }
  return digest.hex();
}

}  // namespace headroom
