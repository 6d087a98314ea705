// Python objects to tensors, dtypes and shapes, and back.
#include "bindings/bindings.h"
#include "core/ops/indexing.h"
#include "core/ops/ops.h"

namespace tapegrad {
namespace {

bool is_list(py::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }

// Gives up at a depth that no array can have, and so on a list that contains itself.
bool holds_tensor(py::handle object, size_t depth = 0) {
  if (!is_list(object)) return as_tensor(object) || as_variable(object);
  if (depth == kMaxRank) fail(Fault::value, "a tensor has at most ", kMaxRank, " axes");
  for (py::handle item : object) {
    if (holds_tensor(item, depth + 1)) return true;
  }
  return false;
}

std::optional<DType> dtype_of_format(std::string_view format, Py_ssize_t item) {
  if (format.starts_with('=') || format.starts_with('@')) format.remove_prefix(1);
  if (format == "?") return DType::boolean;
  if (format == "f") return DType::float32;
  if (format == "d") return DType::float64;
  if (format == "Zf") return DType::complex64;
  if (format == "Zd") return DType::complex128;
  if (format == "i" || format == "l" || format == "q") return item == 4 ? DType::int32 : DType::int64;
  return {};
}

// Null for a dtype that tapegrad cannot read as it is.
Tensor copy_buffer(py::handle array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return {};
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> held(&view, PyBuffer_Release);
  const std::optional<DType> dtype = dtype_of_format(view.format, view.itemsize);
  if (!dtype) return {};
  const Spec spec{*dtype, {Dims(view.shape, view.shape + view.ndim)}};
  check_limits(spec.shape);
  return Tensor::borrow(spec, view.buf, Dims(view.strides, view.strides + view.ndim), {}).copy();
}

Tensor integer_literal(py::handle integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
  if (overflow) fail(Fault::overflow, "a Python int does not fit int64; write it as a float");
  return Tensor::literal(value, DType::int64);
}

}  // namespace

py::object numpy(const char* name) {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::module_> module;
  return module.call_once_and_store_result([] { return py::module_::import("numpy"); }).get_stored().attr(name);
}

const char* type_of(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

Tensor copy_array(py::handle object, py::handle dtype) {
  if (holds_tensor(object)) {
    const Tensor tensor = to_tensor(object);
    // Even to the same dtype, so that the result has its own memory and identity, and is not weak.
    return op<"cast">({tensor}, {{"dtype", dtype.is_none() ? tensor.dtype() : to_dtype(dtype)}});
  }
  if (object.is_none()) fail(Fault::type, "None is not a tensor");
  const py::object array = call_python(numpy("asarray"), object, dtype.is_none() ? py::none() : wrap(to_dtype(dtype)));
  if (!array.is(object) && py::isinstance(object, numpy("ndarray")) && py::hasattr(object, "filled")) {
    fail(Fault::type, "a tensor would lose the mask of a masked array; call .filled() first");
  }
  if (Tensor tensor = copy_buffer(array)) return tensor;
  if (array.attr("dtype").attr("hasobject").cast<bool>()) {
    fail(Fault::type, "cannot make a tensor from this ", type_of(object),
         ": it is not an array of numbers, or holds an int beyond int64");
  }
  // SciPy learns what a linear operator gives by calling it with zeros of this dtype.
  if (py::str(array.attr("dtype")).equal(py::str("int8")))
    return copy_buffer(call_python(array.attr("astype"), py::str("int32")));
  // Either the dtype is not supported, which this reports, or only the byte order was foreign.
  return copy_buffer(call_python(array.attr("astype"), wrap(to_dtype(array.attr("dtype")))));
}

Tensor to_tensor(py::handle object) {
  if (const Tensor* tensor = as_tensor(object)) return *tensor;
  // Exact types only: numpy.float64 is a float too, and keeps its dtype.
  if (PyFloat_CheckExact(object.ptr()))
    return stamped_literal(Tensor::literal(PyFloat_AS_DOUBLE(object.ptr()), DType::float64), object);
  if (PyLong_CheckExact(object.ptr())) return integer_literal(object);
  if (PyBool_Check(object.ptr())) return Tensor::literal(object.ptr() == Py_True, DType::boolean);
  if (PyComplex_CheckExact(object.ptr()))
    return stamped_literal(Tensor::literal(object.cast<std::complex<double>>(), DType::complex128), object);
  if (Variable* variable = as_variable(object)) return variable->read();
  if (!holds_tensor(object)) return copy_array(object, py::none());
  // NumPy would read the values and lose their gradients.
  if (Py_EnterRecursiveCall(" while making a tensor")) throw py::error_already_set();
  const std::unique_ptr<void, void (*)(void*)> entered(object.ptr(), [](void*) { Py_LeaveRecursiveCall(); });
  return stack(to_tensors(object));
}

Tensors to_tensors(py::handle objects) {
  Tensors tensors;
  for (py::handle object : to_tuple(objects)) tensors.push_back(to_tensor(object));
  return tensors;
}

Tensors to_optional_tensors(py::handle objects) {
  Tensors tensors;
  for (py::handle object : objects) tensors.push_back(object.is_none() ? Tensor() : to_tensor(object));
  return tensors;
}

py::list wrap_all(TensorSpan tensors) {
  py::list list(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) PyList_SET_ITEM(list.ptr(), i, wrap(tensors[i]).release().ptr());
  return list;
}

bool is_operand(py::handle object) {
  return as_tensor(object) || PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr()) || is_list(object) ||
         PyComplex_Check(object.ptr()) || py::hasattr(object, "__array__");
}

DType to_dtype(py::handle object) {
  if (object.is_none()) fail(Fault::type, "None is not a dtype");
  const py::object given = numpy("dtype")(object);
  for (DType dtype : kDTypes) {
    if (given.is(wrap(dtype))) return dtype;
  }
  const auto name = given.attr("name").cast<std::string>();
  for (DType dtype : kDTypes) {
    if (name == dtype_name(dtype)) return dtype;
  }
  fail(Fault::type, "dtype ", name, " is not supported; convert to one of ", join(kDTypes));
}

py::object wrap(DType dtype) {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::list> dtypes;
  const auto load = [] {
    py::list all;
    for (DType each : kDTypes) all.append(numpy("dtype")(dtype_name(each)));
    return all;
  };
  return dtypes.call_once_and_store_result(load).get_stored()[static_cast<size_t>(dtype)];
}

py::object wrap(const Shape& shape) {
  if (!shape.ranked) return py::none();
  py::tuple dims(shape.rank());
  for (size_t i = 0; i < shape.rank(); ++i) {
    dims[i] = shape[i] == kUnknown ? py::none() : py::object(py::int_(shape[i]));
  }
  return dims;
}

Spec to_spec(py::handle shape, py::handle dtype) {
  Spec spec{to_dtype(dtype), {}};
  if (shape.is_none()) return {spec.dtype, Shape::unranked()};
  if (!PySequence_Check(shape.ptr())) fail(Fault::type, "a shape must be a sequence or None, not ", type_of(shape));
  for (py::handle dim : to_tuple(shape)) {
    spec.shape.dims.push_back(dim.is_none() ? kUnknown : std::get<int64_t>(to_attr(dim, AttrType::integer)));
    if (!dim.is_none() && spec.shape.dims.back() < 0) {
      fail(Fault::value, "a dimension cannot be ", spec.shape.dims.back(), "; None stands for an unknown one");
    }
  }
  check_limits(spec.shape);
  return spec;
}

py::tuple wrap(const Spec& spec) { return py::make_tuple(wrap(spec.shape), wrap(spec.dtype)); }

}  // namespace tapegrad
