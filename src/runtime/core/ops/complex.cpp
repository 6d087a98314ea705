// Ops that take complex numbers apart. A real input counts as having no imaginary part.
#include <cmath>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

Tensor times_i(const Tensor& x) { return op<"make_complex">({scalar_like(0, x), x}); }

struct MakeComplex {
  auto operator()(auto x, auto y) const { return std::complex(x, y); }
};

Tensors make_complex_gradient(const Backward& b) {
  return {partial(b, 0, [&] { return real(b.grad()); }), partial(b, 1, [&] { return op<"imag">({b.grad()}); })};
}

struct RealPart {
  auto operator()(auto x) const { return x; }
  auto operator()(Complex auto x) const { return x.real(); }
};

struct ImaginaryPart {
  auto operator()(auto x) const { return decltype(x){}; }
  auto operator()(Complex auto x) const { return x.imag(); }
};

Tensors imag_gradient(const Backward& b) {
  return {is_complex(b.x().dtype()) ? times_i(b.grad()) : op<"zeros_like">({b.x()})};
}

struct Conjugate {
  auto operator()(auto x) const { return x; }
  auto operator()(Complex auto x) const { return std::conj(x); }
};

struct Angle {
  auto operator()(auto x) const { return std::atan2(ImaginaryPart{}(x), RealPart{}(x)); }
};

Tensors angle_gradient(const Backward& b) {
  if (!is_complex(b.x().dtype())) return {op<"zeros_like">({b.x()})};
  return {op<"div_no_nan">({times_i(b.grad()), conj(b.x())})};
}

}  // namespace

std::vector<Op> complex_ops() {
  using enum Promotion;
  return {
      binary_op<MakeComplex, kFloats>("make_complex", floating, make_complex_gradient),
      unary_op<RealPart, kArithmetic>("real", none,
                                      [](const Backward& b) -> Tensors { return {cast(b.grad(), b.x().dtype())}; }),
      unary_op<ImaginaryPart, kArithmetic>("imag", none, imag_gradient),
      unary_op<Conjugate, kArithmetic>("conj", none, [](const Backward& b) -> Tensors { return {conj(b.grad())}; }),
      unary_op<Angle, kInexact>("angle", floating, angle_gradient),
  };
}

}  // namespace tapegrad
