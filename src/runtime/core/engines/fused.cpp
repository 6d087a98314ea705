// The `fused` engine: plans once per set of input shapes, then runs with no shape rule and one scratch allocation.
#include <deque>
#include <mutex>

#include "core/engines/engine.h"
#include "core/engines/plan.h"
#include "core/host.h"
#include "core/profiler.h"

namespace tapegrad {
namespace {

constexpr size_t kMostPlans = 32;

class Run {
 public:
  Run(const Graph& graph, const Plan& plan, TensorSpan inputs)
      : graph_(graph),
        plan_(plan),
        memory_(plan.specs.size()),
        tensors_(plan.specs.size()),
        arena_(Tensor::scratch(plan.arena_bytes)) {
    for (size_t i = 0; i < inputs.size(); ++i) bind(graph.inputs[i], inputs[i].dense());
    for (const Constant& constant : graph.constants) bind(constant.value, constant.tensor);
    for (int value : plan.results) bind(value, Tensor::allocate(plan.specs[value]));
    for (const auto& [value, offset] : plan.placements) memory_[value] = arena() + offset;
  }

  Tensors finish() {
    for (const Step& step : plan_.steps) {
      for (int node : step.nodes) graph_.nodes[node].op->runs->add(1);
      if (step.fusion) {
        const std::string name = is_profiling() ? name_of(step) : std::string();
        const Span span("kernel", name);
        run_fusion(*step.fusion);
      } else {
        const Node& node = graph_.nodes[step.nodes[0]];
        run_kernel(node.call(), args(node.inputs), args(node.outputs));
      }
    }
    Tensors outputs;
    for (int value : graph_.outputs) outputs.push_back(tensors_[plan_.roots[value]].view(plan_.specs[value]));
    return outputs;
  }

 private:
  std::byte* arena() const { return static_cast<std::byte*>(arena_.data()); }
  std::byte* register_at(int index) const { return arena() + index * plan_.register_bytes; }

  std::string name_of(const Step& step) const {
    std::string name;
    for (int node : step.nodes) name += text(name.empty() ? "" : "+", graph_.nodes[node].op->name);
    return name;
  }

  void bind(int value, Tensor tensor) {
    memory_[value] = static_cast<std::byte*>(tensor.data());
    tensors_[value] = std::move(tensor);
  }

  ArgList args(const Values& values) const {
    ArgList list;
    for (int value : values) list.push_back({&plan_.specs[value], memory_[plan_.roots[value]]});
    return list;
  }

  void run_fusion(const Fusion& fusion) const {
    // Loads have the first registers, but need not leave their blocks there.
    SmallVector<std::byte*, 16> blocks;
    for (int i = 0; i < fusion.registers; ++i) blocks.push_back(register_at(i));
    SmallVector<int64_t, 16> held(fusion.loads.size(), BroadcastReader::kNothingHeld);
    for (int64_t start = 0; start < fusion.size; start += kBlock) {
      const int64_t count = std::min(kBlock, fusion.size - start);
      const auto address = [&](const Fusion::Place& place) {
        if (!place.in_memory) return blocks[place.index];
        if (place.fetch) fetch_block(memory_[place.index], place.item, start + kBlock, fusion.size);
        return memory_[place.index] + start * place.item;
      };
      for (const Fusion::Load& load : fusion.loads) {
        const void* block =
            load.reader.read(memory_[load.value], start, count, register_at(load.target), held[load.target]);
        blocks[load.target] = static_cast<std::byte*>(const_cast<void*>(block));
      }
      for (const Fusion::Instruction& instruction : fusion.instructions) {
        const void* in[kMaxLoopInputs] = {};
        for (size_t i = 0; i < instruction.in.size(); ++i) in[i] = address(instruction.in[i]);
        try {
          instruction.loop(count, in, address(instruction.out));
        } catch (const Error& error) {
          const Node& node = graph_.nodes[instruction.node];
          blame(node.call(), args(node.inputs), error);
        }
      }
    }
  }

  const Graph& graph_;
  const Plan& plan_;
  std::vector<std::byte*> memory_;
  std::vector<Tensor> tensors_;
  Tensor arena_;
};

class Fused final : public Executable {
 public:
  explicit Fused(const Graph& graph) : graph_(graph) {}

  Tensors run(TensorSpan inputs) const override {
    const std::shared_ptr<const Plan> plan = plan_for(inputs);
    const LongWork unlocked(plan->work);
    return Run(graph_, *plan, inputs).finish();
  }

  Schedule schedule() const override {
    const Plan plan = make_plan(graph_, {});
    Schedule schedule{{}, plan.buffers};
    for (const Step& step : plan.steps) schedule.steps.push_back(step.nodes);
    return schedule;
  }

 private:
  std::shared_ptr<const Plan> plan_for(TensorSpan inputs) const {
    {
      const std::lock_guard lock(mutex_);
      for (const auto& plan : plans_) {
        const auto fits = [&](const Tensor& input, int value) { return input.spec() == plan->specs[value]; };
        if (std::ranges::equal(inputs, graph_.inputs, fits)) return plan;
      }
    }
    std::vector<Spec> specs;
    for (const Tensor& input : inputs) specs.push_back(input.spec());
    auto plan = std::make_shared<const Plan>(make_plan(graph_, specs));
    const std::lock_guard lock(mutex_);
    if (plans_.size() == kMostPlans) plans_.pop_back();
    plans_.push_front(plan);
    return plan;
  }

  const Graph& graph_;
  mutable std::mutex mutex_;
  mutable std::deque<std::shared_ptr<const Plan>> plans_;
};

}  // namespace

std::unique_ptr<const Executable> compile_fused(const Graph& graph) { return std::make_unique<Fused>(graph); }

}  // namespace tapegrad
