#include "core/control/loop.h"

#include <chrono>
#include <cstring>

#include "core/host.h"
#include "core/tape.h"

namespace tapegrad {
namespace {

// The items of the state that the body does not just pass on.
std::vector<size_t> changing_items(const Function& body) {
  const Graph& graph = body.graph();
  std::vector<size_t> items;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (graph.outputs[i] != graph.inputs[i]) items.push_back(i);
  }
  return items;
}

class Interrupts {
 public:
  void poll() {
    if (!host_lock.check_interrupt || Clock::now() - checked_ < std::chrono::milliseconds(100)) return;
    host_lock.check_interrupt();
    checked_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point checked_ = Clock::now();
};

// A stack of states. It grows in blocks, so it never holds two copies of them.
class Trail {
 public:
  Trail(TensorSpan state, const std::vector<size_t>& items) : items_(items) {
    for (size_t i : items) step_bytes_ += state[i].spec().bytes();
    block_steps_ = std::max<int64_t>(1, kBlockBytes / std::max<int64_t>(1, step_bytes_));
  }

  bool empty() const { return steps_ == 0; }

  void push(TensorSpan state) {
    static Counter& kept = counter("bytes_kept");
    if (steps_ % block_steps_ == 0) {
      blocks_.push_back(Tensor::scratch(block_steps_ * step_bytes_));
      kept.add(block_steps_ * step_bytes_);
    }
    std::byte* next = place_of(steps_++);
    for (size_t i : items_) {
      std::memcpy(next, state[i].dense().data(), state[i].spec().bytes());
      next += state[i].spec().bytes();
    }
  }

  void pop_into(Tensors& state) {
    const std::byte* next = place_of(--steps_);
    for (size_t i : items_) {
      state[i] = Tensor::allocate(state[i].spec());
      std::memcpy(state[i].data(), next, state[i].spec().bytes());
      next += state[i].spec().bytes();
    }
    if (steps_ % block_steps_ == 0) blocks_.pop_back();
  }

 private:
  static constexpr int64_t kBlockBytes = 1 << 12;

  std::byte* place_of(int64_t step) const {
    return static_cast<std::byte*>(blocks_.back().data()) + step % block_steps_ * step_bytes_;
  }

  const std::vector<size_t>& items_;
  int64_t step_bytes_ = 0, block_steps_, steps_ = 0;
  std::vector<Tensor> blocks_;
};

// Under a tape the body runs op by op, so that a small part of a large argument gets a small gradient.
void add_sparsely(const Function& body, TensorSpan arguments, TensorSpan cotangents, std::span<const bool> needs,
                  std::vector<Cotangent>& sums) {
  const auto tape = std::make_shared<Tape>(Tape::Kind::internal);
  std::vector<Source> sources;
  Tensors targets, seeds;
  {
    const Recording recording(*tape);
    for (size_t i = 0; i < needs.size(); ++i) {
      sources.push_back({arguments[i]});
      if (needs[i]) tape->watch(arguments[i]);
    }
    const Tensors results = body(arguments);
    for (size_t i = 0; i < cotangents.size(); ++i) {
      if (!cotangents[i]) continue;
      targets.push_back(results[i]);
      seeds.push_back(cotangents[i]);
    }
  }
  std::vector<Cotangent> parts = tape->backward(targets, seeds, sources);
  for (size_t i = 0; i < parts.size(); ++i) sums[i].add(std::move(parts[i]));
}

}  // namespace

bool is_true(const Tensor& predicate) {
  predicate.require_values("steer all devices");
  require_predicate(predicate.spec());
  return *static_cast<const Bool*>(predicate.data());
}

Tensors run_while(const ControlFlow& flow, TensorSpan inputs, const std::function<void(TensorSpan)>& before_step) {
  const std::vector<size_t> changing = changing_items(*flow.second);
  Tensors state(inputs.begin(), inputs.end());
  for (Interrupts interrupts; is_true((*flow.first)(state)[0]); interrupts.poll()) {
    if (before_step) before_step(state);
    Tensors next = (*flow.second)(state);
    for (size_t i : changing) state[i] = std::move(next[i]);
  }
  return Tensors(state.begin(), state.begin() + flow.second->graph().outputs.size());
}

Tensors loop_gradient(const ControlFlow& flow, TensorSpan inputs) {
  const Function& body = *flow.second;
  const auto& [wanted, seeded] = flow.derivatives[0];
  const std::vector<size_t> changing = changing_items(body);
  Tensors arguments(inputs.begin(), inputs.begin() + wanted.size());
  Trail trail(arguments, changing);
  run_while(flow, arguments, [&](TensorSpan state) { trail.push(state); });

  std::vector<Cotangent> sums(arguments.size());
  for (size_t i = 0, next = wanted.size(); i < seeded.size(); ++i) {
    if (seeded[i]) sums[i].add(inputs[next++]);
  }
  SmallVector<bool, 4> needs(wanted.begin(), wanted.end());
  for (size_t i : changing) needs[i] = is_inexact(arguments[i].dtype());
  const bool is_sparse = body.reads_sparsely(arguments, [&](size_t i) { return needs[i]; });
  for (Interrupts interrupts; !trail.empty(); interrupts.poll()) {
    trail.pop_into(arguments);
    Tensors cotangents(seeded.size());
    for (size_t i : changing) cotangents[i] = sums[i].take();
    if (std::ranges::none_of(cotangents, &Tensor::id)) break;
    if (is_sparse) {
      add_sparsely(body, arguments, cotangents, needs, sums);
      continue;
    }
    const Tensors parts = body.pullback(arguments, cotangents, needs);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i]) sums[i].add(parts[i]);
    }
  }
  Tensors gradients;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) gradients.push_back(sums[i].total());
  }
  return gradients;
}

}  // namespace tapegrad
