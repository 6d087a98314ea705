// Tracing a Python function, and looking into the result.
#include "bindings/bindings.h"
#include "core/control/child_graph.h"
#include "core/control/control_flow.h"
#include "core/dispatch.h"
#include "core/passes/cost.h"
#include "core/profiler.h"
#include "core/promotion.h"
#include "core/trace.h"

namespace tapegrad {
namespace {

Compiler to_compiler(const std::string& engine, const std::vector<std::string>& passes) {
  Compiler compiler{&find_engine(engine)};
  for (const std::string& name : passes) compiler.passes.push_back(&find_pass(name));
  return compiler;
}

// Each input is a tensor to imitate.
std::shared_ptr<Function> trace_function(const std::string& name, const std::string& engine,
                                         const std::vector<std::string>& passes, py::handle inputs,
                                         const py::function& body) {
  const Span span("trace", name);
  Trace trace(to_compiler(engine, passes));
  Tensors arguments;
  for (const Tensor& like : to_tensors(inputs)) arguments.push_back(trace.argument(like));
  const Tensors outputs = to_tensors(call_python(body, wrap_all(arguments)));
  return std::make_shared<Function>(name, trace.compiler(), trace.finish(outputs));
}

// Converts the operands, and gives a key that is equal for those that can share a trace.
py::tuple signature(py::handle operands) {
  const Tensors tensors = to_tensors(operands);
  SmallVector<int64_t, 64> key;
  for (const Tensor& tensor : tensors) {
    const Shape& shape = tensor.shape();
    key.push_back(size_t(tensor.sharding().axis) << 48 | size_t(tensor.sharding().kind) << 40 |
                  size_t(tensor.devices()) << 32 | shape.rank() << 16 | static_cast<size_t>(tensor.dtype()) << 8 |
                  shape.ranked << 1 | tensor.is_weak());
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

py::object wrap_function(const std::shared_ptr<const Function>& function) {
  return py::cast(std::const_pointer_cast<Function>(function));
}

py::dict describe_graph(const Graph& graph) {
  using namespace py::literals;
  py::list specs, constants, nodes;
  for (const Spec& spec : graph.specs) specs.append(wrap(spec));
  for (const auto& [value, tensor] : graph.constants)
    constants.append(py::make_tuple(value, tensor.view(tensor.spec())));
  for (const Node& node : graph.nodes) nodes.append(describe_node(graph, node));
  return py::dict("specs"_a = specs, "devices"_a = wrap_values(graph.devices), "inputs"_a = wrap_values(graph.inputs),
                  "outputs"_a = wrap_values(graph.outputs), "constants"_a = constants, "nodes"_a = nodes);
}

py::tuple describe_with_rules(const Function& function) {
  const auto [graph, rules] = with_traced_rules(function);
  py::dict by_node;
  for (const auto& [node, rule] : rules) {
    by_node[py::int_(node)] = py::make_tuple(wrap_function(rule.function), rule.closure, rule.arguments, rule.problem);
  }
  return py::make_tuple(describe_graph(graph), by_node);
}

Graph trace_python_child(py::handle likes, const py::function& body) {
  return trace_child(to_tensors(likes),
                     [&](TensorSpan arguments) { return to_tensors(call_python(body, wrap_all(arguments))); });
}

using Masks = std::vector<std::pair<std::vector<bool>, std::vector<bool>>>;

py::list add_control_flow(bool is_loop, const Graph& first, const Graph& second, py::handle operands,
                          const Masks& masks, std::pair<bool, bool> tickets, const std::string& name) {
  std::vector<Derivative> derivatives;
  for (const auto& [needs, seeded] : masks) derivatives.push_back({needs, seeded});
  return wrap_all(control_flow(is_loop, first, second, to_tensors(operands), std::move(derivatives),
                               {tickets.first, tickets.second}, name));
}

void check_current(const Function& function) {
  for (const Foreign& foreign : function.graph().foreign) {
    const Origin* origin = foreign.is_certain ? foreign.outdated_origin() : nullptr;
    if (!origin) continue;
    fail(Fault::value, function.name(), ": the graph holds what another thread computed from ",
         origin->variable ? origin->variable->label() : text("the tensor ", origin->tensor.spec()), ", which ",
         origin->variable ? "has been assigned since or " : "",
         "is being differentiated; compute that part in the tracing thread, or call the function that it was traced "
         "from");
  }
}

py::list foreign_variables(const Function& function) {
  py::list labels;
  for (const Foreign& foreign : function.graph().foreign) {
    for (const auto& [key, origin] : *foreign.origins) {
      if (foreign.is_certain && origin.variable) labels.append(origin.variable->label());
    }
  }
  return labels;
}

void note_foreign_use(const std::shared_ptr<Variable>& variable, uint64_t version, bool is_certain) {
  const Origins origins{{variable.get(), {variable, version}}};
  if (Trace* trace = Context::current().trace) {
    trace->note_foreign({{}, std::make_shared<const Origins>(origins), is_certain});
  }
}

void on_foreign_use(py::object callback) {
  static constinit PyObject* kept = nullptr;
  kept = callback.release().ptr();
  ForeignWork::on_use = [](const std::shared_ptr<Variable>& variable, uint64_t version) {
    const HoldGil gil;
    call_python(kept, py::cast(variable), py::int_(version));
  };
}

void bind_function(py::module_& module) {
  py::class_<Function, std::shared_ptr<Function>>(module, "Function", py::module_local())
      .def("__call__", [](const Function& f, py::handle arguments) { return wrap_all(f(to_tensors(arguments))); })
      .def("__str__", &Function::to_string)
      .def_property_readonly("name", &Function::name)
      .def_property_readonly("engine", [](const Function& f) { return f.compiler().engine->name; })
      .def_property_readonly("is_nested", &Function::is_nested)
      .def_property_readonly("has_foreign", [](const Function& f) { return !f.graph().foreign.empty(); })
      .def("is_outdated",
           [](const Function& f) { return std::ranges::any_of(f.graph().foreign, &Foreign::outdated_origin); })
      .def("check_current", check_current)
      .def("foreign_variables", foreign_variables)
      .def("restamp", [](const Function& f) { f.restamp(read_clock); })
      .def("watched",
           [](const Function& f) {
             std::vector<size_t> positions = f.graph().watched_inputs;
             std::erase_if(positions, [&](size_t i) { return i >= f.graph().arity(); });
             return positions;
           })
      .def_property_readonly("has_watched_inputs", [](const Function& f) { return !f.graph().watched_inputs.empty(); })
      .def("aliases", [](const Function& f, py::handle arguments) { return f.aliases(to_tensors(arguments)); })
      .def("shardings",
           [](const Function& f) {
             const Graph& graph = f.graph();
             py::list arguments, results;
             for (Sharding each : graph.argument_shardings) arguments.append(wrap(each));
             for (size_t i = 0; i < graph.results(); ++i) {
               results.append(wrap(graph.devices[graph.outputs[i]] ? graph.result_shardings[i] : Sharding()));
             }
             return py::make_tuple(arguments, results);
           })
      .def("builtin_passes",
           [](const Function& f) {
             py::list names;
             for (const Pass* pass : f.compiler().with_builtin_passes_only().passes) names.append(pass->name);
             return names;
           })
      .def("inputs",
           [](const Function& f) { return specs_of(f.graph(), std::span(f.graph().inputs).first(f.graph().arity())); })
      .def("outputs",
           [](const Function& f) {
             return specs_of(f.graph(), std::span(f.graph().outputs).first(f.graph().results()));
           })
      .def("closure",
           [](const Function& f) {
             return py::make_tuple(wrap_all(f.graph().captures), f.graph().variables, f.graph().assigned);
           })
      .def("describe", [](const Function& f) { return describe_graph(f.graph()); })
      .def("describe_with_rules", describe_with_rules)
      .def("schedule", [](const Function& f) {
        const Schedule schedule = f.schedule();
        return py::make_tuple(schedule.steps, schedule.buffers);
      });
}

}  // namespace

py::list wrap_values(std::span<const int> values) {
  py::list list;
  for (int value : values) list.append(value);
  return list;
}

py::dict describe_node(const Graph& graph, const Node& node) {
  using namespace py::literals;
  py::list children, derivatives;
  py::tuple tickets;
  if (const ControlFlow* flow = ControlFlow::of(node)) {
    for (const auto& child : {flow->first, flow->second}) children.append(wrap_function(child));
    for (const auto& [needs, seeded] : flow->derivatives) derivatives.append(py::make_tuple(needs, seeded));
    if (flow->tickets.takes || flow->tickets.gives) tickets = py::make_tuple(flow->tickets.takes, flow->tickets.gives);
  }
  const std::optional<Cost> cost = cost_of(graph, node);
  return py::dict("op"_a = node.op->name, "name"_a = node.name, "attrs"_a = wrap_attrs(*node.op, node.attrs),
                  "inputs"_a = wrap_values(node.inputs), "outputs"_a = wrap_values(node.outputs),
                  "children"_a = children, "derivatives"_a = derivatives, "tickets"_a = tickets,
                  "builtin"_a = can_be_shadowed(*node.op),
                  "cost"_a = cost ? py::object(py::make_tuple(cost->flops, cost->bytes)) : py::none());
}

void bind_tracing(py::module_& module) {
  bind_function(module);
  const py::class_<Graph> child(module, "Child", py::module_local());
  module.def("trace", trace_function);
  module.def("trace_child", trace_python_child);
  module.def("control_flow", add_control_flow);
  module.def("is_tracing", [] { return Context::current().trace != nullptr; });
  module.def("note_foreign_use", note_foreign_use);
  module.def("on_foreign_use", on_foreign_use);
  module.def("signature", signature);
  module.def("check_compiler",
             [](const std::string& engine, const std::vector<std::string>& passes) { to_compiler(engine, passes); });
  module.def("shape_source", shape_source);
  module.def("placeholder", [](py::handle shape, py::handle dtype, uint8_t devices, py::handle sharding) {
    Tensor like = Tensor::placeholder(to_spec(shape, dtype), false, devices);
    like.set_sharding(to_sharding(sharding));
    return like;
  });
  module.def("operand", to_tensor);
  module.def("is_traced", [](const Tensor& tensor) { return tensor.is_traced(); });
  module.def("is_weak", [](const Tensor& tensor) { return tensor.is_weak(); });
  module.def("adopt", [](const Tensor& tensor, py::handle dtype) { return adopt_dtype(tensor, to_dtype(dtype)); });
  module.def("constant", [](const Tensor& tensor) { return tensor.as_constant(); });
}

}  // namespace tapegrad
