// The Python module, and its binding for inference.

#include <climits>

#include "bilstm.h"
#include "binding.h"
#include "encoder.h"

namespace polyseme {
namespace {

nb::dict list_instruction_sets() {
  nb::dict sets;
  for (const InstructionSet& set : instruction_sets()) {
    nb::list precisions;
    for (const auto& [name, format] : formats(*set.kernels))
      if (format) precisions.append(name);
    sets[set.name.c_str()] = precisions;
  }
  return sets;
}

void make_encoder(TokenEncoder* self, const std::string& isa, const std::string& precision,
                  Input<2> characters, int word_dim, bool use_tanh, int n_threads) {
  require(word_dim >= 0, "word_dim is negative");
  new (self) TokenEncoder(find_kernels(isa), find_format(isa, precision), view(characters),
                          word_dim, use_tanh, resources(n_threads));
}

void add_filters(TokenEncoder& self, Input<3> weights, Input<1> bias) {
  const std::size_t width = weights.shape(0), dim = self.character_dim(), count = bias.size();
  require_shape("weights", weights, width, dim, count);
  require(weights.size() > 0, "weights is empty");
  require(self.takes_filters(), "filters must come before the layers that read them");
  std::vector<MatrixView> taps;
  for (std::size_t k = 0; k < width; ++k)
    taps.push_back({weights.data() + k * dim * count, int(dim), int(count)});
  self.add_filters(taps, bias.data());
}

void add_highway(TokenEncoder& self, Input<2> weights, Input<1> bias) {
  require_shape("weights", weights, self.n_filters(), 2 * self.n_filters());
  require_shape("bias", bias, 2 * self.n_filters());
  self.add_highway(view(weights), bias.data());
}

void set_projection(TokenEncoder& self, Input<2> weights, Input<1> bias) {
  require_shape("weights", weights, self.feature_dim(), bias.size());
  self.set_projection(view(weights), bias.data());
}

void encode(const TokenEncoder& self, Array<const std::int32_t, 2> characters, Ids lengths,
            Input<2> word_vectors, Output<2> out) {
  const std::size_t n_words = lengths.size(), n_positions = characters.shape(1);
  require_shape("characters", characters, n_words, n_positions);
  require(int(n_positions) >= self.widest_filter(), "words are shorter than a filter");
  require_below("a character", characters, self.n_characters());
  require_below("a length", lengths, int(n_positions) + 1);
  require_shape("word_vectors", word_vectors, n_words, self.word_dim());
  require_shape("out", out, n_words, self.output_dim());
  const Unlocked unlock;
  self.encode(
      {int(n_words), int(n_positions), characters.data(), lengths.data(), word_vectors.data()},
      out.data());
}

void make_layer(LstmLayer* self, const std::string& isa, const std::string& precision,
                Input<2> weights, Input<1> bias, std::optional<Input<2>> projection,
                std::optional<float> cell_clip, std::optional<float> projection_clip,
                bool adds_input, int n_threads) {
  const int dim = int(weights.shape(0) / 2), cell_dim = int(bias.size() / 4);
  require(dim > 0 && cell_dim > 0, "weights is empty");
  require_shape("weights", weights, 2 * dim, 4 * cell_dim);
  require_shape("bias", bias, 4 * cell_dim);
  const Format& format = find_format(isa, precision);
  const Resources threads = resources(n_threads);
  std::optional<PackedMatrix> packed;
  if (projection) {
    require_shape("projection", *projection, cell_dim, dim);
    packed.emplace(format, view(*projection), nullptr, 1, threads);
  } else {
    require(dim == cell_dim, "the layer needs a projection");
  }
  new (self) LstmLayer{
      PackedMatrix(format, {weights.data(), dim, 4 * cell_dim}, bias.data(), 4, threads),
      PackedMatrix(format, {view(weights).row(dim), dim, 4 * cell_dim}, nullptr, 4, threads),
      std::move(packed),
      limit_of(cell_clip),
      limit_of(projection_clip),
      adds_input};
}

using Stack = std::vector<const LstmLayer*>;

void make_bilstm(BiLstm* self, const std::string& isa, const Stack& forward, const Stack& backward,
                 std::size_t cache_bytes) {
  require(!forward.empty() && forward.size() == backward.size(), "the stacks differ in depth");
  const LstmLayer* const first = forward[0];
  for (const Stack* stack : {&forward, &backward})
    for (const LstmLayer* layer : *stack)
      require(layer && layer->dim() == first->dim() && layer->cell_dim() == first->cell_dim() &&
                  &layer->input.format() == &first->input.format(),
              "the layers differ in shape or precision");
  new (self) BiLstm(find_kernels(isa), {forward, backward}, cache_bytes);
}

double run_bilstm(const BiLstm& lstm, Input<2> token_vectors, Ids forward_ids, Ids backward_ids,
                  Array<const std::int64_t, 1> offsets, Input<4> cells, Input<4> hidden,
                  std::optional<Output<4>> last_cells, std::optional<Output<4>> last_hidden,
                  const std::vector<Output<3>>& out, int n_threads,
                  std::optional<Array<double, 3>> sums) {
  const std::size_t n_tokens = forward_ids.size(), n_sentences = offsets.size() - 1;
  require(offsets.size() > 0 && n_tokens < INT_MAX && offsets(0) == 0 &&
              std::size_t(offsets(n_sentences)) == n_tokens &&
              std::is_sorted(offsets.data(), offsets.data() + offsets.size()),
          "offsets don't divide the tokens");
  require_shape("token_vectors", token_vectors, token_vectors.shape(0), lstm.dim());
  require_shape("backward_ids", backward_ids, n_tokens);
  require_below("a token id", forward_ids, int(token_vectors.shape(0)));
  require_below("a token id", backward_ids, int(token_vectors.shape(0)));
  const std::size_t n_rows = cells.shape(2) == 1 ? 1 : n_sentences;
  require_shape("cells", cells, 2, lstm.n_layers(), n_rows, lstm.cell_dim());
  require_shape("hidden", hidden, 2, lstm.n_layers(), n_rows, lstm.dim());
  State<float> last{};
  if (last_cells && last_hidden) {
    require_shape("last_cells", *last_cells, 2, lstm.n_layers(), n_sentences, lstm.cell_dim());
    require_shape("last_hidden", *last_hidden, 2, lstm.n_layers(), n_sentences, lstm.dim());
    last = {last_cells->data(), last_hidden->data(), int(n_sentences)};
  }
  std::vector<Destination> destinations;
  std::size_t n_places = 0;
  for (const Output<3>& array : out) {
    require_shape("out", array, lstm.n_layers() + 1, array.shape(1), 2 * lstm.dim());
    destinations.push_back({array.data(), array.shape(1)});
    n_places += array.shape(1);
  }
  if (sums) {
    require(out.empty(), "give out or sums, and not both");
    require_shape("sums", *sums, lstm.n_layers() + 1, n_sentences, 2 * lstm.dim());
  } else {
    require(n_places == n_tokens, "out doesn't have a place for each token");
  }

  const Batch batch{view(token_vectors),
                    {forward_ids.data(), backward_ids.data()},
                    offsets.data(),
                    int(n_sentences)};
  const Resources threads = resources(n_threads);
  const Unlocked unlock;
  return lstm.run(batch, {cells.data(), hidden.data(), int(n_rows)}, last,
                  {destinations, sums ? sums->data() : nullptr}, threads);
}

}  // namespace
}  // namespace polyseme

