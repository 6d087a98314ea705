#include "core/trace.h"

#include "core/dispatch.h"
#include "core/parallel/parallel.h"
#include "core/reads.h"
#include "core/variable.h"

namespace tapegrad {
namespace {

constinit std::atomic<uint64_t> next_id = 1;

// With no other handle to it, no tape will ever watch it.
bool is_private(const Tensor& tensor) {
  return !tensor.is_traced() && !tensor.devices() && tensor.is_only_handle() && !tensor.borrows_memory();
}

}  // namespace

Trace::Trace(Compiler compiler)
    : id_(next_id++), outer_(std::exchange(Context::current().trace, this)), compiler_(std::move(compiler)) {
  graph_.trace = id_;
}

Trace::Trace(Compiler compiler, Graph graph)
    : id_(graph.trace ? graph.trace : next_id++),
      outer_(std::exchange(Context::current().trace, this)),
      compiler_(std::move(compiler)),
      sealed_(true),
      graph_(std::move(graph)) {
  graph_.trace = id_;
}

Trace::~Trace() { Context::current().trace = outer_; }

Tensor Trace::argument(const Tensor& like) {
  check_limits(like.shape());
  graph_.inputs.push_back(graph_.add_value(like.spec(), like.devices()));
  graph_.argument_shardings.push_back(like.sharding());
  Tensor argument = Tensor::traced(like.spec(), id_, graph_.inputs.back(), like.is_weak(), like.devices());
  argument.set_sharding(like.sharding());
  return argument;
}

int Trace::value_of(const Tensor& tensor) {
  if (tensor.trace() == id_) return tensor.value();
  if (const auto found = outsiders_.find(tensor.id()); found != outsiders_.end()) return found->second;
  const int value = graph_.add_value(tensor.spec(), tensor.devices());
  if (sealed_ || tensor.is_constant()) graph_.constants.push_back({value, tensor.as_constant()});
  if (!tensor.is_constant()) captures_.push_back({value, tensor});
  outsiders_.emplace(tensor.id(), value);
  note_stamp(latest_stamp({&tensor, 1}));
  note_outsider(tensor);
  return value;
}

Tensors Trace::add(const Call& call, TensorSpan inputs, bool weak) {
  const Specs specs = infer(call, args_of(inputs));
  const Values devices = result_devices(call, inputs, specs.size());
  Node node{&call.op, call.attrs, std::string(call.name), {}, {}};
  for (const Tensor& input : inputs) node.inputs.push_back(value_of(input));
  Tensors outputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    node.outputs.push_back(graph_.add_value(specs[i], devices[i]));
    outputs.push_back(Tensor::traced(specs[i], id_, node.outputs.back(), weak, devices[i]));
  }
  graph_.nodes.push_back(std::move(node));
  return outputs;
}

Trace::State& Trace::state_of(const std::shared_ptr<Variable>& variable) {
  if (sealed_) fail(Fault::state, "a pass cannot use ", variable->label());
  const auto found = std::ranges::find(states_, variable, &State::variable);
  if (found != states_.end()) return *found;
  const int input = graph_.add_value(variable->spec());
  states_.push_back({variable, input, graph_.tensor(input)});
  return states_.back();
}

Tensor Trace::read(const std::shared_ptr<Variable>& variable) { return state_of(variable).value; }

void Trace::store(const std::shared_ptr<Variable>& variable, Tensor value) {
  check_in_scope(value, this);
  State& state = state_of(variable);
  state.value = std::move(value);
  state.assigned = true;
}

void Trace::note_watched(const Tensor& tensor) {
  if (sealed_ || tensor.is_constant() || !is_inexact(tensor.dtype())) return;
  check_in_scope(tensor, this);
  watched_.push_back(value_of(tensor));
  if (outer_ && tensor.trace() != id_) outer_->note_watched(tensor);
}

