#include "core/cotangent.h"

#include <map>

#include "core/ops/ops.h"
#include "core/ops/slicing.h"

namespace tapegrad {
namespace {

constexpr int64_t kSmallestWhole = 256, kPiecesInWhole = 16;
// In elements: what a piece weighs beside its own, and how much may wait however small the whole is.
constexpr int64_t kPieceOverhead = 32, kLightestBatch = 4096;

Tensor with_dims(const Tensor& x, Dims dims) { return op<"reshape">({x}, {{"shape", std::move(dims)}}); }
Tensor joined(TensorSpan parts, int64_t axis) { return apply_op(builtin<"concat">(), parts, {{"axis", axis}})[0]; }

Tensor scattered(const Tensor& values, const Tensor& indices, const Tensor& whole, Dims dims, int64_t axis) {
  const Tensor like = with_dims(whole, std::move(dims));
  return reshape_like(op<"scatter_add_like">({values, indices, like}, {{"axis", axis}}), whole);
}

}  // namespace

bool Cotangent::takes_part(const Op& op) { return &op == &builtin<"slice">() || &op == &builtin<"gather">(); }

bool Cotangent::is_piece(const Op& op, const Spec& whole, const Spec& part) {
  return takes_part(op) && whole.shape.is_static() && part.shape.is_static() && whole.shape.size() >= kSmallestWhole &&
         part.shape.size() <= whole.shape.size() / kPiecesInWhole;
}

void Cotangent::add(Tensor whole) { dense_ = dense_ ? dense_ + whole : std::move(whole); }

void Cotangent::add(Cotangent other) {
  if (other.dense_) add(std::move(other.dense_));
  if (other.waiting_ && (!waiting_ || waiting_->weight < other.waiting_->weight)) std::swap(waiting_, other.waiting_);
  if (!other.waiting_) return;
  for (Piece& piece : other.waiting_->pieces) add(std::move(piece), other.waiting_->whole);
}

bool Cotangent::add_piece(const Op& op, const Backward& b) {
  if (!is_piece(op, b.x().spec(), b.result().spec()) || b.result().devices()) return false;
  if (b.grad().shape() != b.result().shape()) return false;
  add({b.attrs, b.inputs.size() > 1 ? b.inputs[1] : Tensor(), b.grad()}, b.x());
  return true;
}

void Cotangent::add(Piece piece, const Tensor& whole) {
  if (!waiting_) waiting_ = std::make_unique<Waiting>(Waiting{whole});
  waiting_->weight += piece.value.shape().size() + kPieceOverhead;
  waiting_->pieces.push_back(std::move(piece));
  if (waiting_->weight >= std::max(whole.shape().size(), kLightestBatch)) total();
}

const Tensor& Cotangent::total() {
  if (!waiting_) return dense_;
  const std::unique_ptr<Waiting> batch = std::move(waiting_);
  const Tensor& whole = batch->whole;
  if (const Piece& only = batch->pieces[0]; batch->pieces.size() == 1) {
    add(only.indices ? op<"scatter_add_like">({only.value, only.indices, whole}, only.attrs)
                     : op<"unslice_like">({only.value, whole}, only.attrs));
    return dense_;
  }

  std::vector<int64_t> positions;
  Tensors slices;
  std::map<size_t, std::pair<Tensors, Tensors>> gathers;
  for (const auto& [attrs, indices, value] : batch->pieces) {
    if (!indices) {
      append_positions(whole.spec(), attrs, positions);
      slices.push_back(with_dims(value, {value.shape().size()}));
      continue;
    }
    const size_t axis = resolve_axis(attrs.get<int64_t>("axis"), whole.shape().rank());
    const AxisSplit split(whole.shape(), axis);
    gathers[axis].first.push_back(with_dims(value, {split.outer, indices.shape().size(), split.inner}));
    gathers[axis].second.push_back(with_dims(indices, {indices.shape().size()}));
  }
  if (!slices.empty()) {
    const Tensor indices = Tensor::allocate({DType::int64, {{std::ssize(positions)}}});
    std::ranges::copy(positions, static_cast<int64_t*>(indices.data()));
    add(scattered(joined(slices, 0), indices.as_constant(), whole, {whole.shape().size()}, 0));
  }
  for (const auto& [axis, parts] : gathers) {
    const AxisSplit split(whole.shape(), axis);
    add(scattered(joined(parts.first, 1), joined(parts.second, 0), whole, {split.outer, split.length, split.inner}, 1));
  }
  return dense_;
}

}  // namespace tapegrad
