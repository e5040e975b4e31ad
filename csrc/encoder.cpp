#include "encoder.h"

#include <numeric>

namespace polyseme {
namespace {

// Words go through in chunks: enough to hide the reading of the weights, few enough to stay cached.
constexpr int kChunkWords = 240;
// With fewer words than this for each thread, the threads divide the weights, not the words.
constexpr int kWordsPerTeam = 48;

}  // namespace

// What a team shares while it encodes one chunk.
struct TokenEncoder::Scratch {
  Scratch(const TokenEncoder& encoder, int capacity)
      : stride(round_up(encoder.feature_dim(), kPanelWidth) + kPanelWidth + kPanelCells),
        features(stride * capacity),
        highway_input(encoder.format_, capacity, encoder.n_filters_),
        projection_input(*encoder.kernels_.float32, capacity, encoder.feature_dim()) {}

  float* row(int word) const { return features.data() + word * stride; }

  std::size_t stride;  // with room for a last panel that is not full
  Buffer<float> features;
  PackedRows highway_input;
  PackedRows projection_input;
};

TokenEncoder::TokenEncoder(const Kernels& kernels, const Format& format, MatrixView characters,
                           int word_dim, bool use_tanh, Resources resources)
    : kernels_(kernels),
      format_(format),
      resources_(std::move(resources)),
      characters_(characters.values, characters.row(characters.n_rows)),
      n_characters_(characters.n_rows),
      character_dim_(characters.n_columns),
      word_dim_(word_dim),
      use_tanh_(use_tanh) {}

void TokenEncoder::add_filters(std::span<const MatrixView> taps, const float* bias) {
  FilterGroup& group = filters_.emplace_back();
  group.first_feature = feature_dim();
  for (const MatrixView& tap : taps)
    group.taps.emplace_back(*kernels_.float32, tap, group.taps.empty() ? bias : nullptr, 1,
                            resources_);
  n_filters_ += taps[0].n_columns;
  widest_filter_ = std::max(widest_filter_, int(taps.size()));
}

void TokenEncoder::add_highway(MatrixView weights, const float* bias) {
  highways_.emplace_back(format_, weights, bias, 2, resources_);
}

void TokenEncoder::set_projection(MatrixView weights, const float* bias) {
  projection_.emplace(*kernels_.float32, weights, bias, 1, resources_);
}

// A chunk uses few distinct characters. Each is multiplied by every tap once, and then a window
// costs a look-up per character in place of a product.
void TokenEncoder::convolve(const Spellings& words, Scratch& scratch, const Worker& worker) const {
  std::vector<std::int32_t> local_id(n_characters_, -1), used;
  std::vector<std::int32_t> spelt(
      words.characters, words.characters + std::size_t(words.n_words) * words.n_positions);
  for (std::int32_t& id : spelt) {
    if (local_id[id] < 0) {
      local_id[id] = int(used.size());
      used.push_back(id);
    }
    id = local_id[id];
  }
  const int n_used = int(used.size());
  PackedRows vectors(*kernels_.float32, n_used, character_dim_);
  for (int i = 0; i < n_used; ++i)
    vectors.set(i, &characters_[std::size_t(used[i]) * character_dim_]);

  const std::size_t tap_size = std::size_t(n_used) * kPanelWidth;
  const Buffer<float> taps(widest_filter_ * tap_size);
  for (const FilterGroup& group : filters_) {
    const int width = int(group.taps.size());
    const auto [begin, end] = worker.share(group.taps[0].n_panels());
    for (int panel = begin; panel < end; ++panel) {
      for (int k = 0; k < width; ++k)
        group.taps[k].apply(panel, vectors, n_used, taps.data() + k * tap_size, kPanelWidth);
      const int first = panel * kPanelWidth;
      const int count = std::min(kPanelWidth, group.taps[0].n_columns() - first);
      for (int word = 0; word < words.n_words; ++word) {
        // The first window that is all padding stands for the rest, which equal it.
        const int n_windows = std::min(words.lengths[word], words.n_positions - width) + 1;
        float responses[kPanelWidth];
        kernels_.convolve(taps.data(), width, n_used, &spelt[std::size_t(word) * words.n_positions],
                          n_windows, use_tanh_, responses);
        std::copy_n(responses, count, scratch.row(word) + group.first_feature + first);
      }
    }
  }
  const auto [begin, end] = worker.share(words.n_words);
  for (int word = begin; word < end; ++word) {
    float* row = scratch.row(word);
    std::copy_n(words.word_vectors + std::size_t(word) * word_dim_, word_dim_, row);
    std::fill(row + feature_dim(), row + scratch.stride, 0.0f);
  }
  worker.sync();
}

void TokenEncoder::run_highways(int n_words, Scratch& scratch, const Worker& worker) const {
  const Buffer<float> gates(std::size_t(n_words) * kPanelWidth);
  const Range words = worker.share(n_words);
  for (const PackedMatrix& highway : highways_) {
    for (int word = words.begin; word < words.end; ++word)
      scratch.highway_input.set(word, scratch.row(word) + word_dim_);
    worker.sync();
    const auto [begin, end] = worker.share(highway.n_panels());
    for (int panel = begin; panel < end; ++panel) {
      highway.apply(panel, scratch.highway_input, n_words, gates.data(), kPanelWidth);
      kernels_.highway_gates(gates.data(), n_words,
                             scratch.row(0) + word_dim_ + panel * kPanelHighways, scratch.stride);
    }
    worker.sync();
  }
}

void TokenEncoder::project(int n_words, Scratch& scratch, float* out, const Worker& worker) const {
  const std::size_t dim = output_dim();
  const Range words = worker.share(n_words);
  for (int word = words.begin; word < words.end; ++word) {
    if (projection_) {
      scratch.projection_input.set(word, scratch.row(word));
    } else {
      std::copy_n(scratch.row(word), dim, out + word * dim);
    }
  }
  worker.sync();
  if (!projection_) return;
  const Buffer<float> values(std::size_t(n_words) * kPanelWidth);
  const auto [begin, end] = worker.share(projection_->n_panels());
  for (int panel = begin; panel < end; ++panel) {
    projection_->apply(panel, scratch.projection_input, n_words, values.data(), kPanelWidth);
    const int first = panel * kPanelWidth, count = std::min(kPanelWidth, int(dim) - first);
    for (int word = 0; word < n_words; ++word)
      std::copy_n(values.data() + word * kPanelWidth, count, out + word * dim + first);
  }
}

void TokenEncoder::encode(const Spellings& words, float* out) const {
  if (words.n_words == 0) return;
  const double work =
      double(words.n_words) * feature_dim() * (2.0 * n_filters_ * highways_.size() + output_dim());
  const int n_threads = useful_threads(resources_, work);
  const int team_size = ceil_div(n_threads, std::max(words.n_words / kWordsPerTeam, 1));
  const int n_teams = n_threads / team_size;
  const int n_chunks = round_up(ceil_div(words.n_words, kChunkWords), n_teams);
  const auto chunk_start = [&](int chunk) { return std::size_t(words.n_words) * chunk / n_chunks; };

  std::vector<Scratch> scratches;
  for (int team = 0; team < n_teams; ++team)
    scratches.emplace_back(*this, ceil_div(words.n_words, n_chunks));
  // Lone threads take chunks as they come, so that a slower core takes fewer.
  std::atomic<int> next{n_teams};
  run_teams(n_teams, team_size, work, resources_, [&](int team, const Worker& worker) {
    for (int chunk = team; chunk < n_chunks; chunk = team_size == 1 ? next++ : chunk + n_teams) {
      const std::size_t first = chunk_start(chunk);
      const Spellings some{int(chunk_start(chunk + 1) - first), words.n_positions,
                           words.characters + first * words.n_positions, words.lengths + first,
                           words.word_vectors + first * word_dim_};
      convolve(some, scratches[team], worker);
      run_highways(some.n_words, scratches[team], worker);
      project(some.n_words, scratches[team], out + first * output_dim(), worker);
    }
  });
}

}  // namespace polyseme
