// A derivative's kernel runs the branch or the loop under a tape, which records one call of a child graph for each
// iteration. Time and memory are then linear in the number of iterations, no shape depends on that number, and the
// next derivative is the same kernel under one more tape. The first derivative of a loop has a leaner way.
#include "core/control/control_flow.h"

#include <array>
#include <cstring>

#include "core/control/child_graph.h"
#include "core/control/loop.h"
#include "core/host.h"
#include "core/journal.h"
#include "core/ops/ops.h"
#include "core/parallel/parallel.h"
#include "core/parallel/sharding.h"
#include "core/tape.h"
#include "core/variable.h"

namespace tapegrad {
namespace {

// The kernel recurses once for each, and its cost has long been out of reach by then.
constexpr size_t kHighestOrder = 16;

const ControlFlow& flow_of(const Attrs& attrs) { return attrs.payload<ControlFlow>("flow"); }
size_t count_set(const std::vector<bool>& mask) { return std::ranges::count(mask, true); }

std::vector<Spec> child_results(const Function& child, Args in) {
  const Graph& graph = child.graph();
  if (in.size() != graph.inputs.size()) fail(Fault::type, child.name(), " takes ", graph.inputs.size(), " inputs");
  std::vector<Spec> inputs, results;
  bool as_traced = true;
  for (size_t i = 0; i < in.size(); ++i) {
    const Spec& traced = graph.specs[graph.inputs[i]];
    if (!compatible(*in[i].spec, traced)) fail(Fault::value, child.name(), " takes ", traced, ", not ", *in[i].spec);
    inputs.push_back({traced.dtype, merge(traced.shape, in[i].shape())});
    as_traced &= inputs.back() == traced;
  }
  const std::vector<Spec> inferred = as_traced ? std::vector<Spec>() : infer_specs(graph, inputs);
  for (int value : graph.outputs) results.push_back((as_traced ? graph.specs : inferred)[value]);
  return results;
}

std::vector<Spec> cond_specs(const ControlFlow& flow, Args in) {
  require_predicate(*in[0].spec);
  std::vector<Spec> yes = child_results(*flow.first, in.subspan(1));
  const std::vector<Spec> no = child_results(*flow.second, in.subspan(1));
  if (yes.size() != no.size()) fail(Fault::type, "the branches give ", yes.size(), " and ", no.size(), " tensors");
  for (size_t i = 0; i < yes.size(); ++i) {
    if (!compatible(yes[i], no[i])) {
      fail(yes[i].dtype == no[i].dtype ? Fault::value : Fault::type, "result ", i, " is ", yes[i], " if true, but ",
           no[i], " if false");
    }
    yes[i].shape = merge(yes[i].shape, no[i].shape);
  }
  return yes;
}

std::vector<Spec> loop_specs(const ControlFlow& flow, Args in) {
  const std::vector<Spec> test = child_results(*flow.first, in);
  std::vector<Spec> state = child_results(*flow.second, in);
  if (test.size() != 1 || state.size() > in.size())
    fail(Fault::type, "a child graph gives too many or too few tensors");
  require_predicate(test[0]);
  for (size_t i = 0; i < state.size(); ++i) {
    if (!compatible(state[i], *in[i].spec)) {
      fail(state[i].dtype == in[i].dtype() ? Fault::value : Fault::type, "the body turns item ", i,
           " of the state from ", *in[i].spec, " into ", state[i]);
    }
    state[i] = *in[i].spec;
  }
  return state;
}

Specs flow_shape(Args in, const Attrs& attrs) {
  const ControlFlow& flow = flow_of(attrs);
  const auto require = [](bool holds) {
    if (!holds) fail(Fault::type, "the inputs do not fit the child graphs");
  };
  if (flow.derivatives.size() > kHighestOrder) fail(Fault::value, "derivatives go up to order ", kHighestOrder);
  size_t used = flow.first->graph().inputs.size() + !flow.is_loop;
  require(used <= in.size());
  std::vector<Spec> specs = flow.is_loop ? loop_specs(flow, in.first(used)) : cond_specs(flow, in.first(used));
  for (const auto& [needs, seeded] : flow.derivatives) {
    require(needs.size() == used && seeded.size() == specs.size() && used + count_set(seeded) <= in.size());
    for (size_t i = 0; i < seeded.size(); ++i) {
      if (seeded[i]) require(compatible(*in[used++].spec, specs[i]));
    }
    specs.clear();
    for (size_t i = 0; i < needs.size(); ++i) {
      if (needs[i]) specs.push_back(*in[i].spec);
    }
  }
  require(used + flow.tickets.takes == in.size());
  if (flow.tickets.gives) specs.push_back({DType::int64, {}});
  return Specs(specs.begin(), specs.end());
}

Tensors run_flow(const ControlFlow& flow, size_t order, TensorSpan inputs) {
  if (order == 0 && flow.is_loop) return run_while(flow, inputs);
  if (order == 0) return (is_true(inputs[0]) ? *flow.first : *flow.second)(inputs.subspan(1));
  const auto& [needs, seeded] = flow.derivatives[order - 1];
  const auto tape = std::make_shared<Tape>(Tape::Kind::internal);
  Tensors sources, targets;
  {
    const Recording recording(*tape);
    for (size_t i = 0; i < needs.size(); ++i) {
      if (!needs[i]) continue;
      sources.push_back(inputs[i]);
      tape->watch(inputs[i]);
    }
    const Tensors outputs = run_flow(flow, order - 1, inputs.first(needs.size()));
    for (size_t i = 0; i < seeded.size(); ++i) {
      if (seeded[i]) targets.push_back(outputs[i]);
    }
  }
  Tensors gradients = tape->gradient(targets, inputs.subspan(needs.size()), sources);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) gradients[i] = op<"zeros_like">({sources[i]});
  }
  return gradients;
}

