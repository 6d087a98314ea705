#include "core/function.h"

#include <numeric>

#include "core/control/control_flow.h"
#include "core/journal.h"
#include "core/ops/ops.h"
#include "core/parallel/parallel.h"
#include "core/parallel/sharding.h"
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
      executable_(compile_for_devices(*compiler.engine, graph_)),
      is_impure_(
          std::ranges::any_of(graph_.nodes, [](auto& node) { return tapegrad::is_impure(*node.op, node.attrs); })),
      has_users_ops_(std::ranges::any_of(graph_.nodes,
                                         [](const Node& node) {
                                           return node.op->children ? std::ranges::any_of(node.op->children(node.attrs),
                                                                                          &Function::has_users_ops_)
                                                                    : !node.op->builtin;
                                         })),
      stamp_(graph_.stamp) {
  find_lookups();
}

void Function::restamp(uint64_t stamp) const {
  for (uint64_t old = stamp_; old < stamp && !stamp_.compare_exchange_weak(old, stamp);) continue;
}

const Op& Function::call_op() {
  static const Op& op =
      *keep_op({.name = "call", .gradient = [](const Backward& b) {
                  return b.attrs.payload<Function>("function").pullback(b.inputs, b.cotangents, b.needs);
                }});
  return op;
}

void Function::find_lookups() {
  std::vector<std::optional<size_t>> input_of(graph_.specs.size());
  for (size_t i = 0; i < graph_.inputs.size(); ++i) input_of[graph_.inputs[i]] = i;
  node_count_ = graph_.nodes.size();
  for (const Node& node : graph_.nodes) {
    if (const ControlFlow* flow = ControlFlow::of(node); flow && !flow->is_loop && flow->derivatives.empty()) {
      for (const auto& branch : {flow->first, flow->second}) {
        node_count_ += branch->node_count_;
        for (const auto& [input, op, part] : branch->lookups_) {
          if (const auto outer = input_of[node.inputs[input + 1]]) lookups_.push_back({*outer, op, part});
        }
      }
    } else if (node.op == &builtin<"identity">()) {
      input_of[node.outputs[0]] = input_of[node.inputs[0]];
    } else if (Cotangent::takes_part(*node.op) && input_of[node.inputs[0]]) {
      lookups_.push_back({*input_of[node.inputs[0]], node.op, graph_.specs[node.outputs[0]]});
    }
  }
}

bool Function::reads_sparsely(TensorSpan inputs, const std::function<bool(size_t)>& is_chosen) const {
  // About as many elements as can be filled and added while a tape handles one node.
  constexpr int64_t kElementsPerNode = 32;
  return std::ranges::any_of(lookups_, [&](const Lookup& lookup) {
    const Tensor& whole = inputs[lookup.input];
    return Cotangent::is_piece(*lookup.op, whole.spec(), lookup.part) && !whole.devices() &&
           whole.shape().size() >= kElementsPerNode * static_cast<int64_t>(node_count_) && is_chosen(lookup.input);
  });
}

std::vector<size_t> Function::aliases(TensorSpan arguments) const {
  if (graph_.watched_inputs.empty() || arguments.size() != graph_.arity()) return {};
  const Context& context = Context::current();
  // By tensor: its positions, and whether one of them is watched.
  std::map<std::tuple<uint64_t, int, const void*>, std::pair<std::vector<size_t>, bool>> groups;
  for (const auto* positions : {&graph_.watched_inputs, &graph_.read_inputs}) {
    for (size_t i : *positions) {
      const Tensor x = context.resolve(i < arguments.size() ? arguments[i] : graph_.captures[i - arguments.size()]);
      auto& [members, is_watched] = groups[{x.trace(), x.value(), x.is_traced() ? nullptr : x.id()}];
      members.push_back(i);
      is_watched |= positions == &graph_.watched_inputs;
    }
  }
  std::vector<size_t> found(arguments.size());
  std::iota(found.begin(), found.end(), 0);
  bool is_wrong = false;
  for (const auto& [key, group] : groups) {
    if (!group.second || group.first.size() == 1) continue;
    for (size_t i : group.first) {
      if (i < found.size()) found[i] = std::ranges::max(group.first);
      is_wrong |= i < found.size();
    }
  }
  return is_wrong ? found : std::vector<size_t>();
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
  const bool is_unpinned = context.pins.values.empty() || !graph_.assigned.empty();
  for (const auto& variable : graph_.variables) inputs.push_back(is_unpinned ? variable->latest() : variable->read());
  for (const Tensor& input : inputs) check_in_scope(input, context.trace);
  if (!aliases(arguments).empty()) {
    fail(Fault::value, name_,
         ": a tape within it watches a tensor that it gets twice, but it was traced for two; pass identity(x) for one "
         "of them, or call the function that it was traced from");
  }
  for (size_t i : graph_.watched_inputs) {
    if (context.trace) context.trace->note_watched(inputs[i]);
  }
  return inputs;
}

Tensors Function::operator()(TensorSpan arguments) const {
  if (graph_.assigned.empty()) return run(checked_inputs(arguments));
  const Update update(graph_.assigned);
  return store_assigned(graph_.assigned, run(checked_inputs(arguments)));
}

