#include "bindings/interpreter.h"

#include <chrono>
#include <thread>

namespace tapegrad {
namespace {

[[noreturn]] void park() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

// `enter` calls Python's C API and nothing else, so only the end of the thread can unwind it.
auto or_park(auto&& enter) {
  try {
    return enter();
  } catch (...) {
    park();
  }
}

}  // namespace

bool interpreter_is_alive() {
#if PY_VERSION_HEX >= 0x030D0000
  return Py_IsInitialized() && !Py_IsFinalizing();
#else
  return Py_IsInitialized() && !_Py_IsFinalizing();
#endif
}

void park_if_thread_is_ending() {
  if (!std::current_exception()) park();
}

// Work that has let go of the GIL may contain more long work, or call back into Python and meet more there.
void* release_gil() {
  return py::detail::get_thread_state_unchecked() && PyGILState_Check() ? PyEval_SaveThread() : nullptr;
}

void reacquire_gil(void* state) {
  or_park([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); });
}

HoldGil::HoldGil() : state_(or_park(PyGILState_Ensure)) {}

void check_signals() {
  const HoldGil gil;
  if (or_park(PyErr_CheckSignals) != 0) throw py::error_already_set();
}

py::object call_with_tuple(py::handle function, const py::tuple& arguments) {
  PyObject* result = or_park([&] { return PyObject_Call(function.ptr(), arguments.ptr(), nullptr); });
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

std::shared_ptr<PyObject> share(py::object object) {
  return {object.release().ptr(), [](PyObject* last) {
            if (!interpreter_is_alive()) return;
            const HoldGil gil;
            or_park([&] { Py_DECREF(last); });
          }};
}

}  // namespace tapegrad
