#include "headroom/models/hub/merged_weights.hpp"

#include <algorithm>
#include <memory>

#include "headroom/core/convert.hpp"
#include "headroom/core/io/digest.hpp"
#include "headroom/matmul/matmul.hpp"

namespace headroom {
namespace {

// Tensors are written in any order, so each has a digest of its own.
std::string digest_of_all(const std::map<std::string, Digest>& digests) {
  Digest all;
  for (const auto& [name, digest] : digests) all.add(name + digest.hex());
  return all.hex();
}

// Copies a model's tensors into a file, a slab of rows at a time.
struct Copier {
  const BaseWeights& base;
  SafetensorsWriter& file;
  std::map<std::string, Digest> digests;
  std::unique_ptr<Device> host = make_cpu_device();

  // [merge]
  // Adds scale * left * right on the way, if `left` has any rows.
  void copy(const Parameter& weight, Matrix left = {}, Matrix right = {}, float scale = 0) {
    const std::int64_t columns = weight.shape.back();
    const std::int64_t rows = element_count(weight.shape) / columns;
    const std::int64_t slab_rows = divide_up(piece_elements, columns);
    const DType dtype = base.dtypes.at(weight.name);
    for (std::int64_t row = 0; row < rows; row += slab_rows) {
      const Shape shape = {std::min(slab_rows, rows - row), columns};
      const Tensor slab = host->empty(Kind::workspace, "slab", shape);
      const Tensor stored = host->empty(Kind::workspace, "stored", shape, dtype);
      base.read(weight, row * columns, slab.span());
      if (left.rows > 0) {
        matmul(*host, left.some_rows(row, shape[0]), right, as_matrix(slab), Output::add, scale);
      }
      convert(*host, slab, stored);
      host->stream().synchronize();
      file.write_bytes(weight.name, row * columns * bytes_per_element(dtype),
                       stored.span<std::byte>());
      digests[weight.name].add(stored.span<std::byte>());
    }
  }
  // [/merge]

  void add(const LinearOptions& matrix, std::span<float> a, std::span<float> b, float scale) {
    const std::string name = matrix.name + ".weight";
    const std::int64_t rank = std::ssize(a) / matrix.inputs;
    const Matrix b_matrix = as_matrix(Tensor::view(b.data(), {matrix.outputs, rank}));
    if (matrix.layout == WeightLayout::outputs_by_inputs) {
      const Matrix a_matrix = as_matrix(Tensor::view(a.data(), {rank, matrix.inputs}));
      copy({name, {matrix.outputs, matrix.inputs}}, b_matrix, a_matrix, scale);
      return;
    }
    const Tensor turned = host->empty(Kind::workspace, "turned", {matrix.inputs, rank});
    for (std::int64_t i = 0; i < turned.size(); ++i) {
      turned.data()[i] = a[i % rank * matrix.inputs + i / rank];
    }
    copy({name, {matrix.inputs, matrix.outputs}}, as_matrix(turned), b_matrix.t(), scale);
  }
};

}  // namespace

std::string write_merged_weights(SafetensorsWriter& file, const BaseWeights& base,
                                 const Adapter& adapter,
                                 const std::function<void(const HostVisitor&)>& for_each_piece) {
  Copier copier = {base, file};
  std::map<std::string, LinearOptions> by_b;
  for (const AdaptedMatrix& matrix : adapter.matrices) by_b[matrix.b.name] = matrix.linear;
  std::vector<float> a;
  std::vector<float> b;
  for_each_piece([&](const HostPiece& piece) {  // Each B comes right after its A.
    const auto matrix = by_b.find(piece.parameter.name);
    std::vector<float>& whole = matrix == by_b.end() ? a : b;
    whole.resize(element_count(piece.parameter.shape));
    std::ranges::copy(piece.values, whole.begin() + piece.offset);
    if (&whole == &b && piece.offset + std::ssize(piece.values) == std::ssize(b)) {
      copier.add(matrix->second, a, b, adapter.scale());
    }
  });
  for (const Parameter& parameter : base.parameters) {
    if (!copier.digests.contains(parameter.name)) copier.copy(parameter);
  }
  return digest_of_all(copier.digests);
}

std::string merged_weights_digest(const SafetensorsReader& file) {
  std::map<std::string, Digest> digests;
  for (const auto& [name, tensor] : file.tensors()) file.read_bytes(name, digests[name]);
  return digest_of_all(digests);
}

}  // namespace headroom
