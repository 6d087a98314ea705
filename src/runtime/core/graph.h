// A traced computation as plain data. Values are numbered, and nodes are in an order in which they can run.
#pragma once

#include "core/execute.h"
#include "core/foreign.h"

namespace tapegrad {

using Values = SmallVector<int, 4>;

struct Node {
  const Op* op;
  Attrs attrs;
  std::string name;
  Values inputs, outputs;

  Call call() const { return {*op, attrs, name}; }
  std::span<const int> data_inputs() const { return {inputs.data(), std::min(inputs.size(), op->first_shape_only)}; }
};

struct Constant {
  int value;
  Tensor tensor;
};

class Variable;
using Variables = std::vector<std::shared_ptr<Variable>>;

// It has no side effects: a variable is an input and, if it is assigned, an output. Passes never renumber values.
struct Graph {
  // The trace that built it.
  uint64_t trace = 0;
  std::vector<Spec> specs;
  // For each value, as `Tensor::devices`.
  std::vector<int> devices;
  // The arguments, then one for each capture, then one for each variable.
  std::vector<int> inputs;
  // Tensors that the function closed over. They are inputs, not constants, because an outer tape may watch them.
  std::vector<Tensor> captures;
  Variables variables;
  std::vector<Constant> constants;
  std::vector<Node> nodes;
  // The results, then the last value of each of `assigned`.
  std::vector<int> outputs;
  Variables assigned;
  // Of each argument and each result, as it was traced.
  std::vector<Sharding> argument_shardings, result_shardings;
  // Positions among the arguments and captures. A tape within the function has watched the first kind as they came, so
  // the graph is wrong for a call in which one of those is the same tensor as another of either kind.
  std::vector<size_t> watched_inputs, read_inputs;
  // The latest of its constants; see `Tensor::stamp`.
  uint64_t stamp = 0;
  // The graph is right only while none of these is outdated.
  std::vector<Foreign> foreign;

  // What a custom gradient rule may have closed over, beside the above. Only `replay` uses it.
  struct {
    // Tensors of the enclosing code that have become arguments.
    std::vector<Constant> outsiders;
    // What passes have removed.
    std::vector<Constant> constants;
    std::vector<Node> nodes;
  } dormant;

  size_t arity() const { return inputs.size() - captures.size() - variables.size(); }
  size_t results() const { return outputs.size() - assigned.size(); }
  bool has_custom_rules() const;
  // Some node moves values between devices.
  bool has_moves() const;
  int add_value(const Spec& spec, int devices = 0);
  Tensor tensor(int value) const { return Tensor::traced(specs[value], trace, value, false, devices[value]); }
};

ArgList args_of(const std::vector<Spec>& specs, const Values& values);

// Later nodes were checked against what a shape rule said when traced, so a user's rule must not contradict that.
void check_as_traced(const Graph& graph, const Node& node, Args in, size_t output, const Spec& spec);

// The spec of every value, given the inputs'.
std::vector<Spec> infer_specs(const Graph& graph, std::span<const Spec> inputs);

// Whether the node has to run even where nothing reads its results.
bool must_run(const Graph& graph, const Node& node);

// Marks the nodes that must run where all shapes are known: those that feed an output or check values.
std::vector<bool> live_nodes(const Graph& graph);

// Applies the graph's ops to `inputs` in the current context.
Tensors replay(const Graph& graph, TensorSpan inputs);

std::string format_graph(const Graph& graph);

}  // namespace tapegrad
