// Applying, describing and registering ops.
#include <cstring>

#include "bindings/bindings.h"
#include "core/dispatch.h"

namespace tapegrad {
namespace {

std::string_view to_name(py::handle name) {
  if (!PyUnicode_Check(name.ptr())) fail(Fault::type, "a name must be str, not ", type_of(name));
  Py_ssize_t size = 0;
  const char* letters = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (!letters) throw py::error_already_set();
  return {letters, static_cast<size_t>(size)};
}

Tensors apply_found(const Op& op, py::handle inputs, py::handle attrs, py::handle name) {
  Tensors tensors;
  try {
    tensors = to_tensors(inputs);
  } catch (const Error& error) {
    fail(error.fault(), op.name, ": ", error.what());
  }
  return apply_op(op, tensors, to_attrs(op, attrs), name.is_none() ? "" : to_name(name));
}

// Every function that is one op comes through here, and pybind11's dispatch would show in a small one's time.
PyObject* apply_one_named(PyObject*, PyObject* const* args, Py_ssize_t count) noexcept {
  try {
    if (count != 4) fail(Fault::type, "apply takes an op, inputs, attributes and a name");
    return wrap(std::move(apply_found(find_builtin(to_name(args[0])), args[1], args[2], args[3])[0])).release().ptr();
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

py::tuple describe(const std::string& name) {
  const Op& op = find_op(name);
  py::list attrs;
  for (const AttrSchema& attr : op.attrs) {
    attrs.append(py::make_tuple(attr.name, type_name(attr.type), !attr.fallback,
                                wrap_attr(attr.fallback.value_or(Attr())), py::tuple(py::cast(attr.choices))));
  }
  return py::make_tuple(py::tuple(py::cast(op.inputs)), op.variadic, attrs, find_gradient(op) != nullptr, op.builtin);
}

AttrSchema schema_from_default(const std::string& name, py::handle fallback) {
  const AttrType type = PyBool_Check(fallback.ptr())      ? AttrType::boolean
                        : PyLong_Check(fallback.ptr())    ? AttrType::integer
                        : PyFloat_Check(fallback.ptr())   ? AttrType::real
                        : PyUnicode_Check(fallback.ptr()) ? AttrType::string
                                                          : AttrType::integers;
  try {
    return {name, type, to_attr(fallback, type)};
  } catch (const Error&) {
    fail(Fault::type, "the default of attribute '", name, "' must be a bool, int, float, str or tuple of ints");
  }
}

Specs call_shape_rule(const Op& op, py::handle rule, Args in, const Attrs& attrs) {
  py::list specs;
  for (const Arg& arg : in) specs.append(wrap(*arg.spec));
  const Spec spec = to_spec(call_python(rule, specs, wrap_attrs(op, attrs)));
  if (!spec.shape.is_static() && std::ranges::all_of(in, [](const Arg& arg) { return arg.shape().is_static(); })) {
    fail(Fault::value, "the shape rule gave ", spec, ", although every input's shape is known");
  }
  return {spec};
}

// The kernel gets copies, since it could keep a view of memory that an engine is about to reuse.
void call_kernel(const Op& op, py::handle kernel, Args in, const Arg& out, const Attrs& attrs) {
  const Setting own_reads(&Context::reading, nullptr);
  Tensors inputs;
  for (const Arg& arg : in) {
    inputs.push_back(Tensor::allocate(*arg.spec));
    std::memcpy(inputs.back().data(), arg.data, arg.spec->bytes());
  }
  const Tensor result = to_tensor(call_python(kernel, wrap_all(inputs), wrap_attrs(op, attrs)));
  result.require_values("use the kernel's result");
  if (result.spec() != *out.spec) {
    fail(Fault::value, "the kernel gave ", result.spec(), ", but the shape rule says ", *out.spec);
  }
  std::memcpy(out.data, result.dense().data(), out.spec->bytes());
}

void register_python_op(const std::string& name, std::vector<std::string> inputs, const py::dict& defaults,
                        py::object shape_rule, py::object kernel, bool pure) {
  Op op{.name = name, .inputs = std::move(inputs), .checks_values = !pure, .pure = pure, .builtin = false};
  for (const auto [key, fallback] : defaults) {
    op.attrs.push_back(schema_from_default(std::string(to_name(key)), fallback));
  }
  op.shape = [name, rule = share(shape_rule)](Args in, const Attrs& attrs) {
    const HoldGil gil;
    return call_shape_rule(find_op(name), rule.get(), in, attrs);
  };
  op.kernel = [name, function = share(kernel)](Args in, Args out, const Attrs& attrs) {
    const HoldGil gil;
    call_kernel(find_op(name), function.get(), in, out[0], attrs);
  };
  register_op(std::move(op));
}

}  // namespace

void bind_ops(py::module_& module) {
  static constinit PyMethodDef plain[] = {{"apply", nullptr, METH_FASTCALL, nullptr}, {}};
  plain[0].ml_meth = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(apply_one_named));
  if (PyModule_AddFunctions(module.ptr(), plain) != 0) throw py::error_already_set();
  module.def("apply_many", [](py::handle op, py::handle inputs, py::handle attrs, py::handle name) {
    return wrap_all(apply_found(find_builtin(to_name(op)), inputs, attrs, name));
  });
  module.def("apply_registered", [](py::handle op, py::handle inputs, py::handle attrs, py::handle name) {
    return wrap_all(apply_found(find_op(to_name(op)), inputs, attrs, name));
  });
  module.def("can_be_shadowed", [](py::handle op) { return can_be_shadowed(find_op(to_name(op))); });
  module.def("op_names", [] {
    py::list names;
    for (const Op* op : registered_ops()) names.append(op->name);
    return names;
  });
  module.def("describe_op", describe);
  module.def("register_op", register_python_op);
  module.def("normalize_spec", [](py::handle shape, py::handle dtype) { return wrap(to_spec(shape, dtype)); });
}

}  // namespace tapegrad
