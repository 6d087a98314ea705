#include "core/passes/cost.h"

#include <cmath>

#include "core/control/control_flow.h"

namespace tapegrad {
namespace {

std::optional<Cost> total_cost(const Graph& graph) {
  Cost total;
  for (const Node& node : graph.nodes) {
    const std::optional<Cost> cost = cost_of(graph, node);
    if (!cost) return {};
    total = {total.flops + cost->flops, total.bytes + cost->bytes};
  }
  return total;
}

std::optional<Cost> flow_cost(const ControlFlow& flow) {
  // The forward pass, and a backward pass that usually costs two of those.
  const double factor = std::pow(3, flow.derivatives.size());
  const std::optional<Cost> a = total_cost(flow.first->graph()), b = total_cost(flow.second->graph());
  if (!a || !b) return {};
  const auto both = [&](double x, double y) { return factor * (flow.is_loop ? x + y : std::max(x, y)); };
  return Cost{both(a->flops, b->flops), both(a->bytes, b->bytes)};
}

}  // namespace

std::optional<Cost> cost_of(const Graph& graph, const Node& node) {
  if (const ControlFlow* flow = ControlFlow::of(node)) return flow_cost(*flow);
  Cost cost;
  if (node.op->is_view() || node.op->across) return cost;
  for (std::span<const int> values : {node.data_inputs(), std::span<const int>(node.outputs)}) {
    for (int value : values) {
      const Spec& spec = graph.specs[value];
      if (!spec.shape.is_static()) return {};
      cost = {std::max<double>(cost.flops, spec.shape.size()), cost.bytes + spec.bytes()};
    }
  }
  if (node.op->flops) {
    cost.flops = node.op->flops(args_of(graph.specs, node.inputs), args_of(graph.specs, node.outputs), node.attrs);
  }
  return cost;
}

}  // namespace tapegrad
