// The Tensor type. It is made with the C API, because on small tensors a pybind11 class would spend longer creating
// an instance and dispatching an operator than the core spends on the op.
#include "bindings/bindings.h"
#include "core/ops/indexing.h"
#include "core/ops/ops.h"
#include "core/parallel/sharding.h"
#include "core/trace.h"

namespace tapegrad {
namespace {

struct TensorObject {
  PyObject ob_base;
  Tensor tensor;
};

constinit PyTypeObject* tensor_class = nullptr;

const Tensor& self_of(PyObject* self) { return reinterpret_cast<TensorObject*>(self)->tensor; }

template <class Result>
Result guarded(Result on_error, auto&& body) noexcept {
  try {
    return body();
  } catch (...) {
    raise_current_exception();
    return on_error;
  }
}

PyObject* guarded(auto&& body) noexcept {
  return guarded<PyObject*>(nullptr, [&] { return py::object(body()).release().ptr(); });
}

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  std::destroy_at(&reinterpret_cast<TensorObject*>(self)->tensor);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* refuse_new(PyTypeObject*, PyObject*, PyObject*) {
  return PyErr_Format(PyExc_TypeError, "make a Tensor with tapegrad.tensor()");
}

template <OpName name>
PyObject* unary(PyObject* x) {
  return guarded([&] { return wrap(apply_operator(builtin<name>(), {&self_of(x), 1})); });
}

template <OpName name>
PyObject* binary(PyObject* x, PyObject* y) {
  return guarded([&] {
    if (!is_operand(x) || !is_operand(y)) return py::reinterpret_borrow<py::object>(Py_NotImplemented);
    static const Attrs& defaults = *new Attrs(make_attrs(builtin<name>(), {}));
    const Tensor operands[] = {to_tensor(x), to_tensor(y)};
    return wrap(apply_operator(builtin<name>(), operands, defaults));
  });
}

PyObject* power(PyObject* x, PyObject* y, PyObject* modulus) {
  return modulus == Py_None ? binary<"pow">(x, y) : Py_NewRef(Py_NotImplemented);
}

PyObject* compare(PyObject* x, PyObject* y, int relation) {
  constexpr binaryfunc kByRelation[] = {binary<"less">,      binary<"less_equal">, binary<"equal">,
                                        binary<"not_equal">, binary<"greater">,    binary<"greater_equal">};
  return kByRelation[relation](x, y);
}

py::object to_numpy(const Tensor& tensor) {
  tensor.require_values("convert to NumPy");
  note_python_read(tensor);
  // Through a view, which no tape tracks, and a memoryview, since asarray would swallow an error of that protocol.
  return numpy("asarray")(py::memoryview(wrap(tensor.view(tensor.spec()))));
}

void refuse_implicit_conversion(const Tensor& tensor) {
  tensor.require_values("convert to an array or a float");
  note_python_read(tensor, Intent::implicit);
}

py::object item(const Tensor& tensor) {
  tensor.require_values("convert to a Python value");
  if (tensor.shape().size() != 1) {
    fail(Fault::value, "only a tensor of one element converts to a Python value, not ", tensor.spec());
  }
  return visit_dtype(tensor.dtype(), [dense = tensor.dense()]<class T>(T) {
    const T value = *static_cast<const T*>(dense.data());
    return std::is_same_v<T, Bool> ? py::cast(value != T{}) : py::cast(value);
  });
}

PyObject* to_index(PyObject* self) {
  return guarded([&] {
    const Tensor& tensor = self_of(self);
    if (!is_integer(tensor.dtype()) || tensor.shape() != Shape{}) {
      fail(Fault::type, "only an integer scalar is an index, not ", tensor.spec());
    }
    return item(tensor);
  });
}

int64_t length(const Tensor& tensor) {
  const Shape shape = public_shape(tensor);
  if (shape.rank() == 0 || shape[0] == kUnknown) {
    fail(Fault::type, "the tensor ", tensor.spec(), " has no known length");
  }
  return shape[0];
}

PyObject* slot_float(PyObject* self) {
  return guarded([&] {
    refuse_implicit_conversion(self_of(self));
    return py::float_(item(self_of(self)));
  });
}
PyObject* slot_int(PyObject* self) {
  return guarded([&] { return py::reinterpret_steal<py::object>(PyNumber_Long(item(self_of(self)).ptr())); });
}
int slot_bool(PyObject* self) {
  return guarded(-1, [&] { return PyObject_IsTrue(item(self_of(self)).ptr()); });
}
Py_ssize_t slot_length(PyObject* self) {
  return guarded<Py_ssize_t>(-1, [&] { return length(self_of(self)); });
}
PyObject* slot_repr(PyObject* self) {
  return guarded([&] { return py::str(repr(self_of(self))); });
}

PyObject* slot_subscript(PyObject* self, PyObject* key) {
  return guarded([&] { return wrap(subscript(self_of(self), py::handle(key))); });
}

PyObject* slot_item(PyObject* self, Py_ssize_t position) {
  return guarded([&] { return wrap(subscript(self_of(self), py::int_(position))); });
}

PyObject* slot_iter(PyObject* self) { return slot_length(self) < 0 ? nullptr : PySeqIter_New(self); }

int slot_buffer(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  return guarded(-1, [&] {
    refuse_implicit_conversion(self_of(self));
    return get_buffer(self_of(self), self, view, flags);
  });
}

template <class F>
PyType_Slot slot(int id, F* function) {
  return {id, reinterpret_cast<void*>(function)};
}

py::object make_type() {
  PyType_Slot slots[] = {
      {Py_tp_doc, const_cast<char*>("An immutable array. Make one with `tapegrad.tensor`.")},
      slot(Py_tp_new, refuse_new),
      slot(Py_tp_dealloc, deallocate),
      slot(Py_tp_repr, slot_repr),
      slot(Py_tp_iter, slot_iter),
      slot(Py_tp_richcompare, compare),
      slot(Py_nb_add, binary<"add">),
      slot(Py_nb_subtract, binary<"subtract">),
      slot(Py_nb_multiply, binary<"multiply">),
      slot(Py_nb_true_divide, binary<"divide">),
      slot(Py_nb_matrix_multiply, binary<"matmul">),
      slot(Py_nb_and, binary<"bitwise_and">),
      slot(Py_nb_or, binary<"bitwise_or">),
      slot(Py_nb_xor, binary<"bitwise_xor">),
      slot(Py_nb_lshift, binary<"bitwise_left_shift">),
      slot(Py_nb_rshift, binary<"bitwise_right_shift">),
      slot(Py_nb_floor_divide, binary<"floor_divide">),
      slot(Py_nb_remainder, binary<"remainder">),
      slot(Py_nb_power, power),
      slot(Py_nb_negative, unary<"negative">),
      slot(Py_nb_positive, unary<"identity">),
      slot(Py_nb_absolute, unary<"abs">),
      slot(Py_nb_invert, unary<"bitwise_invert">),
      slot(Py_nb_bool, slot_bool),
      slot(Py_nb_int, slot_int),
      slot(Py_nb_float, slot_float),
      slot(Py_nb_index, to_index),
      slot(Py_sq_length, slot_length),
      slot(Py_sq_item, slot_item),
      slot(Py_mp_subscript, slot_subscript),
      slot(Py_bf_getbuffer, slot_buffer),
      slot(Py_bf_releasebuffer, release_buffer),
      {0, nullptr},
  };
  PyType_Spec spec{"tapegrad.Tensor", sizeof(TensorObject), 0, Py_TPFLAGS_DEFAULT, slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (!type) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(type);
}

void add_property(py::handle type, const char* name, py::object (*getter)(const Tensor&), const char* doc) {
  const py::handle property(reinterpret_cast<PyObject*>(&PyProperty_Type));
  type.attr(name) = property(py::cpp_function(getter), py::none(), py::none(), doc);
}

void add_properties(py::handle type) {
  add_property(
      type, "shape", [](const Tensor& x) { return wrap(public_shape(x)); },
      "The length of each axis. While tracing, None stands for an unknown length or rank.");
  add_property(type, "dtype", [](const Tensor& x) { return wrap(x.dtype()); }, "The NumPy dtype of the elements.");
  add_property(type, "device", [](const Tensor& x) { return py::cast(x.device()); }, "Where the elements are.");
  add_property(
      type, "ndim", [](const Tensor& x) { return x.shape().ranked ? py::cast(x.shape().rank()) : py::none(); },
      "The number of axes.");
  add_property(
      type, "size",
      [](const Tensor& x) { return public_shape(x).is_static() ? py::cast(x.shape().size()) : py::none(); },
      "The number of elements.");
  add_property(
      type, "T", [](const Tensor& x) { return wrap(op<"transpose">({x}, {{"axes", Attr()}})); },
      "The tensor with its axes reversed.");
}

void add_methods(py::handle type) {
  add_method(type, "numpy", to_numpy, "A read-only NumPy array that shares the tensor's memory.");
  add_method(
      type, "item",
      [](const Tensor& x) {
        const py::object value = item(x);
        note_python_read(x);
        return value;
      },
      "The only element, as a Python scalar.");
  add_method(
      type, "tolist", [](const Tensor& x) { return to_numpy(x).attr("tolist")(); }, "The elements, as nested lists.");
  add_method(
      type, "astype",
      [](const Tensor& x, py::handle dtype, bool copy) {
        return copy ? op<"cast">({x}, {{"dtype", to_dtype(dtype)}}) : cast(x, to_dtype(dtype));
      },
      py::arg("dtype"), py::kw_only(), py::arg("copy") = false, "As `tapegrad.astype`, but by default without a copy.");
  add_method(
      type, "reshape",
      [](const Tensor& x, const py::args& shape) {
        if (const Tensor* given = shape.size() == 1 ? as_tensor(shape[0]) : nullptr) {
          if (const Tensor like = shape_source(*given)) return op<"reshape_like">({x, like});
        }
        const py::dict attrs(py::arg("shape") = shape.size() == 1 ? py::object(shape[0]) : py::object(shape));
        return op<"reshape">({x}, to_attrs(builtin<"reshape">(), attrs));
      },
      "As `tapegrad.reshape`, with the shape as one argument or several.");
  add_method(
      type, "__array__",
      [](const Tensor& x, py::handle dtype, py::handle copy) {
        refuse_implicit_conversion(x);
        return copy.is_none() ? numpy("asarray")(to_numpy(x), dtype)
                              : numpy("array")(to_numpy(x), dtype, py::arg("copy") = copy);
      },
      py::arg("dtype") = py::none(), py::arg("copy") = py::none());
  add_method(type, "__format__", [](const Tensor& x, const py::str& format) -> py::object {
    return py::len(format) == 0 ? py::str(repr(x)) : item(x).attr("__format__")(format);
  });
  add_method(type, "__reduce__",
             [](py::object self) { return py::module_::import("tapegrad._pickling").attr("reduce_tensor")(self); });
  add_method(type, "__copy__", [](py::object self) { return self; });
  add_method(type, "__deepcopy__", [](py::object self, py::handle) { return self; });
  // Makes `array + tensor` a tensor, which keeps its gradient.
  type.attr("__array_priority__") = 100;
}

}  // namespace

const Tensor* as_tensor(py::handle object) {
  return Py_IS_TYPE(object.ptr(), tensor_class) ? &self_of(object.ptr()) : nullptr;
}

py::object wrap(Tensor tensor) {
  if (!tensor) return py::none();
  TensorObject* object = PyObject_New(TensorObject, tensor_class);
  if (!object) throw py::error_already_set();
  std::construct_at(&object->tensor, std::move(tensor));
  return py::reinterpret_steal<py::object>(&object->ob_base);
}

py::object bind_tensor(py::module_& module) {
  const py::object type = make_type();
  tensor_class = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  add_properties(type);
  add_methods(type);
  module.attr("Tensor") = type;
  module.attr("most_axes") = kMaxRank;
  module.def("tensor", copy_array);
  module.def("stack", [](py::handle parts, int64_t axis) { return stack(to_tensors(parts), axis); });
  return type;
}

}  // namespace tapegrad
