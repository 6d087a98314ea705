// Variables and devices.
#include "bindings/bindings.h"
#include "core/parallel/parallel.h"
#include "core/variable.h"

namespace tapegrad {
namespace {

constinit PyTypeObject* handle_class = nullptr;

}  // namespace

Variable* as_variable(py::handle object) {
  if (!PyObject_TypeCheck(object.ptr(), handle_class)) return nullptr;
  return object.attr("_variable").cast<Variable*>();
}

void bind_state(py::module_& module) {
  // The public class derives from this, and holds the core's variable as `_variable`.
  const py::handle make_class(reinterpret_cast<PyObject*>(&PyType_Type));
  const py::object type = make_class(
      "VariableHandle", py::tuple(),
      py::dict(py::arg("__slots__") = py::make_tuple("_variable"), py::arg("__module__") = "tapegrad._core"));
  module.attr("VariableHandle") = type;
  handle_class = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  py::class_<Variable, std::shared_ptr<Variable>>(module, "Variable", py::module_local())
      .def(py::init<const Tensor&, std::string>())
      .def("name", &Variable::name)
      .def("spec", [](const Variable& variable) { return wrap(variable.spec()); })
      .def("read", &Variable::read)
      .def("assign", &Variable::assign)
      .def("store", &Variable::store)
      .def("combine",
           [](Variable& variable, const std::string& op, const Tensor& x) { variable.combine(find_op(op), x); });
  module.def("overwrite", overwrite);

  module.attr("most_devices") = kMostDevices;
  module.def("devices_of", [](const Tensor& tensor) { return tensor.devices(); });
  module.def("pack", [](py::handle components) { return pack(to_tensors(components)); });
  module.def("unpack",
             [](py::handle x, int devices, bool equal) { return wrap_all(unpack(to_tensor(x), devices, equal)); });
  module.def("sum_across", [](py::handle x, int devices) { return sum_across(to_tensor(x), devices); });
}

}  // namespace tapegrad
