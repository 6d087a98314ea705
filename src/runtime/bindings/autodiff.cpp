// Tapes, and gradient rules written in Python.
#include "bindings/bindings.h"
#include "core/custom_gradient.h"
#include "core/ops/ops.h"
#include "core/parallel/sharding.h"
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

py::list attach_rule(py::handle arguments, py::handle results, py::object function, const std::string& name,
                     const Reads* reads, uint64_t stamp) {
  const auto rule = [function = share(function)](TensorSpan cotangents) {
    const HoldGil gil;
    return to_optional_tensors(call_python(function.get(), wrap_all(cotangents)));
  };
  return wrap_all(
      with_custom_gradient(to_tensors(arguments), to_tensors(results), rule, name, reads ? *reads : Reads(), stamp));
}

py::tuple call_custom(const py::function& function, py::handle arguments, const std::string& name,
                      py::handle before_reading) {
  Tensors own;
  for (const Tensor& argument : to_tensors(arguments)) {
    own.push_back(fresh_argument(argument.sharding().kind == Sharding::partial ? gathered(argument) : argument));
  }
  ReadScope scope;
  if (!before_reading.is_none()) {
    scope.before_reading = [before_reading] {
      const HoldGil gil;
      call_python(before_reading);
    };
  }
  const uint64_t before = Context::current().reshardings;
  const py::object result = call_python(function, wrap_all(own));
  if (Context::current().reshardings != before) {
    fail(Fault::value, "custom_gradient '", name,
         "': its rule will run on each device alone, but the function combines their parts of a split tensor; do that "
         "outside it");
  }
  return py::make_tuple(result, wrap_all(own), std::move(scope.reads));
}

void watch(Tape& tape, py::handle object) {
  Variable* variable = as_variable(object);
  variable ? tape.watch(variable->shared_from_this()) : tape.watch(to_tensor(object));
}

py::list gradient(Tape& tape, py::handle targets, py::handle cotangents, py::handle objects) {
  std::vector<Source> sources;
  for (py::handle object : objects) sources.push_back({to_tensor(object), as_variable(object)});
  return wrap_all(tape.gradient(to_tensors(targets), to_optional_tensors(cotangents), sources));
}

}  // namespace

void bind_autodiff(py::module_& module) {
  py::class_<Tape, std::shared_ptr<Tape>>(module, "Tape", py::module_local())
      .def(py::init(
          [](bool lasts) { return std::make_shared<Tape>(lasts ? Tape::Kind::persistent : Tape::Kind::single); }))
      .def("start", &Tape::start)
      .def("stop", &Tape::stop)
      .def("watch", watch)
      .def("gradient", gradient);
  py::class_<Reads>(module, "Reads", py::module_local())
      .def_readonly("since", &Reads::since)
      .def("pass_on", [](const Reads& reads) { pass_on(reads, place_in_python); });
  module.def("first_open_read", Tape::first_open_read);
  module.def("read_clock", [] { return read_clock.load(); });
  module.def("tick", [] { ++read_clock; });
  module.def("stamp_of", [](py::handle holder) {
    Variable* variable = as_variable(holder);
    const Tensor tensor = variable ? variable->stored().first : to_tensor(holder);
    return latest_stamp({&tensor, 1});
  });
  module.def("register_gradient", register_python_gradient);
  module.def("fresh", [](py::handle argument) { return fresh_argument(to_tensor(argument)); });
  module.def("call_custom", call_custom, py::arg(), py::arg(), py::arg(), py::arg("before_reading") = py::none());
  module.def("with_custom_gradient", attach_rule, py::arg(), py::arg(), py::arg(), py::arg(),
             py::arg("reads") = py::none(), py::arg("stamp") = 0);
}

}  // namespace tapegrad
