#include "parallel.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "thread_pool.h"

namespace polyseme {
namespace {

// In multiply-adds: about 50 microseconds of one core, and about 100 milliseconds.
constexpr double kWorkPerThread = 2e6;
constexpr double kUninterruptedWork = 4e9;

constexpr auto kPollInterval = std::chrono::milliseconds(50);
constexpr int kSpinsBeforeYield = 2000;

struct Stopped {};

template <class Function>
Function* find_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// Calls run(0), run(1)... on the threads of the OpenMP runtime that is already in the process.
// Does nothing, and returns false, if there is none or it won't give that many.
bool run_on_openmp(int n_threads, const std::function<void(int)>& run) {
  using Parallel = void(void (*body)(void*), void* data, unsigned n_threads, unsigned flags);
  static const auto parallel = find_function<Parallel>("GOMP_parallel");
  static const auto thread_number = find_function<int()>("omp_get_thread_num");
  static const auto thread_count = find_function<int()>("omp_get_num_threads");
  if (!parallel || !thread_number || !thread_count) return false;
  std::atomic<bool> has_run{false};
  std::function<void()> body = [&] {
    if (thread_count() != n_threads) return;
    has_run = true;
    run(thread_number());
  };
  parallel([](void* data) { (*static_cast<decltype(body)*>(data))(); }, &body, n_threads, 0);
  return has_run;
}

}  // namespace

void Worker::check() const {
  if (stop_.load(std::memory_order_relaxed)) throw Stopped{};
}

void Worker::sync() const {
  check();
  if (team_size_ == 1) return;
  const unsigned generation = barrier_.generation.load(std::memory_order_relaxed);
  if (barrier_.n_waiting.fetch_add(1, std::memory_order_acq_rel) + 1 == team_size_) {
    barrier_.n_waiting.store(0, std::memory_order_relaxed);
    barrier_.generation.store(generation + 1, std::memory_order_release);
    return;
  }
  for (long spins = 0; barrier_.generation.load(std::memory_order_acquire) == generation; ++spins) {
    check();
    if (spins >= kSpinsBeforeYield) std::this_thread::yield();
  }
}

int useful_threads(const Resources& resources, double work) {
  return int(std::clamp(work / kWorkPerThread, 1.0, double(resources.n_threads)));
}

void run_teams(int n_teams, int team_size, double work, const Resources& resources,
               const std::function<void(int, const Worker&)>& task) {
  const int n_workers = n_teams * team_size;
  std::vector<Worker::Barrier> barriers(n_teams);
  std::atomic<bool> stop{false};
  std::mutex mutex;
  std::condition_variable finished;
  int n_running = 0;
  std::exception_ptr failure;

  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Stopped&) {
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
      stop = true;
    }
  };
  const auto run_worker = [&](int index) {
    const int team = index / team_size;
    attempt([&] { task(team, Worker(index % team_size, team_size, barriers[team], stop)); });
  };
  const auto start_worker = [&](int index) {
    const std::lock_guard lock(mutex);
    run_in_background([&, index] {
      run_worker(index);
      const std::lock_guard lock(mutex);
      if (--n_running == 0) finished.notify_one();
    });
    ++n_running;
  };
  const auto has_finished = [&] { return n_running == 0; };

  // The caller joins in a short job. In a long one it only polls, because a poll may have to wait
  // for Python's lock, and the work should not wait with it.
  const bool caller_works = work < kUninterruptedWork;
  attempt([&] {
    if (resources.borrows_threads && n_workers > 1 && run_on_openmp(n_workers, run_worker)) return;
    for (int index = caller_works; index < n_workers; ++index) start_worker(index);
    if (caller_works) return run_worker(0);
    std::unique_lock lock(mutex);
    while (!finished.wait_for(lock, kPollInterval, has_finished)) {
      lock.unlock();
      resources.poll();
      lock.lock();
    }
  });
  std::unique_lock lock(mutex);
  finished.wait(lock, has_finished);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace polyseme
