#include "bilstm.h"

#include <numeric>

namespace polyseme {
namespace {

// Sentences are dealt out to more teams only while each team's steps keep this many rows.
constexpr std::size_t kRowsPerTeam = 48;
// With more rows than this, a small model's activations would leave the second-level cache.
constexpr std::size_t kCachedRows = 128;
// One direction's tables of input products. At the paper's size, this is 384 inputs.
constexpr std::size_t kTableBytes = 24 << 20;
// Multiply-adds that could be done in the time that one weight takes to arrive from memory.
constexpr double kCostOfReading = 8;
// Two layers whose steps read more than this would push each other out of the last-level cache.
constexpr std::size_t kLargeStepBytes = 8 << 20;

// A task is one direction of one group of sentences, and a team of threads takes it whole.
struct Division {
  int n_groups, n_teams, team_size;
};

// `width` is the mean number of rows in a step. A wide batch is divided by sentences, which needs
// no barrier, and a narrow one by direction and by cells.
Division divide(const LstmLayer& shape, int n_sentences, std::size_t width, int n_threads) {
  const bool is_large = shape.step_bytes() > kLargeStepBytes;
  // Each thread takes two tasks or more, so an odd number of them needn't be halved. A large
  // model's steps are otherwise left wide, because each reads its weights from memory.
  if (width >= kRowsPerTeam * n_threads && (!is_large || n_threads % 2 == 1)) {
    const int n_groups = is_large ? 1 : int(ceil_div(width, kCachedRows));
    return {round_up(n_groups, n_threads), n_threads, 1};
  }
  // A narrow batch of a large model is bound by memory, so the directions take turns, and each has
  // the cache to itself.
  if (n_threads == 1 || (width < kWideStep && is_large && shape.n_cell_blocks() % n_threads == 0))
    return {1, 1, n_threads};
  const int per_direction = n_threads / 2;
  const int n_wide = std::clamp(int(width / kRowsPerTeam), 1, per_direction);
  const int team_size = std::min(per_direction / n_wide, shape.n_cell_blocks());
  const int n_groups = std::min(per_direction / team_size, n_sentences);
  return {n_groups, 2 * n_groups, team_size};
}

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
        kernels_.accumulate(token_vectors[ids[position]], dim(), sums_of(0)[sentence]);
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
  const std::size_t width = batch.n_tokens() / n_steps;
  const Division division = divide(shape, batch.n_sentences, width, n_threads);
  const int n_groups = division.n_groups, n_teams = division.n_teams;

  const std::size_t table_rows =
      std::max(kTableBytes / (4 * sizeof(float) * cell_dim() * n_groups), kWideStep);
  std::vector<Task> tasks;
  for (int direction = 0; direction < 2; ++direction) {
    for (int group = 0; group < n_groups; ++group) {
      std::vector<int> sentences;
      for (int i = group; i < batch.n_sentences; i += n_groups) sentences.push_back(order[i]);
      Schedule schedule(std::move(sentences), batch.offsets, direction == 1,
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
  Arrays arrays{
      batch,
      first,
      last,
      {},
      {outputs(0), outputs(1)},
      results.sums,
      cache_.find({&stacks_[0][0]->input, &stacks_[1][0]->input}, batch.token_vectors,
                  width < kWideStep ? std::vector<int>{} : repeated_words(batch), resources)};
  for (int word = 0; word < batch.token_vectors.n_rows; ++word)
    arrays.token_vectors.push_back(batch.token_vectors.row(word));

  // Lone threads take tasks as they come, so that a slower core takes fewer.
  std::atomic<int> next{n_teams};
  std::atomic<std::int64_t> done{0};
  const bool is_lone = division.team_size == 1;
  run_teams(n_teams, division.team_size, work, resources, [&](int team, const Worker& worker) {
    for (int task = team; task < 2 * n_groups; task = is_lone ? next++ : task + n_teams)
      done += std::int64_t(run_stack(tasks[task], arrays, worker));
  });
  return arrays.cached.work + done;
}

}  // namespace polyseme
