// What a user's pass changes a graph with. Values are traced tensors, and ops that the pass applies become nodes.
#pragma once

#include "core/trace.h"

namespace tapegrad {

// Nodes are known by their position, which no edit changes. Nothing that it is given can make a graph that is unsafe
// to run: `finish` checks all that tracing would have.
class Editor {
 public:
  Editor(std::string name, Compiler compiler, Graph graph);

  const std::string& name() const { return name_; }
  const Graph& graph() { return trace_.graph(); }
  const Node& node(size_t index);
  // Those that have not been removed. New ones come last.
  std::vector<size_t> nodes();
  // Makes a constant of a tensor that has values.
  int value_of(const Tensor& tensor);

  std::optional<size_t> producer(int value);
  std::vector<size_t> consumers(int value);
  // Null unless it is one.
  Tensor constant(int value);

  // Everywhere but in the nodes that `replacement` is computed from.
  void replace(const Tensor& value, const Tensor& replacement);
  void remove(size_t index);
  void set_inputs(TensorSpan inputs);
  void set_outputs(TensorSpan outputs);

  // Puts the nodes in order, and infers every spec again.
  Graph finish();

 private:
  void index_new_values();
  std::vector<Node> sorted_nodes();

  const std::string name_;
  Trace trace_;
  std::vector<Tensor> promised_;
  std::vector<bool> removed_;
  // By value.
  std::vector<int> producers_;
  std::vector<Tensor> constants_;
  size_t indexed_constants_ = 0;
};

}  // namespace tapegrad
