// What the binding files share: conversions between Python objects and the core's types.
#pragma once

#include <pybind11/complex.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/interpreter.h"
#include "core/reads.h"
#include "core/variable.h"

namespace tapegrad {

// Null unless the object is a Tensor.
const Tensor* as_tensor(py::handle object);
// Null unless the object is a Variable.
Variable* as_variable(py::handle object);
// None for a null tensor.
py::object wrap(Tensor tensor);
py::list wrap_all(TensorSpan tensors);

// Shares a Tensor, reads a Variable, makes a Python scalar weak, and copies anything else through NumPy.
Tensor to_tensor(py::handle object);
Tensors to_tensors(py::handle objects);
// None becomes a null tensor.
Tensors to_optional_tensors(py::handle objects);
// Whether an operator should take the object on, or leave it to the object's own type.
bool is_operand(py::handle object);
Tensor copy_array(py::handle object, py::handle dtype);

DType to_dtype(py::handle object);
py::object wrap(DType dtype);
py::object wrap(const Shape& shape);
Spec to_spec(py::handle shape, py::handle dtype);
inline Spec to_spec(py::handle spec) { return to_spec(spec.attr("shape"), spec.attr("dtype")); }
// As the pair (shape, dtype).
py::tuple wrap(const Spec& spec);
// As the pair (kind, axis).
py::tuple wrap(Sharding sharding);
Sharding to_sharding(py::handle pair);

Attr to_attr(py::handle object, AttrType type);
Attrs to_attrs(const Op& op, py::handle values);
py::object wrap_attr(const Attr& attr);
py::dict wrap_attrs(const Op& op, const Attrs& attrs);

py::list wrap_values(std::span<const int> values);
py::dict describe_node(const Graph& graph, const Node& node);

Tensor subscript(const Tensor& tensor, py::handle key);
// Unlike iterating, this fails at once on a range that no memory could hold.
inline py::tuple to_tuple(py::handle items) { return py::reinterpret_borrow<py::object>(items); }
py::object numpy(const char* name);
const char* type_of(py::handle object);

// Sets the Python error for the exception that is being handled.
void raise_current_exception();

// The file and line of the user's code that is running.
std::string place_in_python();
// As `note_read`, with the place in the user's Python.
void note_python_read(const Tensor& tensor, Intent intent = Intent::deliberate);
// A weak scalar from this float or complex number, which may have been computed from what was read.
Tensor stamped_literal(Tensor literal, py::handle number);

int get_buffer(const Tensor& tensor, PyObject* owner, Py_buffer* view, int flags);
void release_buffer(PyObject* owner, Py_buffer* view);

py::object bind_tensor(py::module_& module);
void bind_interchange(py::module_& module, py::handle tensor_type);
void bind_ops(py::module_& module);
void bind_autodiff(py::module_& module);
void bind_tracing(py::module_& module);
void bind_passes(py::module_& module);
void bind_state(py::module_& module);
void bind_monitoring(py::module_& module);

template <class F, class... Extra>
void add_method(py::handle type, const char* name, F&& function, const Extra&... extra) {
  type.attr(name) = py::cpp_function(std::forward<F>(function), py::name(name), py::is_method(type), extra...);
}

}  // namespace tapegrad

template <>
struct pybind11::detail::type_caster<tapegrad::Tensor> {
  PYBIND11_TYPE_CASTER(tapegrad::Tensor, const_name("Tensor"));

  bool load(handle object, bool) {
    const tapegrad::Tensor* tensor = tapegrad::as_tensor(object);
    if (tensor) value = *tensor;
    return tensor;
  }
  static handle cast(tapegrad::Tensor tensor, return_value_policy, handle) {
    return tapegrad::wrap(std::move(tensor)).release();
  }
};
