#include "core/tape.h"

#include <deque>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "core/custom_gradient.h"
#include "core/host.h"
#include "core/ops/ops.h"
#include "core/parallel/parallel.h"
#include "core/trace.h"

namespace tapegrad {

// A flat list, so that neither the backward pass nor the destructor recurses, however long the computation.
class Tape::Log {
 public:
  void watch(const Tensor& tensor) {
    if (!is_inexact(tensor.dtype()) || slot_of(tensor) != kUntracked) return;
    watched_.push_back(tensor);
    track(tensor, kUntracked);
  }

  bool tracks(const Tensor& tensor) const { return slot_of(tensor) != kUntracked; }

  void record(const Call& call, TensorSpan inputs, TensorSpan outputs) {
    Slots slots;
    for (const Tensor& input : inputs.first(std::min(inputs.size(), call.op.first_shape_only))) {
      slots.push_back(slot_of(input));
    }
    if (std::ranges::all_of(slots, [](int slot) { return slot == kUntracked; })) return;
    if (std::ranges::none_of(outputs, is_inexact, &Tensor::dtype)) return;
    entries_.emplace_back(call, inputs, outputs, std::move(slots), static_cast<int>(producers_.size()));
    for (const Tensor& output : outputs) track(output, static_cast<int>(entries_.size()) - 1);
  }

  Tensors backward(TensorSpan targets, TensorSpan seeds, TensorSpan sources, bool consume) {
    const LongWork unlocked(static_cast<int64_t>(entries_.size()) * kWorkPerOp);
    Pass pass{std::vector<Tensor>(producers_.size()), std::vector<Role>(producers_.size(), Role::idle)};
    Slots source_slots;
    for (const Tensor& source : sources) {
      source_slots.push_back(slot_of(source));
      if (source_slots.back() != kUntracked) pass.roles[source_slots.back()] = Role::source;
    }
    mark_paths(pass);
    for (size_t i = 0; i < targets.size(); ++i) {
      const int slot = slot_of(targets[i]);
      if (pass.needs(slot))
        pass.accumulate(slot, seeds[i] ? place_like(seeds[i], targets[i]) : op<"ones_like">({targets[i]}));
    }
    // A persistent tape that is still recording grows meanwhile, which moves no element of a deque.
    for (size_t i = entries_.size(); i-- > 0;) {
      propagate(entries_[i], pass);
      if (consume) entries_.pop_back();
    }
    Tensors gradients;
    for (int slot : source_slots) gradients.push_back(slot == kUntracked ? Tensor() : pass.cotangents[slot]);
    return gradients;
  }

 private:
  static constexpr int kUntracked = -1;
  using Slots = SmallVector<int, 4>;

  struct Entry {
    Entry(const Call& call, TensorSpan in, TensorSpan out, Slots slots, int first_output)
        : op(call.op),
          attrs(call.attrs),
          name(call.name),
          inputs(in.begin(), in.end()),
          outputs(out.begin(), out.end()),
          slots(std::move(slots)),
          first_output(first_output) {}

    const Op& op;
    Attrs attrs;
    std::string name;
    Tensors inputs, outputs;
    Slots slots;
    int first_output;
  };

  enum class Role : uint8_t { idle, on_path, source };

  struct Pass {
    std::vector<Tensor> cotangents;
    std::vector<Role> roles;

    bool needs(int slot) const { return slot != kUntracked && roles[slot] != Role::idle; }
    void accumulate(int slot, Tensor part) {
      cotangents[slot] = cotangents[slot] ? cotangents[slot] + part : std::move(part);
    }
  };

  int slot_of(const Tensor& tensor) const {
    const auto found = slots_.find(tensor.id());
    return found == slots_.end() ? kUntracked : found->second;
  }

  void track(const Tensor& tensor, int producer) {
    producers_.push_back(producer);
    if (is_inexact(tensor.dtype())) slots_.emplace(tensor.id(), static_cast<int>(producers_.size()) - 1);
  }

  void mark_paths(Pass& pass) const {
    for (const Entry& entry : entries_) {
      if (std::ranges::none_of(entry.slots, [&](int slot) { return pass.needs(slot); })) continue;
      for (size_t i = 0; i < entry.outputs.size(); ++i) {
        Role& role = pass.roles[entry.first_output + i];
        role = std::max(role, Role::on_path);
      }
    }
  }

  void propagate(const Entry& entry, Pass& pass) const {
    SmallVector<bool, 4> needs;
    for (size_t i = 0; i < entry.inputs.size(); ++i) {
      needs.push_back(i < entry.slots.size() && pass.needs(entry.slots[i]));
    }
    Tensors cotangents;
    for (size_t i = 0; i < entry.outputs.size(); ++i) {
      Tensor& cotangent = pass.cotangents[entry.first_output + i];
      cotangents.push_back(pass.roles[entry.first_output + i] == Role::source ? cotangent : std::move(cotangent));
    }
    if (std::ranges::count(needs, true) == 0 || std::ranges::none_of(cotangents, &Tensor::id)) return;

    Tensors parts;
    try {
      const GradientRule* rule = find_gradient(entry.op);
      if (!rule) fail(Fault::lookup, "no gradient rule is registered for this op; see register_gradient");
      if (&entry.op == &custom_gradient_op()) check_closure(entry, pass);
      parts = (*rule)({entry.inputs, entry.outputs, cotangents, entry.attrs, needs, entry.name});
    } catch (const Error& error) {
      // The ops of a built-in rule have already named themselves, in the words that they use when traced.
      if (entry.op.gradient && &entry.op != &custom_gradient_op()) throw;
      blame({entry.op, entry.attrs, entry.name}, args_of(entry.inputs), error);
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      if (needs[i] && parts[i]) pass.accumulate(entry.slots[i], place_like(std::move(parts[i]), entry.inputs[i]));
    }
  }

