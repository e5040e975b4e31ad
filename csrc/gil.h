// Python's global lock, for calls that outlast the interpreter.
//
// Before 3.14, a daemon thread that asks for the lock while Python is shutting down is ended by
// unwinding its stack, and unwinding through a destructor aborts the process. Here such a thread
// sleeps until the process ends, which is what 3.14 does itself.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace polyseme {

template <class Take>
auto take_lock(Take take) {
  try {
    return take();
  } catch (...) {
    for (;;) pause();
  }
}

// Other Python threads run while one of these lives.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() {
    take_lock([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_;
};

// Runs Python's signal handlers, and throws what they raise.
inline void check_signals() {
  struct Locked {
    PyGILState_STATE state = take_lock([] { return PyGILState_Ensure(); });
    ~Locked() { PyGILState_Release(state); }
  } const lock;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

}  // namespace polyseme
