// The first layers' input products of frequent words, kept from one batch to the next.
#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "lstm.h"

namespace polyseme {

// A word is known by its token vector. It enters when a batch repeats it, until the cache is full,
// and never leaves: so a run reads what it has found without holding a lock.
class ProductCache {
 public:
  using Layers = std::array<const PackedMatrix*, 2>;  // each direction's input weights
  struct Found {
    std::array<std::vector<InputProduct>, 2> products;  // by direction and word
    double work = 0;                                    // multiply-adds spent on new ones
  };

  explicit ProductCache(std::size_t n_bytes) : n_bytes_left_(n_bytes) {}

  // `repeated` are the words that may enter, the most useful first.
  Found find(const Layers& layers, MatrixView words, std::vector<int> repeated,
             const Resources& resources);

 private:
  // The words that entered together.
  struct Page {
    std::size_t n_words;
    std::vector<float> vectors;  // [word][dim]
    Buffer<float> products;      // [direction][panel][word][kPanelWidth]
  };
  struct Place {
    const Page* page;
    std::size_t word;
  };

  double add(const Layers& layers, MatrixView words, std::span<const int> chosen,
             const Resources& resources);

  std::mutex mutex_;
  std::size_t n_bytes_left_;
  std::deque<Page> pages_;
  std::unordered_map<std::string_view, Place> places_;  // keys point into the pages
};

}  // namespace polyseme
