// Tapes, and gradient rules written in Python.
#include "bindings/bindings.h"
#include "core/custom_gradient.h"
#include "core/ops/ops.h"
#include "core/tape.h"

namespace tapegrad {
namespace {

void register_python_gradient(const std::string& name, py::object function) {
  const Op& target = find_op(name);
  register_gradient(target, [&target, rule = share(function)](const Backward& b) {
    const HoldGil gil;
    const py::object given = call_python(rule.get(), wrap_all(cotangents_or_zeros(b)), wrap_all(b.outputs),
                                         wrap_all(b.inputs), wrap_attrs(target, b.attrs));
    return checked_gradients(to_optional_tensors(given), b.inputs, b.needs);
  });
}

py::list attach_rule(py::handle arguments, py::handle results, py::object function, const std::string& name) {
  const auto rule = [function = share(function)](TensorSpan cotangents) {
    const HoldGil gil;
    return to_optional_tensors(call_python(function.get(), wrap_all(cotangents)));
  };
  return wrap_all(with_custom_gradient(to_tensors(arguments), to_tensors(results), rule, name));
}

}  // namespace

void bind_autodiff(py::module_& module) {
  py::class_<Tape, std::shared_ptr<Tape>>(module, "Tape", py::module_local())
      .def(py::init<bool>())
      .def("start", &Tape::start)
      .def("stop", &Tape::stop)
      .def("watch", &Tape::watch)
      .def("gradient", [](Tape& tape, py::handle targets, py::handle cotangents, py::handle sources) {
        return wrap_all(tape.gradient(to_tensors(targets), to_optional_tensors(cotangents), to_tensors(sources)));
      });
  module.def("register_gradient", register_python_gradient);
  module.def("fresh", [](py::handle argument) { return fresh_argument(to_tensor(argument)); });
  module.def("with_custom_gradient", attach_rule);
}

}  // namespace tapegrad