  // A custom rule speaks for the function's arguments only. Any other way from its results to a source would
  // silently lose a part of the gradient.
  void check_closure(const Entry& entry, const Pass& pass) const {
    const int* arguments = entry.slots.begin() + entry.outputs.size();
    std::unordered_set<int> seen(arguments, entry.slots.end());
    std::vector<int> waiting(entry.slots.begin(), arguments);
    while (!waiting.empty()) {
      const int slot = waiting.back();
      waiting.pop_back();
      if (!pass.needs(slot) || !seen.insert(slot).second) continue;
      if (pass.roles[slot] == Role::source) {
        fail(Fault::value,
             "the function closes over a tensor that is being differentiated; pass it as a positional argument");
      }
      const Slots& earlier = entries_[producers_[slot]].slots;
      waiting.insert(waiting.end(), earlier.begin(), earlier.end());
    }
  }

  std::pmr::monotonic_buffer_resource pool_;
  std::pmr::deque<Entry> entries_{&pool_};
  // Each tracked tensor has a slot. The log keeps them all alive, so no id is ever reused.
  std::vector<Tensor> watched_;
  std::vector<int> producers_;
  std::pmr::unordered_map<const void*, int> slots_{&pool_};
};

Tape::Tape(bool persistent) : persistent_(persistent), log_(std::make_shared<Log>()) {}
Tape::~Tape() = default;

void Tape::check_available() const {
  if (recorder_ && *recorder_ != std::this_thread::get_id()) fail(Fault::state, "the tape is recording another thread");
  if (!log_) fail(Fault::state, "the tape has given its gradient; use Tape(persistent=True) to ask more than once");
}

void Tape::check_unread() const {
  if (readers_ > 0) fail(Fault::state, "the tape cannot change while it computes a gradient");
}

void Tape::start() {
  const std::lock_guard lock(mutex_);
  check_available();
  check_unread();
  if (recorder_) fail(Fault::state, "the tape is already recording");
  Context& context = Context::current();
  context.tapes.push_back(shared_from_this());
  level_ = context.trace_id();
  recorder_ = std::this_thread::get_id();
}

void Tape::stop() {
  const std::shared_ptr<Tape> self = shared_from_this();
  const std::lock_guard lock(mutex_);
  if (std::erase(Context::current().tapes, self) == 0) fail(Fault::state, "the tape is not recording this thread");
  recorder_.reset();
}

void Tape::watch(const Tensor& tensor) {
  const Context& context = Context::current();
  const Tensor resolved = context.resolve(tensor);
  check_in_scope(resolved, context.trace);
  const std::lock_guard lock(mutex_);
  check_available();
  check_unread();
  if (recorder_ && level_ != context.trace_id()) {
    fail(Fault::state, "a tape that was entered outside a traced function cannot watch a tensor inside it");
  }
  log_->watch(resolved);
}

bool Tape::tracks(const Tensor& tensor) const { return log_ && log_->tracks(tensor); }

void Tape::record(const Call& call, TensorSpan inputs, TensorSpan outputs) {
  if (log_) log_->record(call, inputs, outputs);
}

Tensors Tape::gradient(TensorSpan targets, TensorSpan cotangents, TensorSpan sources) {
  if (cotangents.size() != targets.size()) {
    fail(Fault::value, "there are ", targets.size(), " targets but ", cotangents.size(), " output gradients");
  }
  const Context& context = Context::current();
  Tensors seeds;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (cotangents[i] && !compatible(cotangents[i].shape(), targets[i].shape())) {
      fail(Fault::value, "output gradient ", i, " is ", cotangents[i].spec(), ", but its target is ",
           targets[i].spec());
    }
    seeds.push_back(cotangents[i] ? conform(cotangents[i], targets[i]) : Tensor());
  }

  std::shared_ptr<Log> log;
  {
    const std::lock_guard lock(mutex_);
    check_available();
    log = persistent_ ? log_ : std::move(log_);
    ++readers_;
  }
  const auto leave = [](Tape* tape) {
    const std::lock_guard lock(tape->mutex_);
    --tape->readers_;
  };
  const std::unique_ptr<Tape, decltype(leave)> reading(this);
  Tensors gradients = log->backward(context.resolve(targets), seeds, context.resolve(sources), !persistent_);
  // A rule may hand one cotangent to several inputs, or pass on the caller's own; a later tape must tell them apart.
  for (Tensor& gradient : gradients) {
    if (gradient) gradient = op<"identity">({gradient});
  }
  return gradients;
}

}  // namespace tapegrad
