#pragma once

#include <unordered_map>

#include "core/graph.h"

namespace tapegrad {

// While it lives, this thread's ops become nodes of a graph instead of running.
class Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  ~Trace();

  uint64_t id() const { return id_; }
  const Trace* outer() const { return outer_; }

  // Arguments come before any op.
  Tensor argument(const Spec& spec, bool weak = false);
  Tensors add(const Call& call, TensorSpan inputs, bool weak);
  Graph finish(TensorSpan outputs);

  // The tensor whose shape `tensor` holds, if this trace's `shape` op made it; or else null.
  Tensor shape_source(const Tensor& tensor) const;

 private:
  int new_value(const Spec& spec);
  int value_of(const Tensor& tensor);

  const uint64_t id_;
  Trace* const outer_;
  Graph graph_;
  std::unordered_map<const void*, int> outsiders_;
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
