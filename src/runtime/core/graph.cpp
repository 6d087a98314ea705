#include "core/graph.h"

#include "core/dispatch.h"

namespace tapegrad {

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

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> read(graph.specs.size()), live(graph.nodes.size());
  for (int value : graph.outputs) read[value] = true;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    live[i] =
        node.op->checks_values || std::ranges::any_of(node.outputs, [&](int value) -> bool { return read[value]; });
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
  for (const Node& node : graph.nodes) {
    Tensors operands;
    for (int value : node.inputs) operands.push_back(values[value]);
    const Attrs attrs = node.op->rebind ? node.op->rebind(node.attrs, state) : node.attrs;
    const Tensors results = apply_op(*node.op, operands, attrs, node.name);
    for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
  }
  Tensors outputs;
  for (int value : graph.outputs) outputs.push_back(values[value]);
  return outputs;
}

std::string format_graph(const Graph& graph) {
  const auto use = [](int value) { return text("%", value); };
  const auto define = [&](int value) { return text("%", value, ": ", graph.specs[value]); };
  const std::span<const int> inputs = graph.inputs;
  std::string out = text("(", join(inputs.first(graph.arity()), define), ") {\n");
  for (int value : inputs.subspan(graph.arity())) out += text("  ", define(value), " = captured\n");
  for (const Constant& constant : graph.constants) {
    out += text("  ", define(constant.value), " = ", format_values(constant.tensor), "\n");
  }
  for (const Node& node : graph.nodes) {
    out += text("  ", join(node.outputs, define), " = ", node.op->name, "(", join(node.inputs, use));
    for (const AttrSchema& attr : node.op->attrs) out += text(", ", attr.name, "=", format_attr(node.attrs[attr.name]));
    out += node.name.empty() ? ")\n" : text(")  # ", node.name, "\n");
  }
  return text(out, "  return ", join(graph.outputs, use), "\n}");
}

}  // namespace tapegrad