void Trace::note_source(const Variable* variable) {
  for (State& state : states_) state.is_source |= state.variable.get() == variable;
}

void Trace::note_outsider(const Tensor& tensor) {
  if (sealed_ || tensor.is_traced()) return;
  if (auto origins = foreign_work_->origins_of(tensor)) note_foreign({tensor, std::move(origins)});
}

void Trace::note_foreign(const Foreign& foreign) {
  const auto is_same = [&](const Foreign& it) {
    return it.result.id() == foreign.result.id() && it.origins == foreign.origins;
  };
  if (!sealed_ && std::ranges::none_of(graph_.foreign, is_same)) graph_.foreign.push_back(foreign);
}

// Another thread sees what a variable really holds. That is not what the graph will have assigned by then, nor the
// tensor that a tape within the trace has watched.
void Trace::check_foreign() const {
  for (const Foreign& foreign : graph_.foreign) {
    if (!foreign.is_certain) continue;
    for (const State& state : states_) {
      const auto found = foreign.origins->find(state.variable.get());
      if (found == foreign.origins->end()) continue;
      const bool is_source = state.is_source || std::ranges::count(watched_, state.input);
      if (!state.assigned && !(is_source && found->second.passes_gradient)) continue;
      fail(Fault::state, "a traced function ", state.assigned ? "assigns to " : "differentiates by ",
           state.variable->label(),
           ", and uses what another thread has computed from it; a trace sees only the ops of its own thread, so "
           "compute that part there");
    }
  }
}

void Trace::list_watched_inputs() {
  std::vector<bool> watched(graph_.specs.size()), read(graph_.specs.size());
  for (int value : watched_) watched[value] = true;
  for (const Node& node : graph_.nodes) {
    for (int value : node.data_inputs()) read[value] = read[value] || node.op->differentiable;
  }
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const int value = graph_.inputs[i];
    if (watched[value] || read[value]) (watched[value] ? graph_.watched_inputs : graph_.read_inputs).push_back(i);
  }
}

Graph Trace::finish(TensorSpan outputs) {
  for (const Tensor& output : Context::current().resolve(outputs)) {
    check_in_scope(output, this);
    graph_.outputs.push_back(value_of(output));
    graph_.result_shardings.push_back(output.devices() ? output.sharding() : Sharding{Sharding::replicated});
  }
  if (sealed_) return std::move(graph_);
  for (const State& state : states_) {
    if (!state.assigned) continue;
    graph_.outputs.push_back(value_of(state.value));
    graph_.assigned.push_back(state.variable);
  }
  check_foreign();
  for (const Foreign& foreign : graph_.foreign) {
    if (outer_) outer_->note_foreign(foreign);
  }
  for (const auto& [value, tensor] : captures_) {
    if (is_private(tensor)) {
      graph_.constants.push_back({value, tensor.as_constant()});
    } else {
      graph_.inputs.push_back(value);
      graph_.captures.push_back(tensor);
    }
  }
  if (!watched_.empty()) list_watched_inputs();
  if (outer_) outer_->note_stamp(graph_.stamp);
  for (const State& state : states_) {
    graph_.inputs.push_back(state.input);
    graph_.variables.push_back(state.variable);
  }
  return std::move(graph_);
}

Tensor Trace::shape_source(const Tensor& tensor) const {
  if (tensor.trace() != id_) return outer_ ? outer_->shape_source(tensor) : Tensor();
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (node->op->name == "shape" && node->outputs[0] == tensor.value()) return graph_.tensor(node->inputs[0]);
  }
  return {};
}

Tensor shape_source(const Tensor& tensor) {
  const Trace* trace = Context::current().trace;
  return trace ? trace->shape_source(tensor) : Tensor();
}

void fail_leaked(const Tensor& tensor) {
  fail(Fault::state, "the traced tensor ", tensor.spec(),
       " is used outside the function, or the thread, that was being traced; return it from that function instead");
}

}  // namespace tapegrad
