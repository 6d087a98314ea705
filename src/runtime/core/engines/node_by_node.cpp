// The `graph` engine: every node runs as it would eagerly, and each value is freed after its last use.
#include "core/engines/engine.h"
#include "core/host.h"

namespace tapegrad {
namespace {

class NodeByNode final : public Executable {
 public:
  explicit NodeByNode(const Graph& graph) : graph_(graph), dying_(graph.nodes.size()) {
    std::vector<bool> used_later(graph.specs.size());
    for (int value : graph.outputs) used_later[value] = true;
    for (size_t i = graph.nodes.size(); i-- > 0;) {
      for (const Values* values : {&graph.nodes[i].outputs, &graph.nodes[i].inputs}) {
        for (int value : *values) {
          if (!used_later[value]) dying_[i].push_back(value);
          used_later[value] = true;
        }
      }
    }
  }

  Tensors run(TensorSpan inputs) const override {
    const LongWork unlocked(static_cast<int64_t>(graph_.nodes.size()) * kWorkPerOp);
    std::vector<Tensor> values(graph_.specs.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph_.inputs[i]] = inputs[i];
    for (const Constant& constant : graph_.constants) values[constant.value] = constant.tensor;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      Tensors operands;
      for (int value : node.inputs) operands.push_back(values[value]);
      Tensors results = execute(node.call(), operands);
      for (size_t j = 0; j < results.size(); ++j) {
        if (!node.op->builtin) check_as_traced(graph_, node, args_of(operands), j, results[j].spec());
        values[node.outputs[j]] = std::move(results[j]);
      }
      for (int value : dying_[i]) values[value] = {};
    }
    Tensors outputs;
    for (int value : graph_.outputs) outputs.push_back(values[value].view(values[value].spec()));
    return outputs;
  }

  Schedule schedule() const override {
    Schedule schedule;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (node.op->is_view()) continue;
      schedule.steps.push_back({static_cast<int>(i)});
      for (int value : node.outputs) schedule.buffers += std::ranges::count(graph_.outputs, value) == 0;
    }
    return schedule;
  }

 private:
  const Graph& graph_;
  std::vector<Values> dying_;
};

}  // namespace

std::unique_ptr<const Executable> compile_node_by_node(const Graph& graph) {
  return std::make_unique<NodeByNode>(graph);
}

}  // namespace tapegrad
