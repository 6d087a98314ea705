// Python objects to attributes and indices, and back.
#include "bindings/bindings.h"
#include "core/ops/indexing.h"

namespace tapegrad {
namespace {

using Kind = IndexItem::Kind;

[[noreturn]] void fail_expected(const char* expected, py::handle object) {
  fail(Fault::type, "must be ", expected, ", not ", type_of(object));
}

bool is_bool(py::handle object) {
  return PyBool_Check(object.ptr()) || (!PyLong_Check(object.ptr()) && py::isinstance(object, numpy("bool_")));
}

// Arrays of every size have `__index__`, and it fails for most.
bool is_int(py::handle object) {
  if (PyLong_Check(object.ptr())) return !PyBool_Check(object.ptr());
  if (const Tensor* tensor = as_tensor(object)) return tensor->shape() == Shape{} && is_integer(tensor->dtype());
  if (as_variable(object)) return false;
  return PyIndex_Check(object.ptr()) && !is_bool(object) && py::getattr(object, "ndim", py::int_(0)).equal(py::int_(0));
}

// Saturates: a number that large is out of every range anyway.
int64_t to_int(py::handle object) {
  if (!is_int(object)) fail_expected("int", object);
  if (const Tensor* tensor = as_tensor(object); tensor && tensor->is_traced()) {
    fail(Fault::type, "a traced tensor has no value to use as an int; pass a Python int, as from x.shape, or -1 for ",
         "the dimension that reshape is to infer");
  }
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return value;
}

Dims to_ints(py::handle object) {
  if (is_int(object)) return {to_int(object)};
  if (const Tensor* tensor = as_tensor(object)) {
    tensor->require_values("be read as integers");
    // Iterating would apply ops, whose results have no values inside a trace.
    return to_ints(object.attr("tolist")());
  }
  if (!py::isinstance<py::iterable>(object) || !PySequence_Check(object.ptr())) fail_expected("ints", object);
  Dims dims;
  for (py::handle item : to_tuple(object)) dims.push_back(to_int(item));
  return dims;
}

py::tuple index_parts(py::handle key) {
  return PyTuple_Check(key.ptr()) ? py::reinterpret_borrow<py::tuple>(key) : py::tuple(py::make_tuple(key));
}

IndexItem to_index_item(py::handle part) {
  if (part.is_none()) return {Kind::new_axis};
  if (part.is(py::ellipsis())) return {Kind::ellipsis};
  if (is_int(part)) return {Kind::position, to_int(part)};
  if (!PySlice_Check(part.ptr())) fail_expected("ints, slices, None or ...", part);
  const auto bound = [&](const char* name) -> std::optional<int64_t> {
    const py::object value = part.attr(name);
    if (value.is_none()) return {};
    if (!is_int(value)) fail_expected("a slice of ints", value);
    return to_int(value);
  };
  return {Kind::range, bound("start"), bound("stop"), bound("step")};
}

// NumPy makes an empty list float64, except as an index.
Tensor to_indices(py::handle part) {
  const bool empty_list = PyList_Check(part.ptr()) && py::len(part) == 0;
  return empty_list ? Tensor::allocate({DType::int64, {{0}}}) : to_tensor(part);
}

py::object wrap_index_item(const IndexItem& item) {
  if (item.kind == Kind::new_axis) return py::none();
  if (item.kind == Kind::ellipsis) return py::ellipsis();
  if (item.kind == Kind::position) return py::int_(*item.start);
  return py::slice(py::cast(item.start), py::cast(item.stop), py::cast(item.step));
}

struct AttrWrapper {
  py::object operator()(const auto& value) const { return py::cast(value); }
  py::object operator()(const Payload&) const { return py::none(); }
  py::object operator()(DType dtype) const { return wrap(dtype); }
  py::object operator()(const Dims& dims) const { return py::tuple(py::cast(std::vector(dims.begin(), dims.end()))); }
  py::object operator()(const Index& index) const {
    py::list parts;
    for (const IndexItem& item : index) parts.append(wrap_index_item(item));
    return py::tuple(parts);
  }
};

}  // namespace

Attr to_attr(py::handle object, AttrType type) {
  switch (type) {
    case AttrType::boolean:
      if (!is_bool(object)) fail_expected("bool", object);
      return object.cast<bool>();
    case AttrType::integer:
      return to_int(object);
    case AttrType::real:
      if (!is_int(object) && !py::isinstance(object, py::make_tuple(py::type::of(py::float_()), numpy("floating")))) {
        fail_expected("float", object);
      }
      return static_cast<double>(py::float_(py::reinterpret_borrow<py::object>(object)));
    case AttrType::string:
      if (!PyUnicode_Check(object.ptr())) fail_expected("str", object);
      return static_cast<std::string>(py::str(object));
    case AttrType::integers:
      return to_ints(object);
    case AttrType::optional_integers:
      return object.is_none() ? Attr() : to_ints(object);
    case AttrType::dtype:
      return to_dtype(object);
    case AttrType::index:
      break;
  }
  Index index;
  for (py::handle part : index_parts(object)) index.push_back(to_index_item(part));
  return index;
}

Attrs to_attrs(const Op& op, py::handle values) {
  if (values.is_none()) return op.attrs.empty() ? Attrs() : make_attrs(op, {});
  std::vector<Attrs::Item> given;
  for (const auto [name, value] : values.cast<py::dict>()) {
    const AttrSchema& schema = find_attr(op, name.cast<std::string>());
    try {
      given.push_back({schema.name, to_attr(value, schema.type)});
    } catch (const Error& error) {
      fail(error.fault(), op.name, ": attribute '", schema.name, "': ", error.what());
    }
  }
  return make_attrs(op, std::move(given));
}

py::object wrap_attr(const Attr& attr) { return std::visit(AttrWrapper{}, attr); }

py::dict wrap_attrs(const Op& op, const Attrs& attrs) {
  py::dict values;
  for (const AttrSchema& schema : op.attrs) values[py::str(schema.name)] = wrap_attr(attrs[schema.name]);
  return values;
}

Tensor subscript(const Tensor& tensor, py::handle key) {
  std::vector<Subscript> parts;
  try {
    for (py::handle part : index_parts(key)) {
      const bool is_array = as_tensor(part) || (!is_int(part) && !PyFloat_Check(part.ptr()) && is_operand(part));
      parts.push_back(is_array ? Subscript(to_indices(part)) : to_index_item(part));
    }
  } catch (const Error& error) {
    fail(error.fault(), "an index into ", tensor.spec(), ": ", error.what());
  }
  return subscript(tensor, parts);
}

}  // namespace tapegrad
