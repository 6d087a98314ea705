#include "core/control/child_graph.h"

#include "core/dispatch.h"
#include "core/variable.h"

namespace tapegrad {
namespace {

// Applies the rule of a node of `owner` in the current trace. Gives the gradients that exist, and whose they are.
Tensors apply_rule(const Graph& owner, const Node& node, TensorSpan cotangents, std::vector<size_t>& arguments) {
  Tensors inputs, outputs, gradients;
  SmallVector<bool, 4> needs;
  for (int value : node.inputs) {
    inputs.push_back(owner.tensor(value));
    needs.push_back(is_inexact(inputs.back().dtype()));
  }
  for (int value : node.outputs) outputs.push_back(owner.tensor(value));
  const Tensors parts = node.op->gradient({inputs, outputs, cotangents, node.attrs, needs, node.name});
  for (size_t i = outputs.size(); i < parts.size(); ++i) {
    if (!parts[i]) continue;
    gradients.push_back(parts[i]);
    arguments.push_back(i - outputs.size());
  }
  return gradients;
}

// A child's rules run long after the enclosing trace has ended, so the child must capture all that they close over.
// Only running a rule shows what that is.
void capture_for_rules(Trace& trace) {
  const Graph& graph = trace.graph();
  for (const Node& node : graph.nodes) {
    if (!node.op->rebind) continue;
    std::vector<Tensor> captures;
    try {
      Trace probe(trace.compiler().with_builtin_passes_only());
      Tensors cotangents;
      for (int value : node.outputs) cotangents.push_back(probe.argument(graph.tensor(value)));
      std::vector<size_t> arguments;
      captures = probe.finish(apply_rule(graph, node, cotangents, arguments)).captures;
    } catch (const std::exception&) {
      // The rule will fail again, and say why, if anyone asks for the gradient.
    }
    for (const Tensor& capture : captures) trace.value_of(capture);
  }
}

TracedRule trace_rule(Trace& trace, const Node& node) {
  TracedRule rule;
  try {
    Tensors likes;
    for (int value : node.outputs) likes.push_back(trace.graph().tensor(value));
    Graph graph = trace_child(
        likes, [&](TensorSpan cotangents) { return apply_rule(trace.graph(), node, cotangents, rule.arguments); });
    if (!graph.variables.empty()) fail(Fault::value, "it uses ", graph.variables[0]->label());
    Closure closure;
    closure.include(graph);
    for (const Tensor& tensor : closure.values()) rule.closure.push_back(trace.value_of(tensor));
    rule.function = std::make_shared<Function>("rule", trace.compiler(), closure.close(std::move(graph), false));
  } catch (const std::exception& error) {
    rule.problem = error.what();
  }
  return rule;
}

}  // namespace

Graph trace_child(TensorSpan likes, const std::function<Tensors(TensorSpan)>& body) {
  const Trace* outer = Context::current().trace;
  if (!outer) fail(Fault::state, "a child graph needs a trace to belong to");
  Trace trace(outer->compiler());
  Tensors arguments;
  for (const Tensor& like : likes) arguments.push_back(trace.argument(like));
  const Tensors results = body(arguments);
  capture_for_rules(trace);
  return trace.finish(results);
}

void Closure::include(const Graph& graph) {
  const auto has = [](const Variables& list, const auto& item) { return std::ranges::count(list, item) > 0; };
  for (const auto& variable : graph.assigned) {
    if (!has(assigned_, variable)) assigned_.push_back(variable);
    std::erase(only_read_, variable);
  }
  for (const auto& variable : graph.variables) {
    if (!has(assigned_, variable) && !has(only_read_, variable)) only_read_.push_back(variable);
  }
  const size_t known = captures_.size();
  for (const Tensor& capture : graph.captures) {
    if (std::ranges::count(std::span(captures_).first(known), capture.id(), &Tensor::id) == 0) {
      captures_.push_back(capture);
    }
  }
}

Tensors Closure::values() const {
  Tensors values;
  for (const Variables* list : {&assigned_, &only_read_}) {
    for (const auto& variable : *list) values.push_back(variable->read());
  }
  for (const Tensor& capture : captures_) values.push_back(capture);
  return values;
}

Graph Closure::close(Graph graph, bool returns_assigned) const {
  const size_t arity = graph.arity(), results = graph.results();
  const std::vector<int> inputs = graph.inputs, outputs = graph.outputs;
  graph.inputs.resize(arity);
  graph.outputs.resize(results);
  for (const Variables* list : {&assigned_, &only_read_}) {
    for (const auto& variable : *list) {
      const size_t i = std::ranges::find(graph.variables, variable) - graph.variables.begin();
      graph.inputs.push_back(i < graph.variables.size() ? inputs[arity + graph.captures.size() + i]
                                                        : graph.add_value(variable->spec()));
      if (list != &assigned_ || !returns_assigned) continue;
      const size_t j = std::ranges::find(graph.assigned, variable) - graph.assigned.begin();
      graph.outputs.push_back(j < graph.assigned.size() ? outputs[results + j] : graph.inputs.back());
    }
  }
  const bool has_rules = graph.has_custom_rules();
  for (const Tensor& capture : captures_) {
    const size_t i = std::ranges::find(graph.captures, capture.id(), &Tensor::id) - graph.captures.begin();
    graph.inputs.push_back(i < graph.captures.size() ? inputs[arity + i]
                                                     : graph.add_value(capture.spec(), capture.devices()));
    if (has_rules) graph.dormant.outsiders.push_back({graph.inputs.back(), capture});
  }
  graph.captures.clear();
  graph.watched_inputs.clear();
  graph.argument_shardings.assign(graph.inputs.size(), {});
  graph.variables.clear();
  graph.assigned.clear();
  return graph;
}

std::pair<Graph, std::map<size_t, TracedRule>> with_traced_rules(const Function& function) {
  const Graph& graph = function.graph();
  if (!graph.has_custom_rules()) return {graph, {}};
  const Isolation isolation;
  Trace trace(function.compiler().with_builtin_passes_only(), Graph());
  Tensors inputs;
  for (int value : graph.inputs) inputs.push_back(trace.argument(graph.tensor(value)));
  const Tensors outputs = replay(graph, inputs);
  std::map<size_t, TracedRule> rules;
  const std::vector<Node>& nodes = trace.graph().nodes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].op->rebind) rules[i] = trace_rule(trace, nodes[i]);
  }
  return {trace.finish(outputs), std::move(rules)};
}

}  // namespace tapegrad
