#include "thread_pool.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace polyseme {
namespace {

// An idle thread sleeps, and ends after this long.
constexpr auto kLongestIdle = std::chrono::milliseconds(250);

struct Pool {
  std::mutex mutex;
  std::condition_variable has_jobs;
  std::vector<std::function<void()>> jobs;  // never more than there are idle threads
  std::size_t n_idle = 0;
};

// Never destroyed, as threads may be waiting on it at exit. A forked child has none of those
// threads, and gets a new one.
Pool* current_pool = [] {
  pthread_atfork(nullptr, nullptr, [] { current_pool = new Pool; });
  return new Pool;
}();

void serve(Pool* pool, std::function<void()> job) {
  for (;;) {
    job();
    std::unique_lock lock(pool->mutex);
    ++pool->n_idle;
    pool->has_jobs.wait_for(lock, kLongestIdle, [&] { return !pool->jobs.empty(); });
    --pool->n_idle;
    if (pool->jobs.empty()) return;
    job = std::move(pool->jobs.back());
    pool->jobs.pop_back();
  }
}

}  // namespace

void run_in_background(std::function<void()> job) {
  Pool* const pool = current_pool;
  std::unique_lock lock(pool->mutex);
  const bool has_idle_thread = pool->n_idle > pool->jobs.size();
  if (has_idle_thread) pool->jobs.push_back(std::move(job));
  lock.unlock();
  if (has_idle_thread) {
    pool->has_jobs.notify_one();
  } else {
    std::thread(serve, pool, std::move(job)).detach();
  }
}

}  // namespace polyseme
