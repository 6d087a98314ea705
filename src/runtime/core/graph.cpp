#include "core/graph.h"

#include "core/control/control_flow.h"
#include "core/dispatch.h"
#include "core/function.h"
#include "core/variable.h"

namespace tapegrad {

bool Graph::has_custom_rules() const {
  return std::ranges::any_of(nodes, [](const Node& node) { return node.op->rebind != nullptr; });
}

bool Graph::has_moves() const {
  return std::ranges::any_of(nodes, [](const Node& node) {
    const ControlFlow* flow = ControlFlow::of(node);
    return flow ? flow->spans_devices : node.op->across != nullptr;
  });
}

int Graph::add_value(const Spec& spec, int device_count) {
  specs.push_back(spec);
  devices.push_back(device_count);
  return static_cast<int>(specs.size()) - 1;
}

ArgList args_of(const std::vector<Spec>& specs, const Values& values) {
  ArgList args;
  for (int value : values) args.push_back({&specs[value]});
  return args;
}

void check_as_traced(const Graph& graph, const Node& node, Args in, size_t output, const Spec& spec) {
  const Spec& traced = graph.specs[node.outputs[output]];
  if (compatible(spec, traced)) return;
  blame(node.call(), in, {Fault::value, text("the shape rule gave ", spec, ", but ", traced, " when traced")});
}

std::vector<Spec> infer_specs(const Graph& graph, std::span<const Spec> inputs) {
  std::vector<Spec> specs = graph.specs;
  for (size_t i = 0; i < inputs.size(); ++i) specs[graph.inputs[i]] = inputs[i];
  for (const Node& node : graph.nodes) {
    const ArgList in = args_of(specs, node.inputs);
    const Specs results = infer(node.call(), in);
    for (size_t i = 0; i < results.size(); ++i) {
      check_as_traced(graph, node, in, i, results[i]);
      specs[node.outputs[i]] = results[i];
    }
  }
  return specs;
}

bool must_run(const Graph& graph, const Node& node) {
  const Op& op = *node.op;
  return op.checks_values && (!op.may_reject || op.may_reject(args_of(graph.specs, node.inputs), node.attrs));
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> read(graph.specs.size()), live(graph.nodes.size());
  for (int value : graph.outputs) read[value] = true;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    live[i] =
        must_run(graph, node) || std::ranges::any_of(node.outputs, [&](int value) -> bool { return read[value]; });
    if (!live[i]) continue;
    for (int value : node.data_inputs()) read[value] = true;
  }
  return live;
}

Tensors replay(const Graph& graph, TensorSpan inputs) {
  const auto state = std::make_shared<Replay>(Replay{graph.trace, std::vector<Tensor>(graph.specs.size())});
  std::vector<Tensor>& values = state->values;
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  for (const Constant& constant : graph.constants) values[constant.value] = constant.tensor;
  for (const Constant& constant : graph.dormant.constants) values[constant.value] = constant.tensor;
  for (const auto& [value, tensor] : graph.dormant.outsiders) state->substitutes.emplace_back(tensor, values[value]);
  const auto apply = [&](const Node& node) {
    Tensors operands;
    for (int value : node.inputs) operands.push_back(values[value]);
    // A dormant node may follow one that a user's pass has removed for good.
    if (!std::ranges::all_of(operands, &Tensor::id)) return;
    const Attrs attrs = node.op->rebind ? node.op->rebind(node.attrs, state) : node.attrs;
    const ControlFlow* flow = ControlFlow::of(node);
    const Tensors results =
        flow ? apply_flow(*flow, operands, node.name) : apply_op(*node.op, operands, attrs, node.name);
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  };
  std::ranges::for_each(graph.nodes, apply);
  std::ranges::for_each(graph.dormant.nodes, apply);
  Tensors outputs;
  for (int value : graph.outputs) outputs.push_back(values[value]);
  return outputs;
}

std::string format_graph(const Graph& graph) {
  const auto use = [](int value) { return text("%", value); };
  const auto define = [&](int value) { return text("%", value, ": ", graph.specs[value]); };
  const std::span<const int> inputs = graph.inputs;
  std::string out = text("(", join(inputs.first(graph.arity()), define), ") {\n");
  for (int value : inputs.subspan(graph.arity(), graph.captures.size()))
    out += text("  ", define(value), " = captured\n");
  for (size_t i = 0; i < graph.variables.size(); ++i) {
    out += text("  ", define(inputs.last(graph.variables.size())[i]), " = ", graph.variables[i]->label(), "\n");
  }
  for (const Constant& constant : graph.constants) {
    const std::string start = text("  ", define(constant.value), " = ");
    out += text(start, format_values(constant.tensor, start.size()), "\n");
  }
  for (const Node& node : graph.nodes) {
    out += text("  ", join(node.outputs, define), " = ", node.op->name, "(", join(node.inputs, use));
    for (const AttrSchema& attr : node.op->attrs) out += text(", ", attr.name, "=", format_attr(node.attrs[attr.name]));
    out += node.name.empty() ? ")\n" : text(")  # ", node.name, "\n");
    for (const auto& child : node.op->children ? node.op->children(node.attrs) : Functions()) {
      out += "    ";
      for (char letter : child->name() + format_graph(child->graph())) {
        out += letter;
        if (letter == '\n') out += "    ";
      }
      out += '\n';
    }
  }
  const std::span<const int> outputs = graph.outputs;
  for (size_t i = 0; i < graph.assigned.size(); ++i) {
    out += text("  ", graph.assigned[i]->label(), " = ", use(outputs[graph.results() + i]), "\n");
  }
  return text(out, "  return ", join(outputs.first(graph.results()), use), "\n}");
}

}  // namespace tapegrad
