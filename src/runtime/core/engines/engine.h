// An engine turns a graph into something that runs.
#pragma once

#include "core/graph.h"

namespace tapegrad {

// What an engine does with a graph.
struct Schedule {
  // For each pass over memory, the indices of the nodes that it computes.
  std::vector<std::vector<int>> steps;
  // How many buffers a run takes for values other than its results.
  int buffers = 0;
};

class Executable {
 public:
  virtual ~Executable() = default;
  // The inputs fit the graph's. Every result is a tensor with an id of its own, as tapes require.
  virtual Tensors run(TensorSpan inputs) const = 0;
  // Only for a graph whose inputs have static shapes.
  virtual Schedule schedule() const = 0;
};

struct Engine {
  std::string_view name;
  // The graph outlives the result.
  std::unique_ptr<const Executable> (*compile)(const Graph& graph);
};

const Engine& find_engine(std::string_view name);

std::unique_ptr<const Executable> compile_node_by_node(const Graph& graph);
std::unique_ptr<const Executable> compile_fused(const Graph& graph);

}  // namespace tapegrad
