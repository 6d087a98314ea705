#pragma once

#include "core/execute.h"

namespace tapegrad {

// Whether it may give other results, or do something twice, if it runs again.
bool is_impure(const Op& op, const Attrs& attrs);

// The results of impure ops, in the order that they ran. A derivative that computes the forward values again takes
// those from here, so that it sees the same noise and repeats no side effect.
class Journal {
 public:
  // Starts at the beginning of the journal that the ticket holds.
  static Journal reopen(const Tensor& ticket);
  // A scalar that keeps the journal alive, and so lets a graph pass it from node to node.
  Tensor close() &&;

  // What the op gave before; or, beyond the end, what `run` gives.
  Tensors recall(const Call& call, TensorSpan inputs, const std::function<Tensors()>& run);

 private:
  struct Item {
    const Op* op;
    Tensors outputs;
  };

  static void destroy(void* journal) { delete static_cast<Journal*>(journal); }

  std::vector<Item> items_;
  int64_t next_ = 0;
};

}  // namespace tapegrad
