// `cond` and `while_loop` as nodes, and their derivatives of every order.
#pragma once

#include "core/function.h"

namespace tapegrad {

// One differentiation of a node: the new node takes the old one's inputs and then a cotangent for each of `seeded`,
// and gives a gradient for each of `needs`.
struct Derivative {
  std::vector<bool> needs, seeded;
};

// For children with impure ops: whether the node's last input, and its last result, is the ticket of a `Journal`.
struct Tickets {
  bool takes = false, gives = false;
};

struct ControlFlow {
  bool is_loop;
  // Its children move values between devices, so one thread steers them all. Otherwise each device runs the node
  // by itself, and may take another branch than its neighbour.
  bool spans_devices;
  // The two branches, or the condition and the body. A loop's state is the first arguments, one for each result.
  std::shared_ptr<const Function> first, second;
  std::vector<Derivative> derivatives;
  Tickets tickets;

  // Null for any other node.
  static const ControlFlow* of(const Node& node);
};

// Adds a node to the current trace, in which `trace_child` made the graphs. A `cond` has its predicate as the first
// operand. `derivatives` and `tickets` are for loading a saved node.
Tensors control_flow(bool is_loop, Graph first, Graph second, TensorSpan operands, std::vector<Derivative> derivatives,
                     Tickets tickets, std::string_view name);

// As `apply_op`, in the form that the present tapes need.
Tensors apply_flow(ControlFlow flow, TensorSpan inputs, std::string_view name);

void require_predicate(const Spec& spec);

}  // namespace tapegrad
