#include "core/cotangent.h"

#include <numeric>

#include "core/ops/ops.h"

namespace tapegrad {
namespace {

constexpr int64_t kSmallestWhole = 256, kPiecesInWhole = 16;
// In elements: what a piece weighs beside its own, and how much may wait however small the whole is.
constexpr int64_t kPieceOverhead = 32, kLightestBatch = 4096;

Tensor flattened(const Tensor& x) { return op<"reshape">({x}, {{"shape", Dims{x.shape().size()}}}); }
Tensor joined(TensorSpan parts) { return apply_op(builtin<"concat">(), parts, {{"axis", int64_t{0}}})[0]; }

Tensor numbered(const Shape& shape) {
  const Tensor numbers = Tensor::allocate({DType::int64, shape});
  std::iota(static_cast<int64_t*>(numbers.data()), static_cast<int64_t*>(numbers.data()) + shape.size(), 0);
  return numbers.as_constant();
}

}  // namespace

bool Cotangent::takes_part(const Op& op) {
  return &op == &builtin<"slice">() || &op == &builtin<"gather">() || &op == &builtin<"gather_nd">() ||
         &op == &builtin<"take_along_axis">();
}

bool Cotangent::is_piece(const Op& op, const Spec& whole, const Spec& part) {
  return takes_part(op) && whole.shape.is_static() && part.shape.is_static() && whole.shape.size() >= kSmallestWhole &&
         part.shape.size() <= whole.shape.size() / kPiecesInWhole;
}

void Cotangent::add(Tensor whole) { dense_ = dense_ ? dense_ + whole : std::move(whole); }

void Cotangent::add(Cotangent other) {
  if (other.dense_) add(std::move(other.dense_));
  if (other.waiting_ && (!waiting_ || waiting_->weight < other.waiting_->weight)) std::swap(waiting_, other.waiting_);
  if (!other.waiting_) return;
  for (Piece& piece : other.waiting_->pieces) add(std::move(piece));
}

bool Cotangent::add_piece(const Op& op, const Backward& b) {
  if (!is_piece(op, b.x().spec(), b.result().spec()) || b.result().devices()) return false;
  if (b.grad().shape() != b.result().shape()) return false;
  add({&op, b.attrs, Tensors(b.inputs.begin(), b.inputs.end()), b.grad()});
  return true;
}

void Cotangent::add(Piece piece) {
  if (!waiting_) waiting_ = std::make_unique<Waiting>();
  const int64_t limit = std::max(piece.inputs[0].shape().size(), kLightestBatch);
  waiting_->weight += piece.value.shape().size() + kPieceOverhead;
  waiting_->pieces.push_back(std::move(piece));
  if (waiting_->weight >= limit) total();
}

const Tensor& Cotangent::total() {
  if (!waiting_) return dense_;
  std::vector<Piece> pieces = std::move(std::exchange(waiting_, nullptr)->pieces);
  const Tensor whole = pieces[0].inputs[0];
  if (const auto& [op, attrs, inputs, value] = pieces[0]; pieces.size() == 1) {
    SmallVector<bool, 4> needs(inputs.size());
    needs[0] = true;
    add(op->gradient({inputs, {}, {&value, 1}, attrs, needs})[0]);
    return dense_;
  }
  // Whatever the op, the same part of a tensor of numbers says where its elements came from.
  const Tensor numbers = numbered(whole.shape());
  Tensors positions, values;
  for (auto& [op, attrs, inputs, value] : pieces) {
    inputs[0] = numbers;
    positions.push_back(flattened(apply_op(*op, inputs, attrs)[0]));
    values.push_back(flattened(value));
  }
  const Tensor flat =
      op<"scatter_add_like">({joined(values), joined(positions), flattened(numbers)}, {{"axis", int64_t{0}}});
  add(reshape_like(flat, numbers));
  return dense_;
}

}  // namespace tapegrad
