#include "core/dispatch.h"

#include "core/journal.h"
#include "core/parallel/parallel.h"
#include "core/parallel/sharding.h"
#include "core/promotion.h"
#include "core/tape.h"
#include "core/trace.h"

namespace tapegrad {
namespace {

Tensors run_now(const Call& call, TensorSpan inputs) {
  const bool is_parallel = call.op.across || std::ranges::any_of(inputs, &Tensor::devices);
  return is_parallel ? execute_in_parallel(call, inputs) : execute(call, inputs);
}

Tensors run_or_recall(const Context& context, const Call& call, TensorSpan inputs) {
  if (!context.journal || !is_impure(call.op, call.attrs)) return run_now(call, inputs);
  return context.journal->recall(call, inputs, [&] {
    const Isolation isolation;
    return run_now(call, inputs);
  });
}

// A user's kernel may itself have read a tensor that it closes over.
uint64_t stamp_of_results(const Call& call, TensorSpan inputs, uint64_t start) {
  const uint64_t now = read_clock.load(std::memory_order_relaxed);
  if (now == 0 || (now != start && !call.op.builtin)) return now;
  if (std::ranges::count(call.op.attrs, AttrType::real, &AttrSchema::type)) return now;
  return latest_stamp(inputs.first(std::min(inputs.size(), call.op.first_shape_only)));
}

void note_foreign_results(const Op& op, TensorSpan inputs, TensorSpan outputs) {
  const size_t count = &op == &assign_op() ? 1 : std::min(inputs.size(), op.first_shape_only);
  ForeignWork::note_results(inputs.first(count), outputs, op.differentiable);
}

Tensors run_or_trace(const Context& context, const Call& call, TensorSpan inputs, bool weak) {
  try {
    for (const Tensor& input : inputs) check_in_scope(input, context.trace);
  } catch (const Error& error) {
    blame(call, args_of(inputs), error);
  }
  const uint64_t start = read_clock.load(std::memory_order_relaxed);
  Tensors outputs = context.trace ? context.trace->add(call, inputs, weak) : run_or_recall(context, call, inputs);
  const uint64_t stamp = stamp_of_results(call, inputs, start);
  for (Tensor& output : outputs) output.set_stamp(stamp);
  if (context.trace) {
    context.trace->note_stamp(stamp);
  } else if (ForeignWork::is_wanted()) [[unlikely]] {
    note_foreign_results(call.op, inputs, outputs);
  }
  if (call.op.differentiable) context.record(call, inputs, outputs);
  if (weak && !context.trace && !context.is_followed(outputs)) outputs[0].mark_weak();
  return outputs;
}

Tensors promoted(const Call& call, TensorSpan inputs) {
  try {
    return promote(call.op, inputs);
  } catch (const Error& error) {
    blame(call, args_of(inputs), error);
  }
}

Tensors dispatch(const Call& call, TensorSpan inputs, bool weak) {
  const Context& context = Context::current();
  Tensors prepared;
  if (!context.replays.empty()) inputs = prepared = context.resolve(inputs);
  if (needs_promotion(call.op, inputs)) inputs = prepared = promoted(call, inputs);
  if (context.on_components || std::ranges::none_of(inputs, &Tensor::devices)) {
    return run_or_trace(context, call, inputs, weak);
  }
  return apply_sharded(call, inputs, [](const Call& each, TensorSpan operands) {
    return run_or_trace(Context::current(), each, operands, false);
  });
}

}  // namespace

Context& Context::current() {
  thread_local Context context;
  return context;
}

uint64_t Context::trace_id() const { return trace ? trace->id() : 0; }

Tensor Context::resolve(Tensor tensor) const {
  for (const auto& replay : replays) {
    if (tensor && tensor.is_traced() && tensor.trace() == replay->trace) {
      if (const Tensor& value = replay->values[tensor.value()]) tensor = value;
      continue;
    }
    const auto found =
        std::ranges::find_if(replay->substitutes, [&](auto& it) { return same_value(it.first, tensor); });
    if (found != replay->substitutes.end()) tensor = found->second;
  }
  return tensor;
}

Tensors Context::resolve(TensorSpan tensors) const {
  Tensors resolved;
  for (const Tensor& tensor : tensors) resolved.push_back(resolve(tensor));
  return resolved;
}

bool Context::is_recording(const Tensor& tensor) const {
  return std::ranges::any_of(tapes, [&](const auto& tape) { return tape->tracks(tensor); });
}

bool Context::is_followed(TensorSpan tensors) const {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) { return is_recording(tensor); }) ||
         !Tape::following(tensors).empty();
}

void Context::record(const Call& call, TensorSpan inputs, TensorSpan outputs) const {
  const uint32_t thread = tapes.empty() ? Tape::this_thread() : tapes[0]->thread();
  bool is_tracked = false, is_foreign = false;
  for (const Tensor& input : inputs) {
    is_tracked |= input.tracker() != 0;
    is_foreign |= input.tracker() != 0 && input.tracker() != thread;
  }
  if (!is_tracked) return;
  // A tape from outside the trace sees the traced function's call instead of its ops.
  const uint64_t level = trace_id();
  for (const auto& tape : tapes) {
    if (tape->level() == level) tape->record(call, inputs, outputs, false);
  }
  if (trace || !is_foreign) return;
  for (const auto& tape : Tape::following(inputs)) tape->record(call, inputs, outputs, true);
}

Tensors apply_op(const Op& op, TensorSpan inputs, const Attrs& attrs, std::string_view name) {
  return dispatch({op, attrs, name}, inputs, false);
}

Tensor apply_operator(const Op& op, TensorSpan inputs, const Attrs& attrs) {
  return std::move(dispatch({op, attrs, {}}, inputs, std::ranges::all_of(inputs, &Tensor::is_weak))[0]);
}

}  // namespace tapegrad
