#include "core/dependence.h"

#include "core/control/control_flow.h"
#include "core/variable.h"

namespace tapegrad {
namespace {

Depends one_or_other(Depends a, Depends b) { return a == b ? a : Depends::maybe; }

// Raises each value's dependence to that of what it is computed from.
void spread(const Graph& graph, std::vector<Depends>& values) {
  for (const Node& node : graph.nodes) {
    Dependences inputs;
    for (int value : node.data_inputs()) inputs.push_back(values[value]);
    const Dependences results = dependences(*node.op, node.attrs, inputs, node.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const int value = node.outputs[i];
      if (is_inexact(graph.specs[value].dtype)) values[value] = std::max(values[value], results[i]);
    }
  }
}

Dependences through(const Function& function, std::span<const Depends> inputs) {
  const Graph& graph = function.graph();
  std::vector<Depends> values(graph.specs.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
  spread(graph, values);
  Dependences results;
  for (int value : graph.outputs) results.push_back(values[value]);
  return results;
}

Dependences through(const ControlFlow& flow, std::span<const Depends> inputs) {
  if (!flow.is_loop) {
    Dependences results = through(*flow.first, inputs.subspan(1));
    std::ranges::transform(results, through(*flow.second, inputs.subspan(1)), results.begin(), one_or_other);
    return results;
  }
  Dependences state(inputs.begin(), inputs.end());
  for (Dependences last; last != state;) {
    last = state;
    std::ranges::transform(through(*flow.second, last), last, state.begin(), one_or_other);
  }
  return Dependences(state.begin(), state.begin() + flow.second->graph().outputs.size());
}

}  // namespace

Dependences dependences(const Op& op, const Attrs& attrs, std::span<const Depends> inputs, size_t results) {
  const Depends any = inputs.empty() || !op.differentiable ? Depends::no : std::ranges::max(inputs);
  if (any == Depends::no) return Dependences(results, any);
  if (&op == &assign_op()) return {inputs[0]};
  if (&op == &Function::call_op()) return through(attrs.payload<Function>("function"), inputs);
  if (!op.children) return Dependences(results, any);
  const ControlFlow& flow = attrs.payload<ControlFlow>("flow");
  if (!flow.derivatives.empty()) return Dependences(results, Depends::maybe);
  Dependences found = through(flow, inputs);
  if (flow.tickets.gives) found.push_back(Depends::no);
  return found;
}

bool overwrites_within(const Op& op, const Attrs& attrs) {
  for (const auto& child : op.children ? op.children(attrs) : Functions()) {
    const Graph& graph = child->graph();
    for (const Node& node : graph.nodes) {
      if (overwrites_within(*node.op, node.attrs)) return true;
      if (node.op != &assign_op() || !is_inexact(graph.specs[node.outputs[0]].dtype)) continue;
      std::vector<Depends> values(graph.specs.size());
      values[node.inputs[1]] = Depends::yes;
      spread(graph, values);
      if (values[node.inputs[0]] != Depends::yes) return true;
    }
  }
  return false;
}

}  // namespace tapegrad
