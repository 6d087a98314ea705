// Variables and devices.
#include "bindings/bindings.h"
#include "core/parallel/parallel.h"
#include "core/parallel/sharding.h"
#include "core/variable.h"

namespace tapegrad {
namespace {

constinit PyTypeObject* handle_class = nullptr;

}  // namespace

Variable* as_variable(py::handle object) {
  if (!PyObject_TypeCheck(object.ptr(), handle_class)) return nullptr;
  return object.attr("_variable").cast<Variable*>();
}

py::tuple wrap(Sharding sharding) { return py::make_tuple(static_cast<int>(sharding.kind), sharding.axis); }

Sharding to_sharding(py::handle pair) {
  const Dims numbers = std::get<Dims>(to_attr(pair, AttrType::integers));
  const auto is_below = [&](size_t i, int64_t end) { return 0 <= numbers[i] && numbers[i] < end; };
  if (numbers.size() != 2 || !is_below(0, Sharding::dubious + 1) || !is_below(1, kMaxRank)) {
    fail(Fault::value, "there is no sharding ", format_attr(numbers));
  }
  return {static_cast<Sharding::Kind>(numbers[0]), static_cast<uint8_t>(numbers[1])};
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
  module.def("sharding_of", [](const Tensor& tensor) { return wrap(tensor.sharding()); });
  module.def("with_sharding", [](const Tensor& x, py::handle pair) { return with_sharding(x, to_sharding(pair)); });
  module.def("sharded_like", sharded_like);
  module.def("gathered", gathered);
  module.def("pack", [](py::handle components) { return pack(to_tensors(components)); });
  module.def("unpack",
             [](py::handle x, int devices, bool equal) { return wrap_all(unpack(to_tensor(x), devices, equal)); });
  module.def("sum_across", [](py::handle x, int devices) { return sum_across(to_tensor(x), devices); });
}

}  // namespace tapegrad
