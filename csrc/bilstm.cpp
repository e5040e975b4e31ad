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

}  // namespace

// One direction of some sentences.
struct BiLstm::Task {
  int direction;
  Schedule schedule;
  TeamScratch scratch;
};

void BiLstm::run_stack(Task& task, const Batch& batch, State<const float> first, State<float> last,
                       float* out, const Worker& worker) const {
  const std::size_t n_tokens = batch.n_tokens(), dim = this->dim();
  const std::int32_t* const ids = batch.token_ids[task.direction];
  const auto layer_output = [&](int layer) {
    return Strided<float>{out + (layer * n_tokens * 2 + task.direction) * dim, 2 * dim};
  };

  const auto [begin, end] = worker.share(int(task.schedule.positions.size()));
  for (int i = begin; i < end; ++i) {
    const int position = task.schedule.positions[i];
    std::copy_n(batch.token_vectors.row(ids[position]), dim, layer_output(0)[position]);
  }

  for (int layer = 0; layer < n_layers(); ++layer) {
    const auto rows = [&]<class T>(T* values, int n_rows, std::size_t size) {
      const std::size_t index = task.direction * n_layers() + layer;
      return Strided<T>{values + index * n_rows * size, n_rows == 1 ? 0 : size};
    };
    const bool reads_tokens = layer == 0;
    const LayerArrays arrays{
        .inputs = reads_tokens ? Strided<const float>{batch.token_vectors.values, dim}
                               : Strided<const float>{layer_output(layer).values, 2 * dim},
        .n_inputs = reads_tokens ? batch.token_vectors.n_rows : int(n_tokens),
        .input_ids = reads_tokens ? ids : nullptr,
        .outputs = layer_output(layer + 1),
        .first_cells = rows(first.cells, first.n_rows, cell_dim()),
        .first_hidden = rows(first.hidden, first.n_rows, dim),
        .last_cells = rows(last.cells, last.n_rows, cell_dim()),
        .last_hidden = rows(last.hidden, last.n_rows, dim),
    };
    run_layer(kernels_, *stacks_[task.direction][layer], task.schedule, arrays, task.scratch,
              worker);
  }
}

// The directions never meet, so each gets half the threads. Within a direction, a wide batch is
// divided by sentences, which needs no barrier, and a narrow one by cells. A narrow batch of a
// large model is bound by memory, so there the directions take turns, and each has the cache to
// itself.
void BiLstm::run(const Batch& batch, State<const float> first, State<float> last, float* out,
                 const Resources& resources) const {
  if (batch.n_sentences == 0) return;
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
  const int team_size = std::min(per_direction / n_wide, shape.n_cell_blocks());
  const int n_groups = std::min(per_direction / team_size, batch.n_sentences);

  const std::size_t table_rows =
      std::max(kTableBytes / (4 * sizeof(float) * cell_dim() * n_groups), kWideStep);
  std::vector<Task> tasks;
  for (int group = 0; group < n_groups; ++group) {
    std::vector<int> sentences;
    for (int i = group; i < batch.n_sentences; i += n_groups) sentences.push_back(order[i]);
    for (int direction = 0; direction < 2; ++direction) {
      Schedule schedule(sentences, batch.offsets, direction == 1);
      TeamScratch scratch(shape, schedule.n_rows(),
                          int(std::min(table_rows, schedule.positions.size())));
      tasks.push_back({direction, std::move(schedule), std::move(scratch)});
    }
  }

  const int n_teams = in_turn ? 1 : int(tasks.size());
  run_teams(n_teams, team_size, work, resources, [&](int team, const Worker& worker) {
    for (std::size_t task = team; task < tasks.size(); task += n_teams)
      run_stack(tasks[task], batch, first, last, out, worker);
  });
}

}  // namespace polyseme