void flow_kernel(Args in, Args out, const Attrs& attrs) {
  const ControlFlow& flow = flow_of(attrs);
  const Isolation isolation;
  Tensors inputs;
  for (const Arg& arg : in) inputs.push_back(Tensor::transient(*arg.spec, arg.data));
  const size_t order = flow.derivatives.size();
  const Tensors results = flow.is_loop && order == 1 ? loop_gradient(flow, inputs) : run_flow(flow, order, inputs);
  for (size_t i = 0; i < out.size(); ++i) {
    const size_t bytes = out[i].spec->bytes();
    results[i] ? std::memcpy(out[i].data, results[i].dense().data(), bytes) : std::memset(out[i].data, 0, bytes);
  }
}

Tensors run_with_tickets(const ControlFlow& flow, TensorSpan given) {
  const Isolation isolation;
  const OnComponents as_traced;
  const LongWork unlocked(kLongWork);
  Journal journal = flow.tickets.takes ? Journal::reopen(given.back()) : Journal();
  if (flow.tickets.takes || flow.tickets.gives) Context::current().journal = &journal;
  Tensors inputs;
  // A tape could not tell two uses of one tensor apart.
  for (const Tensor& input : given.first(given.size() - flow.tickets.takes)) inputs.push_back(input.view(input.spec()));
  Tensors results = run_flow(flow, flow.derivatives.size(), inputs);
  if (flow.tickets.gives) results.push_back(std::move(journal).close());
  return results;
}

Tensors flow_across(TensorSpan inputs, const Attrs& attrs) {
  const ControlFlow& flow = flow_of(attrs);
  const auto run = [&](TensorSpan given) { return run_with_tickets(flow, given); };
  return flow.spans_devices ? run(inputs) : map_devices(inputs, run);
}

int flow_place(TensorSpan inputs, const Attrs& attrs, size_t result) {
  const ControlFlow& flow = flow_of(attrs);
  const size_t count =
      flow.derivatives.empty() ? flow.second->graph().outputs.size() : count_set(flow.derivatives.back().needs);
  if (result == count) return 0;
  if (flow.derivatives.empty()) return flow.second->graph().devices[flow.second->graph().outputs[result]];
  const std::vector<bool>& needs = flow.derivatives.back().needs;
  size_t input = 0;
  while (!needs[input] || result-- > 0) ++input;
  return inputs[input].devices();
}

