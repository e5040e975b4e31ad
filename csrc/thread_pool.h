// Threads that outlive a call, so that the next one needn't start its own.
#pragma once

#include <functional>

namespace polyseme {

// Starts `job` at once, on an idle thread or else a new one. Jobs never wait in line, so they may
// wait for each other. `job` must not throw.
void run_in_background(std::function<void()> job);

}  // namespace polyseme
