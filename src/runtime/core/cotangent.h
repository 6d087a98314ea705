#pragma once

#include "core/op.h"

namespace tapegrad {

// A gradient that is being summed. Those of small parts of a tensor wait, to be added many at a time: as each came, it
// would cost as much as the whole tensor, and a loop over `x[i]` would be quadratic.
class Cotangent {
 public:
  // Whether the op gives a part of its first input; and whether this use of it gives a small one.
  static bool takes_part(const Op& op);
  static bool is_piece(const Op& op, const Spec& whole, const Spec& part);

  explicit operator bool() const { return dense_ || waiting_; }
  void add(Tensor whole);
  void add(Cotangent other);
  // For such a use. Returns false, and does nothing, for any other.
  bool add_piece(const Op& op, const Backward& b);
  // Null if nothing was added.
  const Tensor& total();
  // The same, and it starts again from nothing.
  Tensor take() {
    if (waiting_) total();
    return std::move(dense_);
  }

 private:
  struct Piece {
    const Op* op;
    Attrs attrs;
    Tensors inputs;
    Tensor value;
  };
  struct Waiting {
    std::vector<Piece> pieces;
    int64_t weight = 0;
  };

  void add(Piece piece);

  Tensor dense_;
  std::unique_ptr<Waiting> waiting_;
};

}  // namespace tapegrad