Functions flow_children(const Attrs& attrs) { return {flow_of(attrs).first, flow_of(attrs).second}; }

bool children_must_run(Args, const Attrs& attrs) {
  return std::ranges::any_of(flow_children(attrs), [](const auto& child) {
    const Graph& graph = child->graph();
    return std::ranges::any_of(graph.nodes, [&](const Node& node) { return must_run(graph, node); });
  });
}

Tensors flow_gradient(const Backward& b) {
  ControlFlow flow = flow_of(b.attrs);
  const size_t count = b.inputs.size() - flow.tickets.takes;
  Derivative& derivative = flow.derivatives.emplace_back();
  derivative.needs.assign(b.needs.begin(), b.needs.begin() + count);
  Tensors inputs(b.inputs.begin(), b.inputs.begin() + count);
  for (const Tensor& cotangent : b.cotangents.first(b.cotangents.size() - flow.tickets.gives)) {
    derivative.seeded.push_back(static_cast<bool>(cotangent));
    if (cotangent) inputs.push_back(cotangent);
  }
  if (flow.tickets.gives) inputs.push_back(b.outputs.back());
  flow.tickets = {.takes = flow.tickets.gives};
  const Tensors found = apply_flow(std::move(flow), inputs, b.name);
  Tensors gradients;
  size_t next = 0;
  for (bool needed : b.needs) gradients.push_back(needed ? found[next++] : Tensor());
  return gradients;
}

// A kernel sees only memory, so a node that passes tickets handles its tensors itself, as one that spans devices does.
enum Form { kPlain, kSpanning, kTicketed };

const Op* flow_op(const char* name, Form form) {
  return keep_op({.name = name,
                  .variadic = true,
                  .shape = flow_shape,
                  .kernel = form == kPlain ? flow_kernel : Kernel(),
                  .work = [](Args, Args) { return kLongWork; },
                  .checks_values = true,
                  .may_reject = children_must_run,
                  .pure = false,
                  .children = flow_children,
                  .across = form == kPlain ? nullptr : flow_across,
                  .place = form == kSpanning ? flow_place : nullptr,
                  .gradient = flow_gradient});
}

// What each result stands for. A node that every device runs by itself packs even those that they all share.
std::vector<Sharding> result_shardings(bool is_loop, const Graph& first, const Graph& second, TensorSpan operands) {
  const auto of = [](const Tensor& x) { return x.devices() ? x.sharding() : Sharding{Sharding::replicated}; };
  const bool are_in_step =
      is_loop ? first.result_shardings.empty() || first.result_shardings[0].kind == Sharding::replicated
              : operands.empty() || of(operands[0]).kind == Sharding::replicated;
  std::vector<Sharding> results;
  for (size_t i = 0; i < std::min(second.results(), is_loop ? operands.size() : first.results()); ++i) {
    const Sharding sharding = either(second.result_shardings[i], is_loop ? of(operands[i]) : first.result_shardings[i]);
    results.push_back(are_in_step ? sharding : either(sharding, {}));
  }
  return results;
}

// The devices meet inside the node, so they must all go the same way, and agree on where each value is.
void check_in_step(const ControlFlow& flow, TensorSpan inputs) {
  const Graph &first = flow.first->graph(), &second = flow.second->graph();
  const auto is_packed = [&](int value) { return first.devices[value] != 0; };
  const std::string_view kWhere = "where values move between devices inside a traced cond or while_loop, ";
  if (flow.is_loop ? std::ranges::any_of(first.outputs, is_packed) : !inputs.empty() && inputs[0].devices()) {
    fail(Fault::value, kWhere, "its condition cannot be packed");
  }
  const Graph& other = flow.is_loop ? second : first;
  const std::vector<int>& counterparts = flow.is_loop ? second.inputs : first.outputs;
  for (size_t i = 0; i < std::min(second.outputs.size(), counterparts.size()); ++i) {
    if (second.devices[second.outputs[i]] == other.devices[counterparts[i]]) continue;
    fail(Fault::value, kWhere, "result ", i, " must be packed always or never; see ParallelDevice.replicate");
  }
}

}  // namespace