// Outputs are `noconvert`, or a mistyped one would be copied and the results lost with the copy.
NB_MODULE(_kernels, module) {
  using namespace polyseme;
  nb::set_leak_warnings(false);  // a daemon thread may still hold a model at exit
  module.def("instruction_sets", list_instruction_sets);
  nb::class_<TokenEncoder>(module, "TokenEncoder")
      .def("__init__", make_encoder, "isa"_a, "precision"_a, "characters"_a, "word_dim"_a,
           "use_tanh"_a, "n_threads"_a)
      .def("add_filters", add_filters, "weights"_a, "bias"_a)
      .def("add_highway", add_highway, "weights"_a, "bias"_a)
      .def("set_projection", set_projection, "weights"_a, "bias"_a)
      .def("encode", encode, "characters"_a, "lengths"_a, "word_vectors"_a, "out"_a.noconvert());
  nb::class_<LstmLayer>(module, "LstmLayer")
      .def("__init__", make_layer, "isa"_a, "precision"_a, "weights"_a, "bias"_a,
           "projection"_a.none(), "cell_clip"_a.none(), "projection_clip"_a.none(), "adds_input"_a,
           "n_threads"_a);
  // The layers are borrowed, so they come in tuples, which are kept alive.
  nb::class_<BiLstm>(module, "BiLstm")
      .def("__init__", make_bilstm, "isa"_a, "forward"_a, "backward"_a, "cache_bytes"_a,
           nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>())
      .def("run", run_bilstm, "token_vectors"_a, "forward_ids"_a, "backward_ids"_a, "offsets"_a,
           "cells"_a, "hidden"_a, "last_cells"_a.noconvert().none(),
           "last_hidden"_a.noconvert().none(), "out"_a.noconvert(), "n_threads"_a,
           "sums"_a.noconvert() = nb::none());
  bind_training(module);
}
