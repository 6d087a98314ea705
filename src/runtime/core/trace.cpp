#include "core/trace.h"

#include "core/dispatch.h"

namespace tapegrad {
namespace {

constinit std::atomic<uint64_t> next_id = 1;

}  // namespace

Trace::Trace() : id_(next_id++), outer_(std::exchange(Context::current().trace, this)) { graph_.trace = id_; }

Trace::~Trace() { Context::current().trace = outer_; }

int Trace::new_value(const Spec& spec) {
  graph_.specs.push_back(spec);
  return static_cast<int>(graph_.specs.size()) - 1;
}

Tensor Trace::argument(const Spec& spec, bool weak) {
  check_limits(spec.shape);
  graph_.inputs.push_back(new_value(spec));
  return Tensor::traced(spec, id_, graph_.inputs.back(), weak);
}

int Trace::value_of(const Tensor& tensor) {
  if (tensor.trace() == id_) return tensor.value();
  if (const auto found = outsiders_.find(tensor.id()); found != outsiders_.end()) return found->second;
  const int value = new_value(tensor.spec());
  if (tensor.is_weak() && !tensor.is_traced()) {
    graph_.constants.push_back({value, tensor});
  } else {
    graph_.inputs.push_back(value);
    graph_.captures.push_back(tensor);
  }
  outsiders_.emplace(tensor.id(), value);
  return value;
}

Tensors Trace::add(const Call& call, TensorSpan inputs, bool weak) {
  const Specs specs = infer(call, args_of(inputs));
  Node node{&call.op, call.attrs, std::string(call.name), {}, {}};
  for (const Tensor& input : inputs) node.inputs.push_back(value_of(input));
  Tensors outputs;
  for (const Spec& spec : specs) {
    node.outputs.push_back(new_value(spec));
    outputs.push_back(Tensor::traced(spec, id_, node.outputs.back(), weak));
  }
  graph_.nodes.push_back(std::move(node));
  return outputs;
}

Graph Trace::finish(TensorSpan outputs) {
  for (const Tensor& output : Context::current().resolve(outputs)) {
    check_in_scope(output, this);
    graph_.outputs.push_back(value_of(output));
  }
  return std::move(graph_);
}

Tensor Trace::shape_source(const Tensor& tensor) const {
  if (tensor.trace() != id_) return {};
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (node->outputs[0] != tensor.value() || node->op->name != "shape") continue;
    return Tensor::traced(graph_.specs[node->inputs[0]], id_, node->inputs[0]);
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
