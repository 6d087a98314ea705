#pragma once

#include <map>
#include <mutex>

#include "core/passes/pass.h"

namespace tapegrad {

// A graph and the engine that runs it. Immutable, and safe to call from many threads.
class Function : public std::enable_shared_from_this<Function> {
 public:
  Function(std::string name, const Compiler& compiler, Graph graph);

  const std::string& name() const { return name_; }
  const Compiler& compiler() const { return compiler_; }
  // As the passes left it.
  const Graph& graph() const { return graph_; }
  // It closed over a tensor of an enclosing trace, and so is of no use once that trace ends.
  bool is_nested() const { return std::ranges::any_of(graph_.captures, &Tensor::is_traced); }

  // Within a trace the graph is inlined. Otherwise the engine runs it, and tapes record the call as one op.
  Tensors operator()(TensorSpan arguments) const;
  Schedule schedule() const;
  std::string to_string() const;

 private:
  // The function that maps inputs and cotangents to gradients, and the input that each of its results belongs to.
  struct Adjoint {
    std::shared_ptr<const Function> function;
    std::vector<size_t> inputs;
  };

  static const Op& call_op();
  Tensors checked_inputs(TensorSpan arguments) const;
  Tensors run(TensorSpan inputs) const;
  Adjoint trace_adjoint(const Backward& b) const;
  Tensors backward(const Backward& b) const;

  const std::string name_;
  const Compiler compiler_;
  const Graph graph_;
  const std::unique_ptr<const Executable> executable_;

  mutable std::mutex mutex_;
  // By which inputs need a gradient and which outputs have a cotangent.
  mutable std::map<std::string, Adjoint> adjoints_;
};

}  // namespace tapegrad
