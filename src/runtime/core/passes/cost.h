// Estimates of what running a node takes, from its shapes alone.
#pragma once

#include "core/graph.h"

namespace tapegrad {

struct Cost {
  double flops = 0;
  // Read and written.
  double bytes = 0;
};

// Empty where a shape is unknown. A `cond` costs its dearer branch, and a `while_loop` one iteration.
std::optional<Cost> cost_of(const Graph& graph, const Node& node);

}  // namespace tapegrad
