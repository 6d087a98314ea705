// The circular and hyperbolic functions, and their inverses.
#include "core/ops/families.h"
#include "core/ops/math.h"

namespace tapegrad {
namespace {

using Z = std::complex<double>;

Z complex_sin(const Z& z) { return std::sin(z); }
Z complex_cos(const Z& z) { return std::cos(z); }
Z complex_tan(const Z& z) { return std::tan(z); }
Z complex_asin(const Z& z) { return std::asin(z); }
Z complex_acos(const Z& z) { return std::acos(z); }
Z complex_atan(const Z& z) {
  // On the cuts of this and of atanh, musl takes the wrong side.
  const Z result = std::atan(z);
  return {std::copysign(result.real(), z.real()), result.imag()};
}
Z complex_sinh(const Z& z) { return std::sinh(z); }
Z complex_cosh(const Z& z) { return std::cosh(z); }
Z complex_tanh(const Z& z) {
  // At infinity, C gives the zero the sign of sin(2y), and the array API standard that of y.
  const Z result = std::tanh(z);
  return std::isinf(z.real()) && std::isfinite(z.imag()) ? Z(result.real(), std::copysign(0.0, z.imag())) : result;
}
Z complex_asinh(const Z& z) { return std::asinh(z); }
Z complex_acosh(const Z& z) { return std::acosh(z); }
Z complex_atanh(const Z& z) {
  const Z result = std::atanh(z);
  return {result.real(), std::copysign(result.imag(), z.imag())};
}

Tensor root(const Tensor& x) { return op<"sqrt">({x}); }
// Factored, so that it keeps its digits near 1 and -1.
Tensor one_minus_square(const Tensor& x) { return (1.0 - x) * (1.0 + x); }

Tensors sin_gradient(const Backward& b) { return {b.grad() * op<"cos">({b.x()})}; }
Tensors cos_gradient(const Backward& b) { return {-b.grad() * op<"sin">({b.x()})}; }
Tensors sinh_gradient(const Backward& b) { return {b.grad() * op<"cosh">({b.x()})}; }
Tensors cosh_gradient(const Backward& b) { return {b.grad() * op<"sinh">({b.x()})}; }
Tensors asin_gradient(const Backward& b) { return {b.grad() / root(one_minus_square(b.x()))}; }
Tensors acos_gradient(const Backward& b) { return {-b.grad() / root(one_minus_square(b.x()))}; }
Tensors atan_gradient(const Backward& b) { return {b.grad() / (1.0 + b.x() * b.x())}; }
Tensors acosh_gradient(const Backward& b) { return {b.grad() / (root(-1.0 + b.x()) * root(1.0 + b.x()))}; }
Tensors atanh_gradient(const Backward& b) { return {b.grad() / one_minus_square(b.x())}; }

Tensors asinh_gradient(const Backward& b) {
  const Tensor& x = b.x();
  return {b.grad() / (is_float(x.dtype()) ? op<"hypot">({x, scalar_like(1, x)}) : root(1.0 + x * x))};
}

// Slopes come from the input, because a result that has saturated no longer tells how far out that was.
Tensor over_square(const Tensor& x, const Tensor& y) { return x / y / y; }
Tensors tan_gradient(const Backward& b) { return {over_square(b.grad(), op<"cos">({b.x()}))}; }

Tensors tanh_gradient(const Backward& b) {
  return {is_float(b.x().dtype()) ? op<"tanh_grad">({b.grad(), b.x()}) : over_square(b.grad(), op<"cosh">({b.x()}))};
}

Tensors tanh_grad_gradient(const Backward& b) {
  const Tensor& y = b.inputs[1];
  return {partial(b, 0, [&] { return op<"tanh_grad">({b.grad(), y}); }),
          partial(b, 1, [&] { return -2.0 * b.grad() * b.result() * op<"tanh">({y}); })};
}

// Dividing twice by the radius avoids its square, which may overflow. The slope at the origin is zero.
Tensors atan2_gradient(const Backward& b) {
  const Tensor radius = op<"hypot">({b.x(), b.inputs[1]});
  const auto scaled = [&](const Tensor& x) { return op<"div_no_nan">({op<"div_no_nan">({x, radius}), radius}); };
  return {partial(b, 0, [&] { return b.grad() * scaled(b.inputs[1]); }),
          partial(b, 1, [&] { return -b.grad() * scaled(b.x()); })};
}

}  // namespace

std::vector<Op> trigonometry_ops() {
  using F = MathFunction;
  return {
      math_op<F::sin, complex_sin, sin_gradient>("sin"),
      math_op<F::cos, complex_cos, cos_gradient>("cos"),
      math_op<F::tan, complex_tan, tan_gradient>("tan"),
      math_op<F::asin, complex_asin, asin_gradient>("asin"),
      math_op<F::acos, complex_acos, acos_gradient>("acos"),
      math_op<F::atan, complex_atan, atan_gradient>("atan"),
      math_op<F::sinh, complex_sinh, sinh_gradient>("sinh"),
      math_op<F::cosh, complex_cosh, cosh_gradient>("cosh"),
      math_op<F::tanh, complex_tanh, tanh_gradient>("tanh"),
      math_op<F::asinh, complex_asinh, asinh_gradient>("asinh"),
      math_op<F::acosh, complex_acosh, acosh_gradient>("acosh"),
      math_op<F::atanh, complex_atanh, atanh_gradient>("atanh"),
      real_math_op<F::atan2>("atan2", atan2_gradient, 2),
      real_math_op<F::tanh_grad>("tanh_grad", tanh_grad_gradient, 2),
  };
}

}  // namespace tapegrad
