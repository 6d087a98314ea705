#include <cmath>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

Tensors add_gradient(const Backward& b) {
  return {partial(b, 0, [&] { return b.grad(); }), partial(b, 1, [&] { return b.grad(); })};
}

Tensors subtract_gradient(const Backward& b) {
  return {partial(b, 0, [&] { return b.grad(); }), partial(b, 1, [&] { return -b.grad(); })};
}

Tensors multiply_gradient(const Backward& b) {
  return {partial(b, 0, [&] { return b.grad() * b.inputs[1]; }), partial(b, 1, [&] { return b.grad() * b.x(); })};
}

Tensors divide_gradient(const Backward& b) {
  const Tensor scaled = b.grad() / b.inputs[1];
  return {partial(b, 0, [&] { return scaled; }), partial(b, 1, [&] { return -scaled * b.result(); })};
}

struct DivNoNan {
  template <class T>
  T operator()(T x, T y) const {
    const T quotient = x / y;
    return y == T{} ? T{} : quotient;
  }
};

Tensors div_no_nan_gradient(const Backward& b) {
  const Tensor scaled = op<"div_no_nan">({b.grad(), b.inputs[1]});
  return {partial(b, 0, [&] { return scaled; }), partial(b, 1, [&] { return -scaled * b.result(); })};
}

Tensors negative_gradient(const Backward& b) { return {-b.grad()}; }

struct Abs {
  auto operator()(auto x) const { return std::abs(x); }
  auto operator()(std::integral auto x) const { return x < 0 ? -x : x; }
};

Tensors abs_gradient(const Backward& b) {
  if (is_complex(b.x().dtype())) return {b.grad() * op<"div_no_nan">({b.x(), b.result()})};
  const Tensor zero = scalar_like(0, b.x());
  return {where(op<"less">({b.x(), zero}), -b.grad(), where(equal(b.x(), zero), zero, b.grad()))};
}

struct Square {
  auto operator()(auto x) const { return Multiply{}(x, x); }
};
struct Reciprocal {
  auto operator()(auto x) const { return decltype(x)(1) / x; }
};

Tensors square_gradient(const Backward& b) { return {b.grad() * (b.x() + b.x())}; }
Tensors reciprocal_gradient(const Backward& b) { return {-b.grad() * b.result() * b.result()}; }

// A tie splits the gradient evenly, so that maximum(x, x) has the gradient of x. A NaN does not stop it.
template <OpName loses>
Tensors extremum_gradient(const Backward& b) {
  const Tensor share = where(equal(b.x(), b.inputs[1]), 0.5 * b.grad(), b.grad());
  const auto of = [&](size_t i) {
    return partial(b, i,
                   [&] { return where(op<loses>({b.inputs[i], b.inputs[1 - i]}), scalar_like(0, share), share); });
  };
  return {of(0), of(1)};
}

}  // namespace

std::vector<Op> arithmetic_ops() {
  using enum Promotion;
  return {
      binary_op<std::plus<>, kArithmetic>("add", common, add_gradient),
      binary_op<std::minus<>, kArithmetic>("subtract", common, subtract_gradient),
      binary_op<Multiply, kArithmetic>("multiply", common, holomorphic<multiply_gradient>),
      binary_op<std::divides<>, kInexact>("divide", floating, holomorphic<divide_gradient>),
      binary_op<DivNoNan, kInexact>("div_no_nan", floating, holomorphic<div_no_nan_gradient>),
      unary_op<std::negate<>, kArithmetic>("negative", common, negative_gradient),
      unary_op<Abs, kArithmetic>("abs", common, abs_gradient),
      binary_op<Maximum, kNumbers>("maximum", common, extremum_gradient<"less">),
      binary_op<Minimum, kNumbers>("minimum", common, extremum_gradient<"greater">),
      unary_op<Square, kArithmetic>("square", common, holomorphic<square_gradient>),
      unary_op<Reciprocal, kInexact>("reciprocal", floating, holomorphic<reciprocal_gradient>),
  };
}

}  // namespace tapegrad
