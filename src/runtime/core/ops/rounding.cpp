// Rounding, division with a remainder, signs, and questions about a float's representation.
#include <cmath>

#include "core/ops/elementwise.h"
#include "core/ops/families.h"

namespace tapegrad {
namespace {

// An integer is whole already, and each part of a complex number is rounded.
template <class F>
struct Rounded {
  auto operator()(std::integral auto x) const { return x; }
  auto operator()(std::floating_point auto x) const { return F{}(x); }
  auto operator()(Complex auto x) const { return decltype(x)(F{}(x.real()), F{}(x.imag())); }
};

struct Floor {
  auto operator()(auto x) const { return std::floor(x); }
};
struct Ceil {
  auto operator()(auto x) const { return std::ceil(x); }
};
struct Trunc {
  auto operator()(auto x) const { return std::trunc(x); }
};
struct HalfToEven {
  auto operator()(auto x) const { return std::rint(x); }
};

// As Python's divmod: the remainder has the sign of the divisor.
template <std::integral T>
std::pair<T, T> divmod(T x, T y) {
  if (y == 0) fail(Fault::value, "an integer cannot be divided by zero");
  // The lowest integer over -1 would trap.
  if (y == -1) return {-x, 0};
  const T quotient = x / y, rest = x % y;
  return rest != 0 && (rest < 0) != (y < 0) ? std::pair<T, T>(quotient - 1, rest + y) : std::pair(quotient, rest);
}

template <std::floating_point T>
std::pair<T, T> divmod(T x, T y) {
  const T rest = std::fmod(x, y);
  const bool over = rest != 0 && (rest < 0) != (y < 0);
  // The array API standard divides infinities as IEEE 754 does, where Python does not.
  const T quotient = std::isfinite(y) && rest == rest ? std::rint((x - rest) / y) - over : x / y;
  return {quotient == 0 ? std::copysign(T{0}, x / y) : quotient, std::copysign(over ? rest + y : rest, y)};
}

struct FloorDivide {
  auto operator()(auto x, auto y) const { return divmod(x, y).first; }
};
struct Remainder {
  auto operator()(auto x, auto y) const { return divmod(x, y).second; }
};

Tensors remainder_gradient(const Backward& b) {
  return {partial(b, 0, [&] { return b.grad(); }),
          partial(b, 1, [&] { return -b.grad() * op<"floor_divide">({b.x(), b.inputs[1]}); })};
}

struct Sign {
  template <class T>
  T operator()(T x) const {
    return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x;
  }
  template <Complex T>
  T operator()(T x) const {
    // Scaled first, since the absolute value may overflow or be subnormal.
    const auto larger = Maximum{}(std::abs(x.real()), std::abs(x.imag()));
    return larger == 0 ? T{} : x / larger / std::abs(x / larger);
  }
};

// Only the part of the cotangent that turns the number counts.
Tensors sign_gradient(const Backward& b) {
  if (!is_complex(b.x().dtype())) return {op<"zeros_like">({b.x()})};
  const Tensor radial = b.result() * real(b.grad() * conj(b.result()));
  return {op<"div_no_nan">({b.grad() - radial, op<"abs">({b.x()})})};
}

struct SignBit {
  bool operator()(auto x) const { return std::copysign(decltype(x){1}, x) < 0; }
};
struct CopySign {
  auto operator()(auto x, auto y) const { return std::copysign(x, y); }
};
struct NextAfter {
  auto operator()(auto x, auto y) const { return std::nextafter(x, y); }
};

Tensors copysign_gradient(const Backward& b) {
  return {partial(b, 0, [&] { return b.grad() * (op<"sign">({b.x()}) * op<"sign">({b.result()})); })};
}

Tensors nextafter_gradient(const Backward& b) {
  return {partial(b, 0, [&] { return b.grad(); })};
}

struct IsNan {
  bool operator()(auto x) const { return x != x; }
};
struct IsInf {
  bool operator()(std::integral auto) const { return false; }
  bool operator()(std::floating_point auto x) const {
    return std::abs(x) == std::numeric_limits<decltype(x)>::infinity();
  }
  bool operator()(Complex auto x) const { return (*this)(x.real()) || (*this)(x.imag()); }
};
struct IsFinite {
  bool operator()(auto x) const { return !IsNan{}(x) && !IsInf{}(x); }
};

}  // namespace

std::vector<Op> rounding_ops() {
  using enum Promotion;
  return {
      unary_op<Rounded<Floor>, kNumbers>("floor", none),
      unary_op<Rounded<Ceil>, kNumbers>("ceil", none),
      unary_op<Rounded<Trunc>, kNumbers>("trunc", none),
      unary_op<Rounded<HalfToEven>, kArithmetic>("round", none),
      rejecting_some_integers(binary_op<FloorDivide, kNumbers>("floor_divide", common)),
      rejecting_some_integers(binary_op<Remainder, kNumbers>("remainder", common, remainder_gradient)),
      unary_op<Sign, kArithmetic>("sign", none, sign_gradient),
      unary_op<SignBit, kFloats>("signbit", floating),
      binary_op<CopySign, kFloats>("copysign", floating, copysign_gradient),
      binary_op<NextAfter, kFloats>("nextafter", floating, nextafter_gradient),
      unary_op<IsNan, kAllKinds>("isnan", none),
      unary_op<IsInf, kAllKinds>("isinf", none),
      unary_op<IsFinite, kAllKinds>("isfinite", none),
  };
}

}  // namespace tapegrad
