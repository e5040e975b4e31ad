#include "matrix.h"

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

}  // namespace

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
      dense.assign(kBlockDepth * kPanelWidth, 0.0f);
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

}  // namespace polyseme
