#include "core/engines/plan.h"

#include <map>
#include <numeric>
#include <set>

#include "core/host.h"

namespace tapegrad {
namespace {

// Each broadcast operand holds a register for the whole of a fusion, so an endless one would outgrow the cache.
constexpr size_t kLongestFusion = 48;
constexpr int64_t kLargestArena = int64_t{1} << 60;
constexpr int kNone = -1;

int64_t aligned(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

class Planner {
 public:
  Planner(const Graph& graph, std::span<const Spec> inputs)
      : graph_(graph),
        made_in_(graph.specs.size(), kNone),
        last_read_in_(graph.specs.size(), kNone),
        is_result_(graph.specs.size()) {
    plan_.specs = infer_specs(graph, inputs);
    plan_.roots.resize(graph.specs.size());
    std::iota(plan_.roots.begin(), plan_.roots.end(), 0);
  }

  Plan plan() && {
    const std::vector<bool> live = live_nodes(graph_);
    for (size_t node = 0; node < live.size(); ++node) {
      if (live[node]) schedule(static_cast<int>(node));
    }
    for (int value : graph_.outputs) {
      const int root = plan_.roots[value];
      if (made_in_[root] != kNone && !is_result_[root]) plan_.results.push_back(root);
      is_result_[root] = true;
    }
    int registers = 0;
    int64_t item = 1;
    for (const Spec& spec : plan_.specs) item = std::max(item, item_size(spec.dtype));
    for (Step& step : plan_.steps) {
      if (!step.fusion) continue;
      compile(step.nodes, *step.fusion);
      registers = std::max(registers, step.fusion->registers);
      plan_.register_bytes =
          std::max(plan_.register_bytes, aligned(BroadcastReader::scratch_bytes(step.fusion->size, item)));
    }
    plan_.arena_bytes = registers * plan_.register_bytes;
    place_values();
    return std::move(plan_);
  }

 private:
  Loop loop_of(const Node& node) const {
    return node.op->loop ? node.op->loop(args_of(plan_.specs, node.inputs), node.attrs) : nullptr;
  }

  void schedule(int index) {
    const Node& node = graph_.nodes[index];
    if (node.op->is_view()) {
      for (size_t i = 0; i < node.outputs.size(); ++i) plan_.roots[node.outputs[i]] = plan_.roots[node.inputs[i]];
      return;
    }
    const int step = loop_of(node) ? fusion_for(node) : new_step();
    plan_.steps[step].nodes.push_back(index);
    for (int value : node.outputs) made_in_[value] = step;
    for (int value : node.data_inputs()) {
      int& last = last_read_in_[plan_.roots[value]];
      last = std::max(last, step);
    }
    const int64_t work = work_of(*node.op, args_of(plan_.specs, node.inputs), args_of(plan_.specs, node.outputs));
    plan_.work = std::min(kLongWork, plan_.work + work + kWorkPerOp / 8);
  }

  int new_step() {
    plan_.steps.emplace_back();
    return static_cast<int>(plan_.steps.size()) - 1;
  }

  // The latest fusion of the node's shape, provided that the node's inputs are ready by then.
  int fusion_for(const Node& node) {
    const Shape& shape = plan_.specs[node.outputs[0]].shape;
    int& step = latest_fusion_.try_emplace({shape.dims.begin(), shape.dims.end()}, kNone).first->second;
    const auto ready = [&](int value) { return made_in_[plan_.roots[value]] <= step; };
    if (step == kNone || plan_.steps[step].nodes.size() == kLongestFusion ||
        !std::ranges::all_of(node.data_inputs(), ready)) {
      step = new_step();
      plan_.steps[step].fusion.emplace().size = shape.size();
    }
    return step;
  }

  bool needs_memory(int root) const {
    const int step = made_in_[root];
    return step == kNone || !plan_.steps[step].fusion || is_result_[root] || last_read_in_[root] > step;
  }

  void compile(const std::vector<int>& nodes, Fusion& fusion) const {
    const Shape& shape = plan_.specs[graph_.nodes[nodes[0]].outputs[0]].shape;
    std::map<int, int> loaded, held, reads_left;
    for (int node : nodes) {
      for (int value : graph_.nodes[node].data_inputs()) {
        ++reads_left[plan_.roots[value]];
        // An operand of the fusion's size has its layout too, whatever axes of length one it lacks.
        if (plan_.specs[value].shape.size() == fusion.size || loaded.contains(value)) continue;
        loaded[value] = fusion.registers++;
        fusion.loads.push_back({plan_.roots[value], loaded[value], BroadcastReader(plan_.specs[value], shape)});
      }
    }

    std::vector<int> spare;
    std::set<int> fetched;
    const auto place_of = [&](int value, const Op& op) -> Fusion::Place {
      const int root = plan_.roots[value];
      const int64_t item = item_size(plan_.specs[value].dtype);
      if (loaded.contains(value)) return {false, loaded[value], item};
      if (needs_memory(root))
        return {true, root, item, fetched.insert(root).second && fusion.size >= kDistantSize && !op.loop_fetches};
      if (!held.contains(root)) {
        if (spare.empty()) spare.push_back(fusion.registers++);
        held[root] = spare.back();
        spare.pop_back();
      }
      return {false, held[root], item};
    };
    for (int index : nodes) {
      const Node& node = graph_.nodes[index];
      Fusion::Instruction instruction{index, loop_of(node), {}, place_of(node.outputs[0], *node.op)};
      for (int value : node.data_inputs()) instruction.in.push_back(place_of(value, *node.op));
      for (int value : node.data_inputs()) {
        const int root = plan_.roots[value];
        if (--reads_left[root] == 0 && held.contains(root)) spare.push_back(held[root]);
      }
      fusion.instructions.push_back(std::move(instruction));
    }
  }

  // Gives each value the smallest buffer that is large enough and whose last reader has run.
  void place_values() {
    using Buffer = std::pair<int64_t, int64_t>;
    std::multimap<int64_t, int64_t> offsets_by_size;
    std::vector<std::vector<Buffer>> freed_after(plan_.steps.size());
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      for (int node : plan_.steps[step].nodes) {
        for (int value : graph_.nodes[node].outputs) {
          if (is_result_[value] || !needs_memory(value)) continue;
          Buffer buffer{aligned(plan_.specs[value].bytes()), plan_.arena_bytes};
          if (const auto fit = offsets_by_size.lower_bound(buffer.first); fit != offsets_by_size.end()) {
            buffer = *fit;
            offsets_by_size.erase(fit);
          } else {
            ++plan_.buffers;
            plan_.arena_bytes += buffer.first;
            if (plan_.arena_bytes > kLargestArena) fail(Fault::memory, "the function's values cannot fit in memory");
          }
          plan_.placements.push_back({value, buffer.second});
          freed_after[std::max(last_read_in_[value], made_in_[value])].push_back(buffer);
        }
      }
      offsets_by_size.insert(freed_after[step].begin(), freed_after[step].end());
    }
  }

  const Graph& graph_;
  Plan plan_;
  // Steps, by root value.
  std::vector<int> made_in_, last_read_in_;
  std::vector<bool> is_result_;
  std::map<std::vector<int64_t>, int> latest_fusion_;
};

}  // namespace

Plan make_plan(const Graph& graph, std::span<const Spec> inputs) { return Planner(graph, inputs).plan(); }

}  // namespace tapegrad
