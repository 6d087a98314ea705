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
    return y == 0 ? 0 : quotient;
  }
};

Tensors div_no_nan_gradient(const Backward& b) {
  const Tensor scaled = op<"div_no_nan">({b.grad(), b.inputs[1]});
  return {partial(b, 0, [&] { return scaled; }), partial(b, 1, [&] { return -scaled * b.result(); })};
}

Tensors negative_gradient(const Backward& b) { return {-b.grad()}; }

struct Abs {
  auto operator()(std::floating_point auto x) const { return std::abs(x); }
  auto operator()(std::integral auto x) const { return x < 0 ? -x : x; }
};

Tensors abs_gradient(const Backward& b) {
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
  Op op = elementwise("pow", 2, Promotion::common, loop, pow_gradient);
  op.checks_values = true;
  op.may_reject = [](Args in, const Attrs&) { return is_integer(in[0].dtype()); };
  return op;
}

}  // namespace

std::vector<Op> arithmetic_ops() {
  using enum Promotion;
  return {
      elementwise("add", 2, common, binary_number_loop<std::plus<>>, add_gradient),
      elementwise("subtract", 2, common, binary_number_loop<std::minus<>>, subtract_gradient),
      elementwise("multiply", 2, common, binary_number_loop<std::multiplies<>>, multiply_gradient),
      elementwise("divide", 2, floating, binary_float_loop<std::divides<>>, divide_gradient),
      elementwise("div_no_nan", 2, floating, binary_float_loop<DivNoNan>, div_no_nan_gradient),
      elementwise("negative", 1, common, unary_number_loop<std::negate<>>, negative_gradient),
      elementwise("abs", 1, common, unary_number_loop<Abs>, abs_gradient),
      elementwise("maximum", 2, common, binary_number_loop<Maximum>, extremum_gradient),
      elementwise("minimum", 2, common, binary_number_loop<Minimum>, extremum_gradient),
      pow_op(),
  };
}

}  // namespace tapegrad
