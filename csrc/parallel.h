// How the threads of one call work together.
#pragma once

#include <atomic>
#include <functional>

namespace polyseme {

struct Resources {
  int n_threads;
  // Called now and then on the caller's thread. Throwing from it stops the work.
  std::function<void()> poll;
  // Between PyTorch's operations its OpenMP threads spin, and new threads would have to fight them
  // for the cores. So those are borrowed where they exist, and then there is no polling.
  bool borrows_threads = false;
};

struct Range {
  int begin;
  int end;

  int size() const { return end - begin; }
};

// One thread of a team. A team shares a task, and different teams never meet.
class Worker {
 public:
  struct Barrier {
    alignas(64) std::atomic<int> n_waiting{0};
    alignas(64) std::atomic<unsigned> generation{0};
  };

  Worker(int rank, int team_size, Barrier& barrier, const std::atomic<bool>& stop)
      : rank_(rank), team_size_(team_size), barrier_(barrier), stop_(stop) {}

  // This thread's part of `count` things.
  Range share(int count) const {
    const auto start = [&](long long rank) { return int(count * rank / team_size_); };
    return {start(rank_), start(rank_ + 1)};
  }
  bool leads() const { return rank_ == 0; }
  // Unwinds the task if the call has been stopped.
  void check() const;
  // Checks, and waits for the rest of the team.
  void sync() const;

 private:
  int rank_;
  int team_size_;
  Barrier& barrier_;
  const std::atomic<bool>& stop_;
};

// As many of the caller's threads as `work` multiply-adds are worth starting.
int useful_threads(const Resources& resources, double work);

// Runs task(team, worker) on every thread of every team, and rethrows the first failure.
void run_teams(int n_teams, int team_size, double work, const Resources& resources,
               const std::function<void(int, const Worker&)>& task);

}  // namespace polyseme
