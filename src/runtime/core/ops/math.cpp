// Exponentials, logarithms, roots and powers.
#include "core/ops/math.h"

#include <numbers>

#include "core/ops/families.h"

namespace tapegrad {
namespace {

using Z = std::complex<double>;

Z complex_exp(const Z& z) { return std::exp(z); }
Z complex_log(const Z& z) { return std::log(z); }
Z complex_log2(const Z& z) { return std::log(z) / std::numbers::ln2; }
Z complex_log10(const Z& z) { return std::log(z) / std::numbers::ln10; }
Z complex_sqrt(const Z& z) { return std::sqrt(z); }

Z complex_expm1(const Z& z) {
  const double x = z.real(), y = z.imag(), half = std::sin(y / 2);
  if (!(std::abs(x) < 1)) return std::exp(z) - 1.0;
  return {std::expm1(x + 0.0) * std::cos(y) - 2 * half * half, std::exp(x) * std::sin(y)};
}

Z complex_log1p(const Z& z) {
  const double x = z.real(), y = z.imag();
  if (!(std::norm(z) < 0.25)) return std::log(1.0 + z);
  return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
}

Tensors exp_gradient(const Backward& b) { return {b.grad() * b.result()}; }
// Far to the left, one plus the result has no digits left.
Tensors expm1_gradient(const Backward& b) { return {b.grad() * op<"exp">({b.x()})}; }
Tensors log_gradient(const Backward& b) { return {b.grad() / b.x()}; }
Tensors log1p_gradient(const Backward& b) { return {b.grad() / (1.0 + b.x())}; }
Tensors log2_gradient(const Backward& b) { return {std::numbers::log2e * b.grad() / b.x()}; }
Tensors log10_gradient(const Backward& b) { return {std::numbers::log10e * b.grad() / b.x()}; }
Tensors sqrt_gradient(const Backward& b) { return {b.grad() / (b.result() + b.result())}; }

// As for abs, the slope at the origin is zero.
Tensors hypot_gradient(const Backward& b) {
  const auto of = [&](size_t i) {
    return partial(b, i, [&] { return b.grad() * op<"div_no_nan">({b.inputs[i], b.result()}); });
  };
  return {of(0), of(1)};
}

Tensors logaddexp_gradient(const Backward& b) {
  const Tensor &x = b.x(), &y = b.inputs[1];
  const Tensor same_infinity = op<"logical_and">({equal(x, y), op<"isinf">({x})});
  const Tensor lead = where(same_infinity, scalar_like(0, x), x - y);
  return {partial(b, 0, [&] { return b.grad() * op<"sigmoid">({lead}); }),
          partial(b, 1, [&] { return b.grad() * op<"sigmoid">({-lead}); })};
}

template <class T>
T by_squaring(T x, int64_t exponent) {
  T result = exponent & 1 ? x : T(1);
  while (exponent >>= 1) {
    x = Multiply{}(x, x);
    if (exponent & 1) result = Multiply{}(result, x);
  }
  return result;
}

struct Pow {
  template <std::integral T>
  T operator()(T x, T y) const {
    if (y < 0) fail(Fault::value, "an integer cannot be raised to the negative power ", y);
    return by_squaring(x, y);
  }
  template <Complex T>
  T operator()(T x, T y) const {
    return T(wide(x, y));
  }
  [[gnu::noinline]] static Z wide(Z x, Z y) {
    constexpr double kMostFactors = 100;
    const double n = y.real();
    if (y.imag() == 0 && std::abs(n) <= kMostFactors && n == std::trunc(n)) {
      return by_squaring(n < 0 ? 1.0 / x : x, static_cast<int64_t>(std::abs(n)));
    }
    return x == 0.0 && n > 0 ? 0.0 : std::exp(y * std::log(x));
  }
};

// Empty unless the tensor is a real scalar that no derivative of any order will depend on.
std::optional<double> constant_scalar(const Tensor& x) {
  if (!x.is_constant() || x.shape() != Shape{} || !is_float(x.dtype()) || Context::current().is_recording(x)) return {};
  return visit_float(x.dtype(), [&]<class T>(T) -> double { return *static_cast<const T*>(x.data()); });
}

// A zero base is replaced by one wherever the formula would multiply zero by infinity and the limit is zero.
Tensors pow_gradient(const Backward& b) {
  const Tensor &x = b.x(), &y = b.inputs[1];
  if (const double n = constant_scalar(y).value_or(0); n != 0 && !b.needs[1]) {
    return {n * b.grad() * (n == 2 ? x : op<"pow">({x, scalar_like(n - 1, x)}))};
  }
  const Tensor zero = scalar_like(0, x), one = scalar_like(1, x);
  const Tensor nonzero = where(equal(x, zero), one, x);
  return {partial(b, 0, [&] { return b.grad() * y * op<"pow">({where(equal(y, zero), nonzero, x), y - one}); }),
          partial(b, 1, [&] { return b.grad() * b.result() * op<"log">({nonzero}); })};
}

Op pow_op() {
  const auto loop = [](Args in, const Attrs& attrs) {
    if (is_float(in[0].dtype())) return math_loop(MathFunction::pow, in[0].dtype());
    return loop_of<Pow, static_cast<Kinds>(kIntegers | kComplexes), 2>(in, attrs);
  };
  return rejecting_some_integers(
      fetching(elementwise("pow", 2, kArithmetic, Promotion::common, loop, holomorphic<pow_gradient>)));
}

}  // namespace

void map_complex(ComplexFunction f, DType dtype, int64_t count, const void* in, void* out) {
  visit_kinds<kComplexes>(dtype, [&]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = T(f(static_cast<const T*>(in)[i]));
  });
}

std::vector<Op> math_ops() {
  using F = MathFunction;
  return {
      math_op<F::exp, complex_exp, exp_gradient>("exp"),
      math_op<F::expm1, complex_expm1, expm1_gradient>("expm1"),
      math_op<F::log, complex_log, log_gradient>("log"),
      math_op<F::log1p, complex_log1p, log1p_gradient>("log1p"),
      math_op<F::log2, complex_log2, log2_gradient>("log2"),
      math_op<F::log10, complex_log10, log10_gradient>("log10"),
      math_op<F::sqrt, complex_sqrt, sqrt_gradient>("sqrt"),
      real_math_op<F::hypot>("hypot", hypot_gradient, 2),
      real_math_op<F::logaddexp>("logaddexp", logaddexp_gradient, 2),
      pow_op(),
  };
}

}  // namespace tapegrad
