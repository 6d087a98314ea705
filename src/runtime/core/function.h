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

  bool is_impure() const { return is_impure_; }
  // Floats may have entered its constants at this time, as they would have if it had been traced again.
  void restamp(uint64_t stamp) const;
  // Whether it reads only small parts of some large input that `is_chosen`, whose gradient would then cost more to fill
  // with zeros than all the rest.
  bool reads_sparsely(TensorSpan inputs, const std::function<bool(size_t)>& is_chosen) const;
  // Empty if the graph is right for these arguments. Or else, for each, the position among the arguments and captures
  // of the tensor that it must be traced as; see `Graph::watched_inputs`.
  std::vector<size_t> aliases(TensorSpan arguments) const;

  // Within a trace the graph is inlined. Otherwise the engine runs it, and tapes record the call as one op, unless they
  // must see what happens in it.
  Tensors operator()(TensorSpan arguments) const;
  // The gradients of a call with these inputs. Cotangents and gradients may be null.
  Tensors pullback(TensorSpan inputs, TensorSpan cotangents, std::span<const bool> needs) const;
  // What tapes record a call as. Its attribute `function` is the callee.
  static const Op& call_op();
  Schedule schedule() const;
  std::string to_string() const;

 private:
  // The function that maps inputs and cotangents to gradients, and the input that each of its results belongs to.
  struct Adjoint {
    std::shared_ptr<const Function> function;
    std::vector<size_t> inputs;
  };

  // A node that takes a part of an input.
  struct Lookup {
    size_t input;
    const Op* op;
    Spec part;
  };

  void find_lookups();
  bool must_be_seen(TensorSpan inputs) const;
  bool is_new_to_sharding(TensorSpan inputs) const;
  Tensors checked_inputs(TensorSpan arguments) const;
  Tensors run(TensorSpan inputs) const;
  Adjoint trace_adjoint(TensorSpan cotangents, std::span<const bool> needs) const;

  const std::string name_;
  const Compiler compiler_;
  const Graph graph_;
  const std::unique_ptr<const Executable> executable_;
  const bool is_impure_;
  const bool has_users_ops_;
  // Starts as `Graph::stamp`.
  mutable std::atomic<uint64_t> stamp_;
  // These two cover the branches of a `cond` too.
  std::vector<Lookup> lookups_;
  size_t node_count_ = 0;

  mutable std::mutex mutex_;
  // By which inputs need a gradient and which outputs have a cotangent.
  mutable std::map<std::string, Adjoint> adjoints_;
};

}  // namespace tapegrad
