// Graphs that belong to a node of another, and so take all that they use as arguments.
#pragma once

#include "core/function.h"
#include "core/trace.h"

namespace tapegrad {

// Traces `body` within the current trace.
Graph trace_child(TensorSpan likes, const std::function<Tensors(TensorSpan)>& body);

// What some child graphs use beside their arguments.
class Closure {
 public:
  void include(const Graph& graph);

  const Variables& assigned() const { return assigned_; }
  // In the order of the new arguments: assigned variables, other variables, captures.
  Tensors values() const;
  // Gives the graph those arguments, and if asked, a new result for each assigned variable.
  Graph close(Graph graph, bool returns_assigned) const;

 private:
  Variables assigned_, only_read_;
  std::vector<Tensor> captures_;
};

// A custom gradient rule as a graph, which can be saved.
struct TracedRule {
  // From a cotangent for each result of the node, and then `closure`, to the gradients of `arguments`.
  std::shared_ptr<const Function> function;
  std::vector<int> closure;
  std::vector<size_t> arguments;
  // Why there is no function.
  std::string problem;
};

// The function's graph, or one with the same inputs and outputs; and by node, its custom rules.
std::pair<Graph, std::map<size_t, TracedRule>> with_traced_rules(const Function& function);

}  // namespace tapegrad
