// The one entry point for ops. It runs an op or adds it to the current trace, then shows it to the recording tapes.
#pragma once

#include "core/execute.h"

namespace tapegrad {

class Tape;
class Trace;

// What the values of a finished trace stand for, now that its graph has been replayed into another.
struct Replay {
  uint64_t trace;
  std::vector<Tensor> values;
  // The same for single tensors from elsewhere: the second of each pair stands for the first.
  std::vector<std::pair<Tensor, Tensor>> substitutes{};
};
using Replays = std::vector<std::shared_ptr<const Replay>>;

// The state of one thread.
struct Context {
  Trace* trace = nullptr;
  std::vector<std::shared_ptr<Tape>> tapes;
  // Set while a custom gradient rule runs: its closure still holds the tensors of the trace that made it.
  Replays replays;

  static Context& current();
  uint64_t trace_id() const;
  // Follows `replays` to the tensor that stands for this one today.
  Tensor resolve(Tensor tensor) const;
  Tensors resolve(TensorSpan tensors) const;
  bool is_recording(const Tensor& tensor) const;
  void record(const Call& call, TensorSpan inputs, TensorSpan outputs) const;
};

// While it lives, this thread has no trace and no tape.
class Isolation {
 public:
  Isolation() : outer_(std::exchange(Context::current(), {})) {}
  Isolation(const Isolation&) = delete;
  ~Isolation() { Context::current() = std::move(outer_); }

 private:
  Context outer_;
};

Tensors apply_op(const Op& op, TensorSpan inputs, const Attrs& attrs = {}, std::string_view name = {});

// As `apply_op`, for a Python operator: arithmetic among Python scalars gives a Python scalar, traced or not.
Tensor apply_operator(const Op& op, TensorSpan inputs, const Attrs& attrs = {});

}  // namespace tapegrad
