#include "core/function.h"

#include "core/ops/ops.h"
#include "core/parallel/parallel.h"
#include "core/profiler.h"
#include "core/promotion.h"
#include "core/tape.h"
#include "core/trace.h"
#include "core/variable.h"

namespace tapegrad {

Function::Function(std::string name, const Compiler& compiler, Graph graph)
    : name_(std::move(name)),
      compiler_(compiler),
      graph_(run_passes(name_, compiler, std::move(graph))),
      executable_(compile_for_devices(*compiler.engine, graph_)) {}

const Op& Function::call_op() {
  static const Op& op = *keep_op({.name = "call", .gradient = [](const Backward& b) {
                                    return b.attrs.payload<Function>("function").backward(b);
                                  }});
  return op;
}

Tensors Function::checked_inputs(TensorSpan arguments) const {
  if (arguments.size() != graph_.arity()) {
    fail(Fault::type, name_, " was traced for ", graph_.arity(), " tensors, but got ", arguments.size());
  }
  const Context& context = Context::current();
  Tensors inputs = context.resolve(arguments);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Spec& expected = graph_.specs[graph_.inputs[i]];
    if (inputs[i].is_weak()) inputs[i] = adopt_dtype(inputs[i], expected.dtype);
    if (compatible(inputs[i].spec(), expected)) continue;
    fail(inputs[i].dtype() == expected.dtype ? Fault::value : Fault::type, name_, ": input ", i, " is ",
         inputs[i].spec(), ", but the signature says ", expected);
  }
  for (const Tensor& capture : graph_.captures) inputs.push_back(context.resolve(capture));
  for (const auto& variable : graph_.variables) inputs.push_back(variable->read());
  for (const Tensor& input : inputs) check_in_scope(input, context.trace);
  return inputs;
}

Tensors Function::operator()(TensorSpan arguments) const {
  if (graph_.assigned.empty()) return run(checked_inputs(arguments));
  const Update update(graph_.assigned);
  return store_assigned(graph_.assigned, run(checked_inputs(arguments)));
}

Tensors Function::run(TensorSpan inputs) const {
  const Context& context = Context::current();
  if (context.trace) {
    Tensors outputs = replay(graph_, inputs);
    // As from a call that is run, each result is a new tensor: not weak, and neither an input nor another's source.
    for (Tensor& output : outputs) output = op<"identity">({output});
    return outputs;
  }
  const Span span("function", name_);
  Tensors outputs = executable_->run(inputs);
  if (!context.tapes.empty()) {
    context.record({call_op(), {{"function", Payload(shared_from_this())}}, name_}, inputs, outputs);
  }
  return outputs;
}

// The adjoint computes the forward values again. A call then keeps nothing but its inputs alive, and the adjoint is
// a function like any other, which can be differentiated in turn.
Function::Adjoint Function::trace_adjoint(const Backward& b) const {
  const std::string name = text("gradient of ", name_);
  // The user's passes have had their turn on the graph that this is made from.
  const Compiler compiler = compiler_.with_builtin_passes_only();
  const Span span("trace", name);
  Trace trace(compiler);
  Tensors inputs, seeds;
  for (int value : graph_.inputs) inputs.push_back(trace.argument(graph_.tensor(value)));
  for (size_t i = 0; i < b.cotangents.size(); ++i) {
    if (b.cotangents[i]) seeds.push_back(trace.argument(graph_.tensor(graph_.outputs[i])));
  }

  const auto tape = std::make_shared<Tape>(false);
  Tensors targets;
  {
    const Recording recording(*tape);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (b.needs[i]) tape->watch(inputs[i]);
    }
    const Tensors outputs = replay(graph_, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (b.cotangents[i]) targets.push_back(outputs[i]);
    }
  }

  Adjoint adjoint;
  Tensors connected;
  const Tensors gradients = tape->gradient(targets, seeds, inputs);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) continue;
    connected.push_back(gradients[i]);
    adjoint.inputs.push_back(i);
  }
  adjoint.function = std::make_shared<Function>(name, compiler, trace.finish(connected));
  return adjoint;
}

Tensors Function::backward(const Backward& b) const {
  std::string key(b.needs.begin(), b.needs.end());
  Tensors arguments(b.inputs.begin(), b.inputs.end());
  for (const Tensor& cotangent : b.cotangents) {
    key.push_back(static_cast<bool>(cotangent));
    if (cotangent) arguments.push_back(cotangent);
  }

  std::unique_lock lock(mutex_);
  auto found = adjoints_.find(key);
  if (found == adjoints_.end()) {
    // Tracing may run the user's rules, which must not wait for the interpreter with a lock held.
    lock.unlock();
    const Adjoint traced = trace_adjoint(b);
    lock.lock();
    found = adjoints_.emplace(key, traced).first;
    lock.unlock();
  } else {
    lock.unlock();
  }

  const Adjoint& adjoint = found->second;
  const Tensors connected = (*adjoint.function)(arguments);
  Tensors gradients(b.inputs.size());
  for (size_t i = 0; i < connected.size(); ++i) gradients[adjoint.inputs[i]] = connected[i];
  return gradients;
}

Schedule Function::schedule() const {
  for (int value : graph_.inputs) {
    const Spec& spec = graph_.specs[value];
    if (!spec.shape.is_static()) fail(Fault::value, name_, ": a schedule needs known shapes, but an input is ", spec);
  }
  return executable_->schedule();
}

std::string Function::to_string() const {
  return text(compiler_.engine->name, " function ", name_, format_graph(graph_));
}

}  // namespace tapegrad