void require_predicate(const Spec& spec) {
  if (!compatible(spec, {DType::boolean, {}})) fail(Fault::type, "the condition must be a bool scalar, not ", spec);
}

Tensors apply_flow(ControlFlow flow, TensorSpan inputs, std::string_view name) {
  static const auto kOps = [] {
    constexpr const char* kNames[] = {"cond", "cond_gradient", "while_loop", "while_loop_gradient"};
    std::array<const Op*, 12> ops;
    for (size_t i = 0; i < ops.size(); ++i) ops[i] = flow_op(kNames[i % 4], static_cast<Form>(i / 4));
    return ops;
  }();
  const Context& context = Context::current();
  const bool is_impure = flow.first->is_impure() || flow.second->is_impure();
  if (!context.trace && !is_impure && !flow.is_loop && flow.derivatives.empty() && !inputs[0].devices()) {
    const Function& branch = is_true(inputs[0]) ? *flow.first : *flow.second;
    const TensorSpan arguments = inputs.subspan(1);
    const auto is_recorded = [&](size_t i) { return context.is_recording(arguments[i]); };
    if (std::ranges::none_of(inputs, &Tensor::devices) && branch.reads_sparsely(arguments, is_recorded))
      return branch(arguments);
  }
  // Only a node that may be differentiated keeps a journal, which grows with each iteration.
  const bool adds_ticket = is_impure && !flow.tickets.gives && (context.journal || context.is_followed(inputs));
  flow.tickets.gives |= adds_ticket;
  const Form form = flow.spans_devices ? kSpanning : flow.tickets.takes || flow.tickets.gives ? kTicketed : kPlain;
  const Op& op = *kOps[4 * form + 2 * flow.is_loop + !flow.derivatives.empty()];
  Tensors outputs =
      apply_op(op, inputs, {{"flow", Payload(std::make_shared<const ControlFlow>(std::move(flow)))}}, name);
  if (adds_ticket) outputs.pop_back();
  return outputs;
}

const ControlFlow* ControlFlow::of(const Node& node) {
  return node.op->children == flow_children ? &flow_of(node.attrs) : nullptr;
}

Tensors control_flow(bool is_loop, Graph first, Graph second, TensorSpan operands, std::vector<Derivative> derivatives,
                     Tickets tickets, std::string_view name) {
  const Trace* trace = Context::current().trace;
  if (!trace) fail(Fault::state, "a node needs a trace to belong to");
  if (is_loop && !first.assigned.empty()) {
    fail(Fault::value, "while_loop: the condition assigns to ", first.assigned[0]->label(), "; do that in the body");
  }
  Closure closure;
  closure.include(first);
  closure.include(second);
  const uint64_t stamp = std::max(first.stamp, second.stamp);
  const bool spans_devices = first.has_moves() || second.has_moves();
  const std::vector<Sharding> shardings = result_shardings(is_loop, first, second, operands);
  const auto compile = [&](const char* role, Graph graph, bool returns_assigned) {
    graph = closure.close(std::move(graph), returns_assigned);
    if (!spans_devices) std::ranges::fill(graph.devices, 0);
    return std::make_shared<const Function>(role, trace->compiler(), std::move(graph));
  };
  ControlFlow flow{is_loop,
                   spans_devices,
                   compile(is_loop ? "condition" : "if_true", std::move(first), !is_loop),
                   compile(is_loop ? "body" : "if_false", std::move(second), true),
                   std::move(derivatives),
                   tickets};
  Tensors inputs(operands.begin(), operands.end());
  for (const Tensor& value : closure.values()) inputs.push_back(value);
  if (spans_devices) check_in_step(flow, inputs);
  const bool is_derivative = !flow.derivatives.empty();
  const OnComponents as_traced;
  Tensors outputs = apply_flow(std::move(flow), inputs, name);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].set_stamp(std::max(outputs[i].stamp(), stamp));
    if (!is_derivative && i < shardings.size()) outputs[i].set_sharding(shardings[i]);
  }
  if (outputs.size() < closure.assigned().size()) fail(Fault::value, "a derivative cannot assign to a variable");
  return store_assigned(closure.assigned(), outputs);
}

}  // namespace tapegrad