// The adjoint would run an impure op again, and would hide the values that a variable has on the way.
bool Function::must_be_seen(TensorSpan inputs) const {
  const Context& context = Context::current();
  if (is_impure_ && (context.journal || context.is_followed(inputs))) return true;
  if (context.tapes.empty()) return false;
  for (const auto& variable : graph_.assigned) {
    if (std::ranges::any_of(context.tapes, [&](auto& tape) { return tape->watches(variable.get()); })) return true;
  }
  return reads_sparsely(inputs, [&](size_t i) { return context.is_recording(inputs[i]); });
}

// A graph that knows of no devices lacks the moves that such arguments call for. Any other has those for its own.
bool Function::is_new_to_sharding(TensorSpan inputs) const {
  if (Context::current().on_components) return false;
  for (size_t i = 0; i < graph_.arity(); ++i) {
    const Sharding traced = graph_.argument_shardings[i];
    if (traced.kind == Sharding::separate) continue;
    if (traced == inputs[i].sharding() && graph_.devices[graph_.inputs[i]] == inputs[i].devices()) continue;
    fail(Fault::value, name_, ": input ", i, " is not spread over the devices in the way that it was traced for");
  }
  return std::ranges::any_of(inputs, is_sharded) && std::ranges::none_of(graph_.devices, std::identity());
}

Tensors Function::run(TensorSpan inputs) const {
  const Context& context = Context::current();
  const bool reshards = is_new_to_sharding(inputs);
  const bool is_inlined = context.trace || reshards || must_be_seen(inputs);
  const uint64_t start = read_clock.load(std::memory_order_relaxed);
  Tensors outputs;
  if (is_inlined) {
    const OnComponents as_traced(!reshards);
    const uint64_t before = context.reshardings;
    outputs = replay(graph_, inputs);
    if (context.reshardings != before && graph_.has_custom_rules() && (context.trace || context.is_followed(inputs))) {
      fail(Fault::value, name_, ": its custom gradient rules were not traced for split tensors; trace it for these");
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor& output = outputs[i];
      // A result that did not depend on the devices is packed like the rest, so that all can be summed across them.
      if (reshards && i < graph_.results() && !output.devices() && is_inexact(output.dtype())) {
        output = as_partial(output, std::ranges::find_if(inputs, &Tensor::devices)->devices());
      }
      // As from a call that is run, each result is a new tensor: not weak, and neither an input nor another's source.
      output = op<"identity">({output});
    }
  } else {
    const Span span("function", name_);
    outputs = executable_->run(inputs);
  }
  // A user's kernel may itself have read a tensor, or used what came of an earlier read.
  const uint64_t now = read_clock.load(std::memory_order_relaxed);
  const uint64_t stamp = has_users_ops_ && now != start ? now : std::max(stamp_.load(), latest_stamp(inputs));
  if (context.trace) {
    context.trace->note_stamp(stamp);
    for (const Foreign& foreign : graph_.foreign) context.trace->note_foreign(foreign);
  } else if (!is_inlined && ForeignWork::is_wanted()) {
    ForeignWork::note_results(inputs, outputs, true, graph_.foreign);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].set_stamp(stamp);
    if (reshards || !outputs[i].devices() || i >= graph_.result_shardings.size()) continue;
    if (graph_.devices[graph_.outputs[i]]) outputs[i].set_sharding(graph_.result_shardings[i]);
  }
  if (!is_inlined && context.is_followed(inputs)) {
    context.record({call_op(), {{"function", Payload(shared_from_this())}}, name_}, inputs, outputs);
  }
  return outputs;
}

// The adjoint computes the forward values again. A call then keeps nothing but its inputs alive, and the adjoint is
// a function like any other, which can be differentiated in turn.
Function::Adjoint Function::trace_adjoint(TensorSpan cotangents, std::span<const bool> needs) const {
  const std::string name = text("gradient of ", name_);
  // The user's passes have had their turn on the graph that this is made from.
  const Compiler compiler = compiler_.with_builtin_passes_only();
  const Span span("trace", name);
  Trace trace(compiler);
  Tensors inputs, seeds;
  for (int value : graph_.inputs) inputs.push_back(trace.argument(graph_.tensor(value)));
  for (size_t i = 0; i < cotangents.size(); ++i) {
    if (cotangents[i]) seeds.push_back(trace.argument(graph_.tensor(graph_.outputs[i])));
  }

  const auto tape = std::make_shared<Tape>(Tape::Kind::internal);
  Tensors targets;
  {
    const Recording recording(*tape);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (needs[i]) tape->watch(inputs[i]);
    }
    const Tensors outputs = replay(graph_, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (cotangents[i]) targets.push_back(outputs[i]);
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

Tensors Function::pullback(TensorSpan inputs, TensorSpan cotangents, std::span<const bool> needs) const {
  std::string key(needs.begin(), needs.end());
  Tensors arguments(inputs.begin(), inputs.end());
  for (const Tensor& cotangent : cotangents) {
    key.push_back(static_cast<bool>(cotangent));
    if (cotangent) arguments.push_back(cotangent);
  }

  std::unique_lock lock(mutex_);
  auto found = adjoints_.find(key);
  if (found == adjoints_.end()) {
    // Tracing may run the user's rules, which must not wait for the interpreter with a lock held.
    lock.unlock();
    const Adjoint traced = trace_adjoint(cotangents, needs);
    lock.lock();
    found = adjoints_.emplace(key, traced).first;
    lock.unlock();
  } else {
    lock.unlock();
  }

  const Adjoint& adjoint = found->second;
  adjoint.function->restamp(stamp_);
  const Tensors connected = (*adjoint.function)(arguments);
  Tensors gradients(inputs.size());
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
