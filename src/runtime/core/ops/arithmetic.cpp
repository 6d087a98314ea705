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

struct Pow {
  template <std::floating_point T>
  T operator()(T x, T y) const {
    return y == 2 ? x * x : y == 1 ? x : std::pow(x, y);
  }
  template <std::integral T>
  T operator()(T x, T y) const {
    if (y < 0) fail(Fault::value, "an integer cannot be raised to the negative power ", y);
    T result = 1;
    for (; y > 0; y >>= 1, x *= x) {
      if (y & 1) result *= x;
    }
    return result;
  }
};

// Squares and their gradients are most of all powers, and a loop that may call the C library is not vectorised.
template <class T>
void pow_loop(int64_t count, const void* const* in, void* out) {
  const T *x = static_cast<const T*>(in[0]), *y = static_cast<const T*>(in[1]);
  int others = 0;
  for (int64_t i = 0; i < count; ++i) others |= (y[i] != 1) & (y[i] != 2);
  if (others) return binary_loop<Pow, T>(count, in, out);
  T* __restrict result = static_cast<T*>(out);
  for (int64_t i = 0; i < count; ++i) {
    const T base = x[i], square = base * base;
    result[i] = y[i] == 2 ? square : base;
  }
}

// A zero base is replaced by one wherever the formula would multiply zero by infinity and the limit is zero.
Tensors pow_gradient(const Backward& b) {
  const Tensor &x = b.x(), &y = b.inputs[1];
  const Tensor zero = scalar_like(0, x), one = scalar_like(1, x);
  const Tensor nonzero = where(equal(x, zero), one, x);
  return {partial(b, 0, [&] { return b.grad() * y * op<"pow">({where(equal(y, zero), nonzero, x), y - one}); }),
          partial(b, 1, [&] { return b.grad() * b.result() * op<"log">({nonzero}); })};
}

// A tie splits the gradient evenly, so that maximum(x, x) has the gradient of x.
Tensors extremum_gradient(const Backward& b) {
  const Tensor share = where(equal(b.x(), b.inputs[1]), b.grad() * scalar_like(0.5, b.x()), b.grad());
  const auto of = [&](size_t i) {
    return partial(b, i, [&] { return where(equal(b.inputs[i], b.result()), share, scalar_like(0, share)); });
  };
  return {of(0), of(1)};
}

Op pow_op() {
  const auto loop = [](Args in, const Attrs&) {
    return visit_number(in[0].dtype(), []<class T>(T) -> Loop { return pow_loop<T>; });
  };
  Op op = elementwise("pow", 2, kNumbers, Promotion::common, loop, pow_gradient);
  op.checks_values = true;
  op.may_reject = [](Args in, const Attrs&) { return is_integer(in[0].dtype()); };
  return op;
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
      binary_op<Maximum, kNumbers>("maximum", common, extremum_gradient),
      binary_op<Minimum, kNumbers>("minimum", common, extremum_gradient),
      pow_op(),
  };
}

}  // namespace tapegrad
