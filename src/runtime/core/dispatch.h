// The one entry point for ops. It runs an op or adds it to the current trace, then shows it to the recording tapes.
#pragma once

#include "core/execute.h"

namespace tapegrad {

class Journal;
class ReadScope;
class Tape;
class Trace;
class Variable;

// What the values of a finished trace stand for, now that its graph has been replayed into another.
struct Replay {
  uint64_t trace;
  std::vector<Tensor> values;
  // The same for single tensors from elsewhere: the second of each pair stands for the first.
  std::vector<std::pair<Tensor, Tensor>> substitutes{};
};
using Replays = std::vector<std::shared_ptr<const Replay>>;

// What variables held when a custom function used them, which is what its rule must differentiate.
struct Pins {
  uint64_t trace = 0;
  std::span<const std::pair<std::shared_ptr<Variable>, Tensor>> values{};
};

// The state of one thread.
struct Context {
  Trace* trace = nullptr;
  std::vector<std::shared_ptr<Tape>> tapes;
  // Set while a custom gradient rule runs: its closure still holds the tensors of the trace that made it.
  Replays replays;
  Pins pins;
  ReadScope* reading = nullptr;
  // Set while a branch or a loop with impure ops runs for a tape.
  Journal* journal = nullptr;
  // Ops apply to each component of a packed tensor, whatever those stand for. So they do in a graph or a backward pass,
  // where the moves that sharding calls for have been made ops of their own.
  bool on_components = false;
  // How many ops have needed more than their own components.
  uint64_t reshardings = 0;

  static Context& current();
  uint64_t trace_id() const;
  // Follows `replays` to the tensor that stands for this one today.
  Tensor resolve(Tensor tensor) const;
  Tensors resolve(TensorSpan tensors) const;
  bool is_recording(const Tensor& tensor) const;
  // By a tape of any thread.
  bool is_followed(TensorSpan tensors) const;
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

// Changes a member of this thread's context for as long as it lives.
template <class T>
class Setting {
 public:
  Setting(T Context::* member, std::type_identity_t<T> value)
      : member_(Context::current().*member), outer_(std::exchange(member_, std::move(value))) {}
  Setting(const Setting&) = delete;
  ~Setting() { member_ = std::move(outer_); }

 private:
  T& member_;
  T outer_;
};

struct OnComponents : Setting<bool> {
  explicit OnComponents(bool on = true) : Setting(&Context::on_components, on) {}
};

Tensors apply_op(const Op& op, TensorSpan inputs, const Attrs& attrs = {}, std::string_view name = {});

// As `apply_op`, for a Python operator: arithmetic among Python scalars gives a Python scalar, traced or not.
Tensor apply_operator(const Op& op, TensorSpan inputs, const Attrs& attrs = {});

}  // namespace tapegrad
