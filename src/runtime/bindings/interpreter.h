// Entering and leaving the interpreter from any thread, even while it exits.
//
// Before Python 3.14, an exiting interpreter ends a daemon thread that asks for the GIL by unwinding its stack. The
// destructors on that stack would touch Python objects without the GIL, so everything here parks the thread instead,
// as later versions do.
#pragma once

#include <pybind11/pybind11.h>

namespace tapegrad {

namespace py = pybind11;

// Whether this thread may still take the GIL.
bool interpreter_is_alive();
// For a `catch (...)`: never returns if what it caught is the end of the thread.
void park_if_thread_is_ending();

// The parts of `HostLock`.
void* release_gil();
void reacquire_gil(void* state);

// Runs Python's signal handlers, and throws what they raise.
void check_signals();

class HoldGil {
 public:
  HoldGil();
  HoldGil(const HoldGil&) = delete;
  ~HoldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// For a function that may let go of the GIL, as any that is written in Python may.
py::object call_with_tuple(py::handle function, const py::tuple& arguments);
template <class... Arguments>
py::object call_python(py::handle function, Arguments&&... arguments) {
  return call_with_tuple(function, py::make_tuple(std::forward<Arguments>(arguments)...));
}

// A reference that any thread may drop, with or without the GIL.
std::shared_ptr<PyObject> share(py::object object);

}  // namespace tapegrad
