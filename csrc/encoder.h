// From spelling to token vector: the character CNN, the highways and the projection.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "matrix.h"
#include "parallel.h"

namespace polyseme {

struct Spellings {
  int n_words;
  int n_positions;
  const std::int32_t* characters;  // n_words x n_positions, rows of the character table
  const std::int32_t* lengths;     // from here on, a word is all padding
  const float* word_vectors;       // n_words x word_dim
};

// A word's features are its word vector, if the model has them, and then its filters' responses.
class TokenEncoder {
 public:
  TokenEncoder(const Kernels& kernels, const Format& format, MatrixView characters, int word_dim,
               bool use_tanh, Resources resources);

  // `taps` has a (character_dim x n_filters) matrix for each offset in a window.
  void add_filters(std::span<const MatrixView> taps, const float* bias);
  // Columns: the transform, then its gate.
  void add_highway(MatrixView weights, const float* bias);
  void set_projection(MatrixView weights, const float* bias);

  bool takes_filters() const { return highways_.empty() && !projection_; }
  int n_characters() const { return n_characters_; }
  int character_dim() const { return character_dim_; }
  int widest_filter() const { return widest_filter_; }
  int word_dim() const { return word_dim_; }
  int n_filters() const { return n_filters_; }
  int feature_dim() const { return word_dim_ + n_filters_; }
  int output_dim() const { return projection_ ? projection_->n_columns() : feature_dim(); }

  // out: n_words x output_dim
  void encode(const Spellings& words, float* out) const;

 private:
  struct FilterGroup {
    int first_feature;
    std::vector<PackedMatrix> taps;
  };
  struct Scratch;

  void convolve(const Spellings& words, Scratch& scratch, const Worker& worker) const;
  void run_highways(int n_words, Scratch& scratch, const Worker& worker) const;
  void project(int n_words, Scratch& scratch, float* out, const Worker& worker) const;

  const Kernels& kernels_;
  const Format& format_;  // of the highways; the other products are small, and stay in float32
  Resources resources_;
  std::vector<float> characters_;
  int n_characters_;
  int character_dim_;
  int word_dim_;
  bool use_tanh_;
  int n_filters_ = 0;
  int widest_filter_ = 0;
  std::vector<FilterGroup> filters_;
  std::vector<PackedMatrix> highways_;
  std::optional<PackedMatrix> projection_;
};

}  // namespace polyseme
