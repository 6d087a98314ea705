// Running a graph on several devices. It is cut where values move between them, and each device runs its piece whole,
// so threads meet once for each piece, not for each op.
#include <deque>
#include <map>

#include "core/journal.h"
#include "core/parallel/parallel.h"

namespace tapegrad {
namespace {

class OnEachDevice final : public Executable {
 public:
  OnEachDevice(const Engine& engine, const Graph& graph) : local_(engine.compile(graph)) {}

  Tensors run(TensorSpan inputs) const override {
    if (std::ranges::none_of(inputs, &Tensor::devices)) return local_->run(inputs);
    return map_devices(inputs, [&](TensorSpan components) { return local_->run(components); });
  }
  Schedule schedule() const override { return local_->schedule(); }

 private:
  const std::unique_ptr<const Executable> local_;
};

class Staged final : public Executable {
 public:
  Staged(const Engine& engine, const Graph& graph) : graph_(graph) {
    // By the number of moves before them, and then by place: the host first, and moves last.
    constexpr int kMove = kMostDevices + 1;
    std::map<std::pair<int, int>, std::vector<int>> groups;
    std::vector<int> moves_before(graph.specs.size());
    std::pair<int, int> last_impure;
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      int moves = 0, place = 0;
      for (int value : node.inputs) {
        moves = std::max(moves, moves_before[value]);
        place = std::max(place, graph.devices[value]);
      }
      if (node.op->across) place = kMove;
      if (is_impure(*node.op, node.attrs)) {
        // Side effects keep their order.
        moves = std::max(moves, last_impure.first + (place < last_impure.second));
        last_impure = {moves, place};
      }
      groups[{moves, place}].push_back(static_cast<int>(i));
      for (int value : node.outputs) moves_before[value] = moves + (node.op->across != nullptr);
    }
    std::vector<bool> read_later(graph.specs.size());
    for (int value : graph.outputs) read_later[value] = true;
    for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
      Stage& stage = stages_.emplace_front(Stage{std::move(group->second)});
      cut_out(stage, read_later);
      if (group->first.second != kMove) stage.executable = std::make_unique<OnEachDevice>(engine, stage.graph);
    }
  }

  Tensors run(TensorSpan inputs) const override {
    std::vector<Tensor> values(graph_.specs.size());
    const auto take = [&](std::span<const int> list) {
      Tensors tensors;
      for (int value : list) tensors.push_back(values[value]);
      return tensors;
    };
    const auto put = [&](std::span<const int> list, TensorSpan tensors) {
      for (size_t i = 0; i < list.size(); ++i) values[list[i]] = tensors[i];
    };
    put(graph_.inputs, inputs);
    for (const Constant& constant : graph_.constants) values[constant.value] = constant.tensor;
    for (const Stage& stage : stages_) {
      if (stage.executable) {
        put(stage.graph.outputs, stage.executable->run(take(stage.graph.inputs)));
      } else {
        for (const Node& node : stage.graph.nodes)
          put(node.outputs, execute_in_parallel(node.call(), take(node.inputs)));
      }
      for (int value : stage.dying) values[value] = {};
    }
    Tensors outputs = take(graph_.outputs);
    for (Tensor& output : outputs) output = output.view(output.spec());
    return outputs;
  }

  Schedule schedule() const override {
    if (!std::ranges::all_of(graph_.specs, &Shape::is_static, &Spec::shape)) {
      fail(Fault::value, "a schedule needs known shapes, but components differ in theirs");
    }
    Schedule whole;
    for (const Stage& stage : stages_) {
      if (!stage.executable) {
        for (int node : stage.nodes) whole.steps.push_back({node});
        continue;
      }
      Schedule part = stage.executable->schedule();
      whole.buffers += part.buffers;
      for (int value : stage.graph.outputs) whole.buffers += std::ranges::count(graph_.outputs, value) == 0;
      for (std::vector<int>& step : part.steps) {
        for (int& node : step) node = stage.nodes[node];
        whole.steps.push_back(std::move(step));
      }
    }
    return whole;
  }

 private:
  struct Stage {
    std::vector<int> nodes;
    Graph graph{};
    // Null for a stage of moves.
    std::unique_ptr<const Executable> executable{};
    std::vector<int> dying{};
  };

  void cut_out(Stage& stage, std::vector<bool>& read_later) const {
    Graph& piece = stage.graph;
    piece.specs = graph_.specs;
    std::vector<bool> known(graph_.specs.size());
    for (int index : stage.nodes) {
      const Node& node = piece.nodes.emplace_back(graph_.nodes[index]);
      for (int value : node.inputs) {
        if (!known[value]) piece.inputs.push_back(value);
        known[value] = true;
      }
      for (int value : node.outputs) {
        if (read_later[value]) piece.outputs.push_back(value);
        known[value] = true;
      }
    }
    for (int value : piece.inputs) {
      if (!read_later[value]) stage.dying.push_back(value);
      read_later[value] = true;
    }
  }

  const Graph& graph_;
  // An executable refers to its stage's graph, which must not move.
  std::deque<Stage> stages_;
};

}  // namespace

std::unique_ptr<const Executable> compile_for_devices(const Engine& engine, const Graph& graph) {
  const auto handles_tensors = [](const Node& node) { return node.op->across != nullptr; };
  if (std::ranges::any_of(graph.nodes, handles_tensors) || std::ranges::any_of(graph.devices, std::identity())) {
    return std::make_unique<Staged>(engine, graph);
  }
  return std::make_unique<OnEachDevice>(engine, graph);
}

}  // namespace tapegrad
