// Tracing a Python function, and looking into the result.
#include "bindings/bindings.h"
#include "core/function.h"
#include "core/trace.h"

namespace tapegrad {
namespace {

// Each input is a tensor to imitate, or a spec.
std::shared_ptr<Function> trace_function(const std::string& name, const std::string& engine, const py::list& inputs,
                                         const py::function& body) {
  const Engine& chosen = find_engine(engine);
  Trace trace;
  Tensors arguments;
  for (py::handle input : inputs) {
    const Tensor* like = as_tensor(input);
    arguments.push_back(like ? trace.argument(like->spec(), like->is_weak()) : trace.argument(to_spec(input)));
  }
  const Tensors outputs = to_tensors(call_python(body, wrap_all(arguments)));
  return std::make_shared<Function>(name, chosen, trace.finish(outputs));
}

// Converts the operands, and gives a key that is equal for those that can share a trace.
py::tuple signature(py::handle operands) {
  const Tensors tensors = to_tensors(operands);
  SmallVector<int64_t, 64> key;
  for (const Tensor& tensor : tensors) {
    const Shape& shape = tensor.shape();
    key.push_back(shape.rank() << 16 | static_cast<size_t>(tensor.dtype()) << 8 | shape.ranked << 1 | tensor.is_weak());
    for (int64_t dim : shape.dims) key.push_back(dim);
  }
  return py::make_tuple(wrap_all(tensors),
                        py::bytes(reinterpret_cast<const char*>(key.data()), key.size() * sizeof key[0]));
}

py::list specs_of(const Graph& graph, std::span<const int> values) {
  py::list specs;
  for (int value : values) specs.append(wrap(graph.specs[value]));
  return specs;
}

py::list nodes_of(const Function& function) {
  const Graph& graph = function.graph();
  py::list nodes;
  for (const Node& node : graph.nodes) {
    nodes.append(py::make_tuple(node.op->name, node.name, wrap_attrs(*node.op, node.attrs),
                                specs_of(graph, node.inputs), specs_of(graph, node.outputs)));
  }
  return nodes;
}

}  // namespace

void bind_tracing(py::module_& module) {
  py::class_<Function, std::shared_ptr<Function>>(module, "Function", py::module_local())
      .def("__call__", [](const Function& f, py::handle arguments) { return wrap_all(f(to_tensors(arguments))); })
      .def("__str__", &Function::to_string)
      .def_property_readonly("name", &Function::name)
      .def_property_readonly("engine", [](const Function& f) { return f.engine().name; })
      .def_property_readonly("is_nested", &Function::is_nested)
      .def("inputs",
           [](const Function& f) { return specs_of(f.graph(), std::span(f.graph().inputs).first(f.graph().arity())); })
      .def("outputs", [](const Function& f) { return specs_of(f.graph(), f.graph().outputs); })
      .def("nodes", nodes_of)
      .def("schedule", [](const Function& f) {
        const Schedule schedule = f.schedule();
        return py::make_tuple(schedule.steps, schedule.buffers);
      });
  module.def("trace", trace_function);
  module.def("signature", signature);
  module.def("check_engine", [](const std::string& name) { find_engine(name); });
  module.def("shape_source", shape_source);
}

}  // namespace tapegrad
