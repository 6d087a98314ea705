// Calling ops from C++, as gradient rules do.
#pragma once

#include "core/dispatch.h"
#include "core/simd/kernels.h"

namespace tapegrad {

template <size_t N>
struct OpName {
  constexpr OpName(const char (&literal)[N]) { std::copy_n(literal, N, letters); }
  char letters[N];
};

template <OpName name>
const Op& builtin() {
  static const Op& found = find_builtin(name.letters);
  return found;
}

Tensor apply_one(const Op& op, std::initializer_list<Tensor> inputs, const Attrs& attrs);

template <OpName name>
Tensor op(std::initializer_list<Tensor> inputs, const Attrs& attrs = {}) {
  return apply_one(builtin<name>(), inputs, attrs);
}

Tensor operator+(const Tensor& x, const Tensor& y);
Tensor operator-(const Tensor& x, const Tensor& y);
Tensor operator*(const Tensor& x, const Tensor& y);
Tensor operator/(const Tensor& x, const Tensor& y);
Tensor operator-(const Tensor& x);
Tensor where(const Tensor& condition, const Tensor& x, const Tensor& y);
Tensor equal(const Tensor& x, const Tensor& y);
Tensor expand_dims(const Tensor& x, Dims axes);
Tensor sum(const Tensor& x, const Attr& axes, bool keepdims);
inline Tensor scalar_like(double value, const Tensor& like) { return Tensor::literal(value, like.dtype()); }

inline Tensor operator+(double x, const Tensor& y) { return scalar_like(x, y) + y; }
inline Tensor operator-(double x, const Tensor& y) { return scalar_like(x, y) - y; }
inline Tensor operator*(double x, const Tensor& y) { return scalar_like(x, y) * y; }

// These add no op where the specs show that it would change nothing.
Tensor cast(const Tensor& x, DType dtype);
Tensor conj(const Tensor& x);
Tensor real(const Tensor& x);
Tensor sum_like(const Tensor& x, const Tensor& like);
Tensor broadcast_like(const Tensor& x, const Tensor& like);
Tensor reshape_like(const Tensor& x, const Tensor& like);
// Gives a gradient from the user the dtype of the tensor that it belongs to, and checks its size if that is unknown.
Tensor conform(const Tensor& gradient, const Tensor& like);

// Does that for all that a user's rule returned, after checking their number and shapes.
Tensors checked_gradients(TensorSpan given, TensorSpan inputs, std::span<const bool> needs);

Tensors cotangents_or_zeros(const Backward& b);

// The gradient of input `i` of an op that broadcasts, computed only if someone needs it.
Tensor partial(const Backward& b, size_t i, auto&& compute) {
  return b.needs[i] ? sum_like(compute(), b.inputs[i]) : Tensor();
}

using PlainRule = Tensors (*)(const Backward&);

// As in PyTorch, the gradient of a real loss at x + iy is dL/dx + i dL/dy. An op that has a complex derivative
// multiplies the cotangent by that derivative's conjugate, so its rule for real numbers serves between two
// conjugations.
Tensors between_conjugations(PlainRule rule, const Backward& b);
template <PlainRule rule>
Tensors holomorphic(const Backward& b) {
  return is_complex(b.result().dtype()) ? between_conjugations(rule, b) : rule(b);
}

// Checks for shape rules.
inline void require_kinds(const Arg& x, Kinds kinds) {
  if (!(kind_of(x.dtype()) & kinds)) refuse_dtype(x.dtype(), kinds);
}
inline void require_number(const Arg& x) { require_kinds(x, kNumbers); }
inline void require_float(const Arg& x) { require_kinds(x, kFloats); }
void require_rank_at_least(const Arg& x, size_t rank, std::string_view role);
void require_indices(const Arg& x, std::string_view role);
void require_shape(const Arg& x, const Shape& expected, std::string_view role);

}  // namespace tapegrad
