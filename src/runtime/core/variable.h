#pragma once

#include <mutex>

#include "core/graph.h"

namespace tapegrad {

// A place that holds one tensor at a time, always of the same shape and dtype. Safe to share among threads.
class Variable : public std::enable_shared_from_this<Variable> {
 public:
  Variable(const Tensor& value, std::string name);

  const Spec& spec() const { return spec_; }
  const std::string& name() const { return name_; }
  std::string label() const { return name_.empty() ? "variable" : text("variable '", name_, "'"); }

  // The same tensor until the next assignment. In a trace, what it will hold at that point.
  Tensor read();
  // The same, even in a custom gradient rule; see `Pins`.
  Tensor latest();
  // What it really holds, unseen by tapes and traces, and how many assignments have led to that.
  std::pair<Tensor, uint64_t> stored();
  void assign(const Tensor& value);
  // Assigns `op(read(), operand)`, with no other thread's assignment in between.
  void combine(const Op& op, const Tensor& operand);

  // The halves of `assign`, for a value that has been through `overwrite` already.
  void check(const Tensor& value) const;
  void store(Tensor value);

 private:
  friend class Update;

  const Spec spec_;
  const std::string name_;
  std::recursive_mutex updating_;
  // Held only to copy or swap the handle, so that a read never waits for an update to be computed.
  std::mutex mutex_;
  Tensor value_;
  uint64_t version_ = 0;
};

// Keeps other threads from assigning to these variables. In a trace, where nothing is assigned yet, it does nothing.
class Update {
 public:
  explicit Update(Variables variables);
  Update(const Update&) = delete;
  ~Update();

 private:
  Variables variables_;
};

// `value`, as what follows `old` in some variable. That tells a tape which variable it is; `old` gets no gradient.
Tensor overwrite(const Tensor& value, const Tensor& old);
const Op& assign_op();

// Stores the last of `outputs` in the variables, all or none, and returns the others.
Tensors store_assigned(const Variables& assigned, const Tensors& outputs);

}  // namespace tapegrad
