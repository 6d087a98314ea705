#include "bindings/bindings.h"
#include "capi/plugin.h"
#include "core/eigen/build_info.h"
#include "core/host.h"

namespace tapegrad {
namespace {

PyObject* exception_for(Fault fault) {
  switch (fault) {
    case Fault::value:
      return PyExc_ValueError;
    case Fault::type:
      return PyExc_TypeError;
    case Fault::index:
      return PyExc_IndexError;
    case Fault::overflow:
      return PyExc_OverflowError;
    case Fault::numerics:
      return PyExc_FloatingPointError;
    case Fault::lookup:
      return PyExc_LookupError;
    case Fault::memory:
      return PyExc_MemoryError;
    case Fault::buffer:
      return PyExc_BufferError;
    case Fault::state:
      break;
  }
  return PyExc_RuntimeError;
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A plugin's message, or a path, may not be UTF-8.
    const auto message =
        py::reinterpret_steal<py::object>(PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "replace"));
    if (message) PyErr_SetObject(exception_for(error.fault()), message.ptr());
  }
}

py::dict build_info() {
  const BuildInfo& info = kBuildInfo;
  py::list features;
  for (const char* const* feature = info.cpu_features; *feature; ++feature) features.append(*feature);
  using namespace py::literals;
  return py::dict("compiler"_a = info.compiler, "architecture"_a = info.architecture,
                  "instruction_set"_a = info.instruction_set, "cpu_features"_a = py::tuple(features),
                  "vector_bits"_a = info.vector_bits, "fast_math"_a = info.fast_math,
                  "eigen"_a = text(info.eigen_version[0], ".", info.eigen_version[1], ".", info.eigen_version[2]));
}

}  // namespace

void raise_current_exception() {
  park_if_thread_is_ending();
  py::detail::try_translate_exceptions();
}

}  // namespace tapegrad

// entry.cpp calls this once it has checked the CPU. Importing NumPy or the package is left to first use.
PYBIND11_MODULE(checked_core, module, pybind11::mod_gil_not_used()) {
  using namespace tapegrad;
  host_lock = {release_gil, reacquire_gil, check_signals};
  py::register_local_exception_translator(translate);
  bind_interchange(module, bind_tensor(module));
  bind_ops(module);
  bind_autodiff(module);
  bind_state(module);
  bind_tracing(module);
  bind_passes(module);
  bind_monitoring(module);
  module.def("load_plugin", load_plugin);
  module.def("build_info", build_info,
             "The compiler and the instruction set that this copy of tapegrad was really built with.");
  module.attr("version") = TAPEGRAD_VERSION;
}
