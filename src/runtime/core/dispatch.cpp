#include "core/dispatch.h"

#include "core/parallel/parallel.h"
#include "core/promotion.h"
#include "core/tape.h"
#include "core/trace.h"

namespace tapegrad {
namespace {

Tensors run_or_trace(const Context& context, const Call& call, TensorSpan inputs, bool weak) {
  try {
    for (const Tensor& input : inputs) check_in_scope(input, context.trace);
  } catch (const Error& error) {
    blame(call, args_of(inputs), error);
  }
  Tensors outputs = context.trace ? context.trace->add(call, inputs, weak)
                    : call.op.across || std::ranges::any_of(inputs, &Tensor::devices)
                        ? execute_in_parallel(call, inputs)
                        : execute(call, inputs);
  if (call.op.differentiable) context.record(call, inputs, outputs);
  if (weak && !context.trace && !context.is_recording(outputs[0])) outputs[0].mark_weak();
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
  return run_or_trace(context, call, inputs, weak);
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

void Context::record(const Call& call, TensorSpan inputs, TensorSpan outputs) const {
  // A tape from outside the trace sees the traced function's call instead of its ops.
  const uint64_t level = trace_id();
  for (const auto& tape : tapes) {
    if (tape->level() == level) tape->record(call, inputs, outputs);
  }
}

Tensors apply_op(const Op& op, TensorSpan inputs, const Attrs& attrs, std::string_view name) {
  return dispatch({op, attrs, name}, inputs, false);
}

Tensor apply_operator(const Op& op, TensorSpan inputs, const Attrs& attrs) {
  return std::move(dispatch({op, attrs, {}}, inputs, std::ranges::all_of(inputs, &Tensor::is_weak))[0]);
}

}  // namespace tapegrad
