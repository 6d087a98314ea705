#include "core/ops/ops.h"

namespace tapegrad {
namespace {

bool same_static_shape(const Tensor& a, const Tensor& b) { return a.shape() == b.shape() && a.shape().is_static(); }

}  // namespace

Tensor apply_one(const Op& op, std::initializer_list<Tensor> inputs, const Attrs& attrs) {
  return std::move(apply_op(op, {inputs.begin(), inputs.size()}, attrs)[0]);
}

Tensor operator+(const Tensor& x, const Tensor& y) { return op<"add">({x, y}); }
Tensor operator-(const Tensor& x, const Tensor& y) { return op<"subtract">({x, y}); }
Tensor operator*(const Tensor& x, const Tensor& y) { return op<"multiply">({x, y}); }
Tensor operator/(const Tensor& x, const Tensor& y) { return op<"divide">({x, y}); }
Tensor operator-(const Tensor& x) { return op<"negative">({x}); }
Tensor where(const Tensor& condition, const Tensor& x, const Tensor& y) { return op<"where">({condition, x, y}); }
Tensor equal(const Tensor& x, const Tensor& y) { return op<"equal">({x, y}); }
Tensor expand_dims(const Tensor& x, Dims axes) { return op<"expand_dims">({x}, {{"axis", std::move(axes)}}); }

Tensor sum(const Tensor& x, const Attr& axes, bool keepdims) {
  return op<"sum">({x}, {{"axis", axes}, {"keepdims", keepdims}});
}

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype && !x.is_weak() ? x : op<"cast">({x}, {{"dtype", dtype}});
}

Tensor conj(const Tensor& x) { return is_complex(x.dtype()) ? op<"conj">({x}) : x; }
Tensor real(const Tensor& x) { return is_complex(x.dtype()) ? op<"real">({x}) : x; }

Tensor sum_like(const Tensor& x, const Tensor& like) {
  return same_static_shape(x, like) ? x : op<"sum_like">({x, like});
}

Tensor broadcast_like(const Tensor& x, const Tensor& like) {
  return same_static_shape(x, like) ? x : op<"broadcast_like">({x, like});
}

Tensor reshape_like(const Tensor& x, const Tensor& like) {
  return same_static_shape(x, like) ? x : op<"reshape_like">({x, like});
}

Tensor conform(const Tensor& gradient, const Tensor& like) { return reshape_like(cast(gradient, like.dtype()), like); }

Tensors checked_gradients(TensorSpan given, TensorSpan inputs, std::span<const bool> needs) {
  if (given.size() != inputs.size()) {
    fail(Fault::value, "the rule gave ", given.size(), " gradients for ", inputs.size(), " inputs");
  }
  Tensors gradients;
  for (const Tensor& gradient : Context::current().resolve(given)) {
    const size_t i = gradients.size();
    if (gradient && !compatible(gradient.shape(), inputs[i].shape())) {
      fail(Fault::value, "the rule gave ", gradient.spec(), " for input ", i, ", which is ", inputs[i].spec());
    }
    gradients.push_back(gradient && needs[i] ? conform(gradient, inputs[i]) : Tensor());
  }
  return gradients;
}

Tensors cotangents_or_zeros(const Backward& b) {
  Tensors cotangents;
  for (size_t i = 0; i < b.outputs.size(); ++i) {
    cotangents.push_back(b.cotangents[i] ? b.cotangents[i] : op<"zeros_like">({b.outputs[i]}));
  }
  return cotangents;
}

Tensors between_conjugations(PlainRule rule, const Backward& b) {
  const auto conjugated = [](TensorSpan tensors) {
    Tensors results;
    for (const Tensor& tensor : tensors) results.push_back(tensor ? conj(tensor) : tensor);
    return results;
  };
  return conjugated(rule({b.inputs, b.outputs, conjugated(b.cotangents), b.attrs, b.needs, b.name}));
}

void require_rank_at_least(const Arg& x, size_t rank, std::string_view role) {
  if (x.shape().ranked && x.shape().rank() < rank) fail(Fault::value, role, " must have rank ", rank, " or more");
}

void require_indices(const Arg& x, std::string_view role) {
  if (!is_integer(x.dtype())) fail(Fault::type, role, " must be int32 or int64, not ", x.dtype());
}

void require_shape(const Arg& x, const Shape& expected, std::string_view role) {
  if (!compatible(x.shape(), expected)) fail(Fault::value, role, " must have shape ", expected, ", not ", x.shape());
}

}  // namespace tapegrad
