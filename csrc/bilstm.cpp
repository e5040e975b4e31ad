#include "bilstm.h"

#include <numeric>

namespace polyseme {
namespace {

// Sentences are dealt out to more teams only while each team's steps keep this many rows.
constexpr std::size_t kRowsPerTeam = 48;
// One direction's tables of input products. At the paper's size, this is 384 inputs.
constexpr std::size_t kTableBytes = 24 << 20;
// Multiply-adds that could be done in the time that one weight takes to arrive from memory.
constexpr double kCostOfReading = 8;
// Two layers whose steps read more than this would push each other out of the last-level cache.
constexpr std::size_t kLargeStepBytes = 8 << 20;

std::vector<int> repeated_words(const Batch& batch) {
  std::vector<int> counts(batch.token_vectors.n_rows);
  for (const std::int32_t id : std::span(batch.token_ids[0], batch.n_tokens())) ++counts[id];
  return most_repeated(counts);
}

}  // namespace

// One direction of some sentences.
struct BiLstm::Task {
  int direction;
  Schedule schedule;
  TeamScratch scratch;
};

// What all the tasks of a run share.
struct BiLstm::Arrays {
  const Batch& batch;
  State<const float> first;
  State<float> last;
  std::vector<const float*> token_vectors;
  std::array<std::vector<float*>, 2> outputs;
  double* sums;
  ProductCache::Found cached;
};

// [layer][position]: where this direction's half of each vector goes. Where only sums are wanted,
// each layer overwrites the one before it in `scratch`.
std::vector<float*> BiLstm::find_outputs(const Results& results, std::size_t n_tokens,
                                         float* scratch, int direction) const {
  std::vector<float*> outputs;
  outputs.reserve((n_layers() + 1) * n_tokens);
  for (int layer = 0; layer <= n_layers(); ++layer) {
    for (std::size_t token = 0; results.sums && token < n_tokens; ++token)
      outputs.push_back(scratch + (direction * n_tokens + token) * dim());
    for (const auto [values, count] : results.vectors)
      for (std::size_t token = 0; token < count; ++token)
        outputs.push_back(values + ((layer * count + token) * 2 + direction) * dim());
  }
  return outputs;
}

double BiLstm::run_stack(Task& task, const Arrays& arrays, const Worker& worker) const {
  const auto& [batch, first, last, token_vectors, outputs, sums, cached] = arrays;
  const std::size_t n_tokens = batch.n_tokens();
  const std::int32_t* const ids = batch.token_ids[task.direction];
  float* const* output = outputs[task.direction].data();

  const auto sums_of = [&](std::size_t layer) {
    const std::size_t start = (2 * layer * arrays.batch.n_sentences + task.direction) * dim();
    return Strided<double>{arrays.sums ? arrays.sums + start : nullptr, 2u * dim()};
  };

  const auto [begin, end] = worker.share(task.schedule.n_rows());
  for (int row = begin; row < end; ++row) {
    const int sentence = task.schedule.sentences[row];
    for (auto position = batch.offsets[sentence]; position < batch.offsets[sentence + 1];
         ++position) {
      if (sums) {
        add_to(sums_of(0)[sentence], token_vectors[ids[position]], dim());
      } else {
        std::copy_n(token_vectors[ids[position]], dim(), output[position]);
      }
    }
  }

  double work = 0;
  for (int layer = 0; layer < n_layers(); ++layer, output += n_tokens) {
    const auto rows = [&]<class T>(T* values, int n_rows, std::size_t size) {
      const std::size_t index = task.direction * n_layers() + layer;
      return Strided<T>{values + index * n_rows * size, n_rows == 1 ? 0 : size};
    };
    LayerArrays own{
        .inputs = {output, n_tokens},
        .input_ids = nullptr,
        .cached = {},
        .outputs = output + n_tokens,
        .sums = sums_of(layer + 1),
        .first_cells = rows(first.cells, first.n_rows, cell_dim()),
        .first_hidden = rows(first.hidden, first.n_rows, dim()),
        .last_cells = rows(last.cells, last.n_rows, cell_dim()),
        .last_hidden = rows(last.hidden, last.n_rows, dim()),
    };
    if (layer == 0) {
      own.inputs = token_vectors;
      own.input_ids = ids;
      own.cached = cached.products[task.direction];
    }
    work += run_layer(kernels_, *stacks_[task.direction][layer], task.schedule, own, task.scratch,
                      worker);
  }
  return work;
}

// The directions never meet, so each gets half the threads. Within a direction, a wide batch is
// divided by sentences, which needs no barrier, and a narrow one by cells. A narrow batch of a
// large model is bound by memory, so there the directions take turns, and each has the cache to
// itself.
double BiLstm::run(const Batch& batch, State<const float> first, State<float> last,
                   const Results& results, const Resources& resources) const {
  if (batch.n_sentences == 0) return 0;
  const auto length = [&](int i) { return std::size_t(batch.offsets[i + 1] - batch.offsets[i]); };
  std::vector<int> order(batch.n_sentences);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return length(a) > length(b); });

  const LstmLayer& shape = *stacks_[0][0];
  const std::size_t n_steps = std::max<std::size_t>(length(order[0]), 1);
  const double n_weights = 2.0 * n_layers() * 9 * dim() * cell_dim();
  const double work = n_weights * (batch.n_tokens() + kCostOfReading * n_steps);
  const int n_threads = useful_threads(resources, work);
  const bool is_narrow = batch.n_tokens() / n_steps < kWideStep;
  const bool in_turn = n_threads == 1 || (is_narrow && shape.step_bytes() > kLargeStepBytes &&
                                          shape.n_cell_blocks() % n_threads == 0);
  const int per_direction = in_turn ? n_threads : n_threads / 2;
  const int n_wide = std::clamp(int(batch.n_tokens() / n_steps / kRowsPerTeam), 1, per_direction);
  // An odd number of threads can't be halved, so each takes two tasks if there are rows enough.
  const bool takes_two =
      n_threads % 2 == 1 && batch.n_tokens() / n_steps >= kRowsPerTeam * n_threads;
  const int team_size = takes_two ? 1 : std::min(per_direction / n_wide, shape.n_cell_blocks());
  const int n_groups =
      takes_two ? n_threads : std::min(per_direction / team_size, batch.n_sentences);

  const std::size_t table_rows =
      std::max(kTableBytes / (4 * sizeof(float) * cell_dim() * n_groups), kWideStep);
  std::vector<Task> tasks;
  for (int group = 0; group < n_groups; ++group) {
    std::vector<int> sentences;
    for (int i = group; i < batch.n_sentences; i += n_groups) sentences.push_back(order[i]);
    for (int direction = 0; direction < 2; ++direction) {
      Schedule schedule(sentences, batch.offsets, direction == 1,
                        first.n_rows == 1 ? batch.token_ids[direction] : nullptr);
      TeamScratch scratch(shape, schedule.n_rows(),
                          int(std::min(table_rows, schedule.positions.size())));
      tasks.push_back({direction, std::move(schedule), std::move(scratch)});
    }
  }

  const Buffer<float> scratch(results.sums ? 2 * batch.n_tokens() * dim() : 0);
  const auto outputs = [&](int direction) {
    return find_outputs(results, batch.n_tokens(), scratch.data(), direction);
  };
  // For a narrow batch, filling the cache would mean reading the input weights once more.
  Arrays arrays{batch,
                first,
                last,
                {},
                {outputs(0), outputs(1)},
                results.sums,
                cache_.find({&stacks_[0][0]->input, &stacks_[1][0]->input}, batch.token_vectors,
                            is_narrow ? std::vector<int>{} : repeated_words(batch), resources)};
  for (int word = 0; word < batch.token_vectors.n_rows; ++word)
    arrays.token_vectors.push_back(batch.token_vectors.row(word));

  const int n_teams = in_turn || takes_two ? n_groups : int(tasks.size());
  std::atomic<std::int64_t> done{0};
  run_teams(n_teams, team_size, work, resources, [&](int team, const Worker& worker) {
    for (std::size_t task = team; task < tasks.size(); task += n_teams)
      done += std::int64_t(run_stack(tasks[task], arrays, worker));
  });
  return arrays.cached.work + done;
}

}  // namespace polyseme
