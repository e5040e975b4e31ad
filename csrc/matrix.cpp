#include "matrix.h"

#include <cstring>

namespace polyseme {
namespace {

constexpr double kCostOfPacking = 50;  // one weight, in multiply-adds

int count_blocks(int depth) { return ceil_div(depth, kBlockDepth); }

int block_depth(int depth, int block) { return std::min(kBlockDepth, depth - block * kBlockDepth); }

std::size_t panel_bytes(const Format& format, int depth) {
  std::size_t total = 0;
  for (int block = 0; block < count_blocks(depth); ++block)
    total += format.block_bytes(block_depth(depth, block));
  return total;
}

void transpose_four(const float* from, std::size_t from_stride, float* to, std::size_t to_stride) {
  using Four = float __attribute__((vector_size(16)));
  Four in[4];
  for (int i = 0; i < 4; ++i) std::memcpy(&in[i], from + i * from_stride, sizeof(Four));
  for (int j = 0; j < 4; ++j) {
    const Four column{in[0][j], in[1][j], in[2][j], in[3][j]};
    std::memcpy(to + j * to_stride, &column, sizeof column);
  }
}

}  // namespace

Transposed::Transposed(MatrixView matrix)
    : n_rows_(matrix.n_columns),
      n_columns_(matrix.n_rows),
      values_(std::size_t(n_rows_) * n_columns_) {
  // In squares of whole cache lines, since rows a power of two apart evict each other.
  constexpr int kSide = kCacheLine / sizeof(float);
  for (int top = 0; top < n_columns_; top += kSide) {
    for (int left = 0; left < n_rows_; left += kSide) {
      float* const to = values_.data() + std::size_t(left) * n_columns_ + top;
      const int height = std::min(kSide, n_columns_ - top), width = std::min(kSide, n_rows_ - left);
      if (height < kSide || width < kSide) {
        for (int i = 0; i < height; ++i)
          for (int j = 0; j < width; ++j) to[j * n_columns_ + i] = matrix.row(top + i)[left + j];
        continue;
      }
      for (int j = 0; j < kSide; j += 4)
        for (int i = 0; i < kSide; i += 4)
          transpose_four(matrix.row(top + i) + left + j, n_rows_, to + j * n_columns_ + i,
                         n_columns_);
    }
  }
}

PackedRows::PackedRows(const Format& format, int capacity, int depth)
    : format_(&format),
      capacity_(capacity),
      depth_(depth),
      bytes_(format.row_bytes * capacity * count_blocks(depth)) {}

void PackedRows::set(int row, const float* values) {
  for (int block = 0; block < count_blocks(depth_); ++block)
    set_block(row, block, values + block * kBlockDepth);
}

void PackedRows::set_block(int row, int block, const float* values) {
  format_->pack_row(values, block_depth(depth_, block), address(row, block));
}

PackedMatrix::PackedMatrix(const Format& format, MatrixView weights, const float* bias, int n_parts,
                           const Resources& resources)
    : format_(&format),
      depth_(weights.n_rows),
      n_columns_(weights.n_columns),
      n_panels_(ceil_div(n_columns_ / n_parts, kPanelWidth / n_parts)),
      panel_bytes_(panel_bytes(format, depth_)),
      blocks_(panel_bytes_ * n_panels_),
      bias_(std::size_t(n_panels_) * kPanelWidth) {
  const double work = kCostOfPacking * depth_ * n_columns_;
  run_teams(1, useful_threads(resources, work), work, resources, [&](int, const Worker& worker) {
    pack(worker.share(n_panels_), weights, bias, n_parts);
  });
}

void PackedMatrix::pack(Range panels, MatrixView weights, const float* bias, int n_parts) {
  const int part_columns = n_columns_ / n_parts, run = kPanelWidth / n_parts;
  const auto gather = [&](const float* row, int panel, float* to) {
    const int count = std::min(run, part_columns - panel * run);
    for (int part = 0; part < n_parts; ++part)
      std::copy_n(row + part * part_columns + panel * run, count, to + part * run);
  };
  std::vector<float> dense;
  std::byte* to = blocks_.data() + panels.begin * panel_bytes_;
  for (int panel = panels.begin; panel < panels.end; ++panel) {
    if (bias) gather(bias, panel, &bias_[std::size_t(panel) * kPanelWidth]);
    for (int block = 0; block < count_blocks(depth_); ++block) {
      const int depth = block_depth(depth_, block);
      dense.assign(round_up(depth, kDepthMultiple) * kPanelWidth, 0.0f);
      for (int k = 0; k < depth; ++k)
        gather(weights.row(block * kBlockDepth + k), panel, &dense[k * kPanelWidth]);
      format_->pack_block(dense.data(), depth, to);
      to += format_->block_bytes(depth);
    }
  }
}

void PackedMatrix::multiply_add(int panel, const PackedRows& rows, int n_rows,
                                const float* const* addends, float* out,
                                std::size_t out_stride) const {
  const std::byte* weights = blocks_.data() + panel * panel_bytes_;
  for (int block = 0; block < count_blocks(depth_); ++block) {
    const int depth = block_depth(depth_, block);
    format_->multiply({weights, depth, rows.block(block), n_rows, block == 0 ? addends : nullptr,
                       out, out_stride});
    weights += format_->block_bytes(depth);
  }
}

void PackedMatrix::apply(int panel, const PackedRows& rows, int n_rows, float* out,
                         std::size_t out_stride) const {
  thread_local std::vector<const float*> addends;
  addends.assign(n_rows, &bias_[std::size_t(panel) * kPanelWidth]);
  multiply_add(panel, rows, n_rows, addends.data(), out, out_stride);
}

void PackedMatrix::apply_all(const PackedRows& rows, int n_rows, float* out) const {
  const int n_whole = n_columns_ / kPanelWidth, n_left = n_columns_ % kPanelWidth;
  for (int panel = 0; panel < n_whole; ++panel)
    apply(panel, rows, n_rows, out + panel * kPanelWidth, n_columns_);
  if (n_left == 0) return;
  const Buffer<float> last(std::size_t(n_rows) * kPanelWidth);
  apply(n_whole, rows, n_rows, last.data(), kPanelWidth);
  for (std::size_t row = 0; row < std::size_t(n_rows); ++row)
    std::copy_n(last.data() + row * kPanelWidth, n_left, out + (row + 1) * n_columns_ - n_left);
}

void add_outer_products(const Format& format, MatrixView left, MatrixView right, float* out,
                        float* totals, const Worker& worker) {
  const Buffer<float> dense(kBlockDepth * kPanelWidth);
  const Buffer<std::byte> block(format.block_bytes(kBlockDepth));
  const auto [begin, end] = worker.share(right.n_columns / kPanelWidth);
  for (int first = 0; first < left.n_rows; first += kBlockDepth) {
    const int depth = std::min(kBlockDepth, left.n_rows - first);
    const Transposed columns({left.row(first), depth, left.n_columns});
    PackedRows rows(format, left.n_columns, depth);
    for (int row = 0; row < left.n_columns; ++row) rows.set(row, columns.view().row(row));
    std::fill(dense.data() + depth * kPanelWidth, dense.data() + kBlockDepth * kPanelWidth, 0.0f);

    for (int column = begin * kPanelWidth; column < end * kPanelWidth; column += kPanelWidth) {
      for (int k = 0; k < depth; ++k)
        std::copy_n(right.row(first + k) + column, kPanelWidth, dense.data() + k * kPanelWidth);
      if (totals) {
        float sums[kPanelWidth] = {};
        for (int k = 0; k < depth; ++k)
          for (int i = 0; i < kPanelWidth; ++i) sums[i] += dense.data()[k * kPanelWidth + i];
        for (int i = 0; i < kPanelWidth; ++i) totals[column + i] += sums[i];
      }
      format.pack_block(dense.data(), depth, block.data());
      format.multiply({block.data(), depth, rows.block(0), left.n_columns, nullptr, out + column,
                       std::size_t(right.n_columns)});
    }
  }
}

}  // namespace polyseme
