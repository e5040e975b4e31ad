#include "product_cache.h"

namespace polyseme {
namespace {

// Rarer words than these come back too seldom to repay their memory, however small the model.
constexpr std::size_t kMostWords = 2048;

std::string_view key(const float* vector, int dim) {
  return {reinterpret_cast<const char*>(vector), dim * sizeof(float)};
}

}  // namespace

ProductCache::Found ProductCache::find(const Layers& layers, MatrixView words,
                                       std::vector<int> repeated, const Resources& resources) {
  Found found;
  for (auto& products : found.products) products.resize(words.n_rows);
  // Doing without gives the same results. Waiting could be for ever, in the child of a fork.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return found;

  const auto key_of = [&](int word) { return key(words.row(word), words.n_columns); };
  const std::size_t n_panels = layers[0]->n_panels();
  const std::size_t word_bytes = (2 * n_panels * kPanelWidth + words.n_columns) * sizeof(float);
  const std::size_t room = std::min(n_bytes_left_ / word_bytes, kMostWords - places_.size());
  std::erase_if(repeated, [&](int word) { return !room || places_.contains(key_of(word)); });
  repeated.resize(std::min(repeated.size(), room));
  if (!repeated.empty()) found.work = add(layers, words, repeated, resources);
  n_bytes_left_ -= repeated.size() * word_bytes;

  for (int word = 0; word < words.n_rows; ++word) {
    const auto entry = places_.find(key_of(word));
    if (entry == places_.end()) continue;
    const auto [page, index] = entry->second;
    const std::size_t stride = page->n_words * kPanelWidth;
    const float* const forward = page->products.data() + index * kPanelWidth;
    found.products[0][word] = {forward, stride};
    found.products[1][word] = {forward + n_panels * stride, stride};
  }
  return found;
}

double ProductCache::add(const Layers& layers, MatrixView words, std::span<const int> chosen,
                         const Resources& resources) {
  const int count = int(chosen.size()), dim = words.n_columns, n_panels = layers[0]->n_panels();
  const std::size_t stride = chosen.size() * kPanelWidth;
  Page page{chosen.size(), {}, Buffer<float>(2 * n_panels * stride)};
  page.vectors.reserve(chosen.size() * dim);
  PackedRows rows(layers[0]->format(), count, dim);
  for (int i = 0; i < count; ++i) {
    page.vectors.insert(page.vectors.end(), words.row(chosen[i]), words.row(chosen[i] + 1));
    rows.set(i, words.row(chosen[i]));
  }

  const double work = 2.0 * count * layers[0]->n_weights();
  run_teams(1, useful_threads(resources, work), work, resources, [&](int, const Worker& worker) {
    const auto [begin, end] = worker.share(2 * n_panels);
    for (int i = begin; i < end; ++i)
      layers[i / n_panels]->apply(i % n_panels, rows, count, page.products.data() + i * stride,
                                  kPanelWidth);
  });

  // Only now, since Ctrl-C may have stopped the products.
  const Page& kept = pages_.emplace_back(std::move(page));
  for (std::size_t i = 0; i < chosen.size(); ++i)
    places_.emplace(key(&kept.vectors[i * dim], dim), Place{&kept, i});
  return work;
}

}  // namespace polyseme
