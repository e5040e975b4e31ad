// Weights and activations of any size, packed into the blocks that the kernels multiply.
#pragma once

#include <algorithm>
#include <vector>

#include "buffer.h"
#include "kernels/kernels.h"
#include "parallel.h"

namespace polyseme {

// A row-major float32 matrix that belongs to the caller.
struct MatrixView {
  const float* values;
  int n_rows;
  int n_columns;

  const float* row(std::size_t index) const { return values + index * n_columns; }
};

class Transposed {
 public:
  explicit Transposed(MatrixView matrix);

  MatrixView view() const { return {values_.data(), n_rows_, n_columns_}; }

 private:
  int n_rows_;
  int n_columns_;
  Buffer<float> values_;
};

// The left side of a product. Layout: [block][row], each a row as Format::pack_row writes it.
class PackedRows {
 public:
  PackedRows(const Format& format, int capacity, int depth);

  void set(int row, const float* values);
  // Only one block of the row; `values` starts at that block.
  void set_block(int row, int block, const float* values);
  const std::byte* block(int index) const { return address(0, index); }

 private:
  std::byte* address(int row, int block) const {
    return bytes_.data() + (std::size_t(block) * capacity_ + row) * format_->row_bytes;
  }

  const Format* format_;
  int capacity_;
  int depth_;
  Buffer<std::byte> bytes_;
};

// The right side of a product, with its bias. Layout: [panel][block], in the order of use.
class PackedMatrix {
 public:
  // The columns form `n_parts` equal parts (an LSTM's four gates, say), and each panel takes the
  // same few columns from every part. `bias` may be null.
  PackedMatrix(const Format& format, MatrixView weights, const float* bias, int n_parts,
               const Resources& resources);

  const Format& format() const { return *format_; }
  int depth() const { return depth_; }
  int n_columns() const { return n_columns_; }
  int n_panels() const { return n_panels_; }
  std::size_t n_weights() const { return std::size_t(depth_) * n_columns_; }
  std::size_t n_bytes() const { return panel_bytes_ * n_panels_; }

  // out[r] = addends[r] + rows[r] x panel, with kPanelWidth values in each.
  void multiply_add(int panel, const PackedRows& rows, int n_rows, const float* const* addends,
                    float* out, std::size_t out_stride) const;
  // The same, with the bias for every addend.
  void apply(int panel, const PackedRows& rows, int n_rows, float* out,
             std::size_t out_stride) const;
  // The same for every panel, into rows of just n_columns values.
  void apply_all(const PackedRows& rows, int n_rows, float* out) const;

 private:
  void pack(Range panels, MatrixView weights, const float* bias, int n_parts);

  const Format* format_;
  int depth_;
  int n_columns_;
  int n_panels_;
  std::size_t panel_bytes_;
  Buffer<std::byte> blocks_;
  std::vector<float> bias_;  // [panel][kPanelWidth]
};

// out += transpose(left) x right, and `totals`, unless null, += the sum of right's rows. `right`
// has a whole number of panels, which the team divides.
void add_outer_products(const Format& format, MatrixView left, MatrixView right, float* out,
                        float* totals, const Worker& worker);

}  // namespace polyseme
