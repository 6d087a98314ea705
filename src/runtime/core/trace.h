#pragma once

#include <unordered_map>

#include "core/passes/pass.h"

namespace tapegrad {

// While it lives, this thread's ops become nodes of a graph instead of running.
class Trace {
 public:
  // The compiler is for the child graphs of its nodes.
  explicit Trace(Compiler compiler);
  // Adds to a graph, or to a new one if it is empty. That gains no input, so tensors from outside become constants.
  Trace(Compiler compiler, Graph graph);
  Trace(const Trace&) = delete;
  ~Trace();

  uint64_t id() const { return id_; }
  const Trace* outer() const { return outer_; }
  const Compiler& compiler() const { return compiler_; }
  Graph& graph() { return graph_; }

  // Takes all but the values from `like`. Arguments come before any op.
  Tensor argument(const Tensor& like);
  Tensors add(const Call& call, TensorSpan inputs, bool weak);
  // Captures a tensor that is not this trace's own.
  int value_of(const Tensor& tensor);
  Tensor read(const std::shared_ptr<Variable>& variable);
  void store(const std::shared_ptr<Variable>& variable, Tensor value);
  // A user's tape tells this tensor from others.
  void note_watched(const Tensor& tensor);
  void note_stamp(uint64_t stamp) { graph_.stamp = std::max(graph_.stamp, stamp); }
  // A user's tape gives a gradient by this variable.
  void note_source(const Variable* variable);
  // The graph depends on this tensor, which another thread may have computed.
  void note_outsider(const Tensor& tensor);
  void note_foreign(const Foreign& foreign);
  Graph finish(TensorSpan outputs);

  // The tensor whose shape `tensor` holds, if this trace's `shape` op made it; or else null.
  Tensor shape_source(const Tensor& tensor) const;

 private:
  struct State {
    std::shared_ptr<Variable> variable;
    int input;
    Tensor value;
    bool assigned = false;
    bool is_source = false;
  };

  State& state_of(const std::shared_ptr<Variable>& variable);
  void list_watched_inputs();
  void check_foreign() const;

  const uint64_t id_;
  Trace* const outer_;
  const Compiler compiler_;
  const bool sealed_ = false;
  // Shared with the enclosing trace.
  const std::shared_ptr<ForeignWork> foreign_work_ = outer_ && outer_->foreign_work_ ? outer_->foreign_work_
                                                     : sealed_                       ? nullptr
                                                                                     : std::make_shared<ForeignWork>();
  Graph graph_;
  // By id. The tensors are kept so that no id is reused.
  std::unordered_map<const void*, int> outsiders_;
  std::vector<Constant> captures_;
  std::vector<State> states_;
  std::vector<int> watched_;
};

// As `Trace::shape_source`, for the current trace. It lets `reshape(x, shape(y))` be traced.
Tensor shape_source(const Tensor& tensor);

[[noreturn]] void fail_leaked(const Tensor& tensor);

// A traced tensor means something only within its own trace, or one nested in it.
inline void check_in_scope(const Tensor& tensor, const Trace* trace) {
  if (!tensor.is_traced()) return;
  for (; trace; trace = trace->outer()) {
    if (trace->id() == tensor.trace()) return;
  }
  fail_leaked(tensor);
}

}  // namespace tapegrad
