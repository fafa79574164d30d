#include "gradgate/sketch.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace gradgate {
namespace {

using std::int64_t;
using std::uint64_t;

constexpr int row_signs = 16;
constexpr int column_signs = 8;
constexpr int64_t chunk_elements = int64_t{1} << 20;  // Bounds the fp64 copy of a large tensor.
constexpr int64_t tile_columns = 128;                 // Keeps the column sums in the first-level cache.

/// A shard's box as a matrix, and its place in the matrix of the whole tensor.
struct ShardMatrix {
  ShardMatrix(const at::Tensor& values, const Shard& shard)
      : shape(shard.shape.empty() ? values.sizes().vec() : shard.shape),
        offset(shard.offset.empty() ? std::vector<int64_t>(shape.size()) : shard.offset),
        size(shard.size.empty() ? shape : shard.size),
        first_column_dim(shape.size() < 2 ? 0 : 1) {
    if (offset.size() != shape.size() || size.size() != shape.size()) {
      throw std::invalid_argument("a shard's offset and size need one entry for each dimension of its shape");
    }
    int64_t elements = 1;
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      if (offset[dim] < 0 || size[dim] < 0 || offset[dim] + size[dim] > shape[dim]) {
        throw std::invalid_argument("a shard's box lies outside its shape");
      }
      elements *= size[dim];
      if (dim >= first_column_dim) columns *= size[dim];
    }
    const auto [first, end] = shard.range.value_or(std::pair<int64_t, int64_t>{0, elements});
    if (first < 0 || end > elements || end - first != values.numel()) {
      throw std::invalid_argument("the number of values is not that of their shard");
    }
    begin = first;
  }

  [[nodiscard]] uint64_t whole_row(int64_t row) const { return first_column_dim == 0 ? 0 : offset[0] + row; }

  [[nodiscard]] uint64_t whole_column(int64_t column) const {
    int64_t whole = 0;
    int64_t stride = 1;
    for (std::size_t dim = shape.size(); dim-- > first_column_dim;) {
      whole += (offset[dim] + column % size[dim]) * stride;
      column /= size[dim];
      stride *= shape[dim];
    }
    return whole;
  }

  std::vector<int64_t> shape, offset, size;
  std::size_t first_column_dim;
  int64_t columns = 1;
  int64_t begin = 0;  ///< The element of the box that the first value is.
};

constexpr double sign_of_bit(uint64_t bits, uint64_t bit) { return ((bits >> bit) & 1) != 0 ? -1 : 1; }

/// Each byte as eight signs, so that the inner loops are plain multiplications that vectorize.
constexpr auto byte_signs = [] {
  std::array<std::array<double, 8>, 256> table{};
  for (uint64_t byte = 0; byte < 256; ++byte) {
    for (uint64_t bit = 0; bit < 8; ++bit) table[byte][bit] = sign_of_bit(byte, bit);
  }
  return table;
}();

/// Adds elements [begin, end) of the box. Summing over rows first costs 16 operations an element, not 128.
void add_to_sketch(std::array<double, 128>& sketch, const ShardMatrix& matrix, const double* values, int64_t begin,
                   int64_t end) {
  const int64_t first_row = begin / matrix.columns;
  const int64_t last_row = (end - 1) / matrix.columns;
  const int64_t first_column = first_row == last_row ? begin % matrix.columns : 0;
  const int64_t end_column = first_row == last_row ? (end - 1) % matrix.columns + 1 : matrix.columns;
  std::array<std::array<double, row_signs>, tile_columns> sums;

  for (int64_t tile = first_column; tile < end_column; tile += tile_columns) {
    const int64_t width = std::min(tile_columns, end_column - tile);
    std::fill_n(sums.begin(), width, std::array<double, row_signs>{});
    for (int64_t row = first_row; row <= last_row; ++row) {
      const uint64_t bits = mix64(3 * matrix.whole_row(row));
      std::array<double, row_signs> u;
      for (int j = 0; j < row_signs; ++j) u[j] = byte_signs[(bits >> (j / 8 * 8)) & 255][j % 8];
      const int64_t start = row * matrix.columns + tile;
      for (int64_t c = std::max<int64_t>(0, begin - start); c < std::min(width, end - start); ++c) {
        const double value = values[start + c - begin];
        for (int j = 0; j < row_signs; ++j) sums[c][j] += u[j] * value;
      }
    }
    for (int64_t c = 0; c < width; ++c) {
      const uint64_t column = matrix.whole_column(tile + c);
      const std::array<uint64_t, 2> bits{mix64(3 * column + 1), mix64(3 * column + 2)};
      for (int j = 0; j < row_signs; ++j) {
        const auto& v = byte_signs[(bits[j / 8] >> (j % 8 * 8)) & 255];
        for (int k = 0; k < column_signs; ++k) sketch[column_signs * j + k] += sums[c][j] * v[k];
      }
    }
  }
}

}  // namespace

uint64_t hash_value(uint64_t hash, double value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  hash = (hash ^ bits) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

TensorSummary summarize(const at::Tensor& values, const Shard& shard) {
  const ShardMatrix matrix(values, shard);
  const at::Tensor flat = (values.is_sparse() ? values.to_dense() : values).detach().contiguous();
  TensorSummary summary;
  for (int64_t done = 0; done < flat.numel(); done += chunk_elements) {
    const int64_t count = std::min(chunk_elements, flat.numel() - done);
    const at::Tensor part = count == flat.numel() ? flat : flat.view(-1).narrow(0, done, count);
    const at::Tensor chunk = part.cpu().to(at::kDouble);
    const double* data = chunk.data_ptr<double>();
    for (int64_t i = 0; i < count; ++i) {
      summary.norm += data[i] * data[i];
      summary.digest = hash_value(summary.digest, data[i]);
    }
    add_to_sketch(summary.sketch, matrix, data, matrix.begin + done, matrix.begin + done + count);
  }
  summary.norm = std::sqrt(summary.norm);
  return summary;
}

void nudge_values(const at::Tensor& values, const Shard& shard, double size, uint64_t seed) {
  const ShardMatrix matrix(values, shard);
  const at::Tensor nudged = values.detach().cpu().to(at::kDouble).contiguous();
  auto* data = nudged.data_ptr<double>();
  const uint64_t i = seed % 128;
  for (int64_t index = 0; index < nudged.numel(); ++index) {
    const int64_t element = matrix.begin + index;
    const double u = sign_of_bit(mix64(3 * matrix.whole_row(element / matrix.columns)), seed % row_signs);
    const double v = sign_of_bit(mix64(3 * matrix.whole_column(element % matrix.columns) + 1 + i / 64), i % 64);
    data[index] += size * u * v * data[index];
  }
  if (nudged.data_ptr() != values.data_ptr()) values.detach().copy_(nudged);
}

}  // namespace gradgate
