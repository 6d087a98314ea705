"""The element-wise ops as functions. Their inputs broadcast, and are promoted to one dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tapegrad._core import Tensor, apply

if TYPE_CHECKING:
    from tapegrad._core import TensorLike


def add(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x + y`."""
    return apply("add", (x, y), None, name)


def subtract(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x - y`."""
    return apply("subtract", (x, y), None, name)


def multiply(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x * y`."""
    return apply("multiply", (x, y), None, name)


def divide(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x / y`. Integers give float64."""
    return apply("divide", (x, y), None, name)


def div_no_nan(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x / y`, with a value and gradients of zero where `y` is zero."""
    return apply("div_no_nan", (x, y), None, name)


def pow(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x ** y`."""
    return apply("pow", (x, y), None, name)


def maximum(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """The larger of each pair, or NaN if either is. A tie splits the gradient evenly."""
    return apply("maximum", (x, y), None, name)


def minimum(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """The smaller of each pair, or NaN if either is. A tie splits the gradient evenly."""
    return apply("minimum", (x, y), None, name)


def negative(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`-x`."""
    return apply("negative", (x,), None, name)


def abs(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The absolute value. Its gradient at zero is zero."""
    return apply("abs", (x,), None, name)


def exp(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The exponential."""
    return apply("exp", (x,), None, name)


def log(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The natural logarithm."""
    return apply("log", (x,), None, name)


def log1p(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`log(1 + x)`, accurate for small `x`."""
    return apply("log1p", (x,), None, name)


def sqrt(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The square root."""
    return apply("sqrt", (x,), None, name)


def tanh(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return apply("tanh", (x,), None, name)


def sigmoid(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return apply("sigmoid", (x,), None, name)


def relu(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`maximum(x, 0)`, except that its gradient at zero is zero."""
    return apply("relu", (x,), None, name)


def equal(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x == y`."""
    return apply("equal", (x, y), None, name)


def not_equal(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x != y`."""
    return apply("not_equal", (x, y), None, name)


def less(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x < y`."""
    return apply("less", (x, y), None, name)


def less_equal(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x <= y`."""
    return apply("less_equal", (x, y), None, name)


def greater(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x > y`."""
    return apply("greater", (x, y), None, name)


def greater_equal(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x >= y`."""
    return apply("greater_equal", (x, y), None, name)


def where(condition: TensorLike, x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x` where the boolean `condition` holds, and `y` elsewhere."""
    return apply("where", (condition, x, y), None, name)


def real(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The real part."""
    return apply("real", (x,), None, name)


def imag(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The imaginary part, which is zero for a real `x`."""
    return apply("imag", (x,), None, name)


def conj(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The complex conjugate."""
    return apply("conj", (x,), None, name)


def angle(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The argument of a complex number, from -pi to pi. Its gradient at zero is zero."""
    return apply("angle", (x,), None, name)


def make_complex(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x + 1j * y`, even where `y` is infinite."""
    return apply("make_complex", (x, y), None, name)


def square(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`x * x`."""
    return apply("square", (x,), None, name)


def reciprocal(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`1 / x`."""
    return apply("reciprocal", (x,), None, name)


def expm1(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`exp(x) - 1`, accurate for small `x`."""
    return apply("expm1", (x,), None, name)


def log2(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The logarithm to base 2."""
    return apply("log2", (x,), None, name)


def log10(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The logarithm to base 10."""
    return apply("log10", (x,), None, name)


def sin(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The sine of an angle in radians."""
    return apply("sin", (x,), None, name)


def cos(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The cosine of an angle in radians."""
    return apply("cos", (x,), None, name)


def tan(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The tangent of an angle in radians."""
    return apply("tan", (x,), None, name)


def asin(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The inverse sine."""
    return apply("asin", (x,), None, name)


def acos(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The inverse cosine."""
    return apply("acos", (x,), None, name)


def atan(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The inverse tangent."""
    return apply("atan", (x,), None, name)


def sinh(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The hyperbolic sine."""
    return apply("sinh", (x,), None, name)


def cosh(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The hyperbolic cosine."""
    return apply("cosh", (x,), None, name)


def asinh(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The inverse hyperbolic sine."""
    return apply("asinh", (x,), None, name)


def acosh(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The inverse hyperbolic cosine."""
    return apply("acosh", (x,), None, name)


def atanh(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The inverse hyperbolic tangent."""
    return apply("atanh", (x,), None, name)


def softplus(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    return apply("softplus", (x,), None, name)


def erf(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The error function."""
    return apply("erf", (x,), None, name)


def lgamma(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The logarithm of the gamma function's absolute value."""
    return apply("lgamma", (x,), None, name)


def floor(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The nearest whole number at or below `x`."""
    return apply("floor", (x,), None, name)


def ceil(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The nearest whole number at or above `x`."""
    return apply("ceil", (x,), None, name)


def trunc(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The nearest whole number towards zero."""
    return apply("trunc", (x,), None, name)


def round(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The nearest whole number, or the even one of two that are as near."""
    return apply("round", (x,), None, name)


def sign(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`x / abs(x)`, or zero where `x` is zero."""
    return apply("sign", (x,), None, name)


def signbit(x: TensorLike, *, name: str | None = None) -> Tensor:
    """Whether `x` has a minus sign, as -0.0 does."""
    return apply("signbit", (x,), None, name)


def isnan(x: TensorLike, *, name: str | None = None) -> Tensor:
    """Whether `x`, or either part of it, is NaN."""
    return apply("isnan", (x,), None, name)


def isinf(x: TensorLike, *, name: str | None = None) -> Tensor:
    """Whether `x`, or either part of it, is infinite."""
    return apply("isinf", (x,), None, name)


def isfinite(x: TensorLike, *, name: str | None = None) -> Tensor:
    """Whether `x` is neither infinite nor NaN."""
    return apply("isfinite", (x,), None, name)


def logical_not(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`not x`, for booleans."""
    return apply("logical_not", (x,), None, name)


def bitwise_invert(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`~x`, for integers and booleans."""
    return apply("bitwise_invert", (x,), None, name)


def atan2(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """The angle whose tangent is `x / y`, in the quadrant that their signs give."""
    return apply("atan2", (x, y), None, name)


def hypot(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`sqrt(x * x + y * y)`, without overflow. Its gradient at the origin is zero."""
    return apply("hypot", (x, y), None, name)


def logaddexp(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`log(exp(x) + exp(y))`, without overflow."""
    return apply("logaddexp", (x, y), None, name)


def floor_divide(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x // y`. Dividing an integer by zero is a ValueError."""
    return apply("floor_divide", (x, y), None, name)


def remainder(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x % y`, which has the sign of `y`. Dividing an integer by zero is a ValueError."""
    return apply("remainder", (x, y), None, name)


def copysign(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """The size of `x` with the sign of `y`."""
    return apply("copysign", (x, y), None, name)


def nextafter(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """The float next to `x`, on the side of `y`."""
    return apply("nextafter", (x, y), None, name)


def logical_and(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x and y`, for booleans."""
    return apply("logical_and", (x, y), None, name)


def logical_or(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x or y`, for booleans."""
    return apply("logical_or", (x, y), None, name)


def logical_xor(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """Whether exactly one of two booleans is true."""
    return apply("logical_xor", (x, y), None, name)


def bitwise_and(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x & y`, for integers and booleans."""
    return apply("bitwise_and", (x, y), None, name)


def bitwise_or(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x | y`, for integers and booleans."""
    return apply("bitwise_or", (x, y), None, name)


def bitwise_xor(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x ^ y`, for integers and booleans."""
    return apply("bitwise_xor", (x, y), None, name)


def bitwise_left_shift(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x << y`."""
    return apply("bitwise_left_shift", (x, y), None, name)


def bitwise_right_shift(x: TensorLike, y: TensorLike, *, name: str | None = None) -> Tensor:
    """`x >> y`, which keeps the sign."""
    return apply("bitwise_right_shift", (x, y), None, name)


def positive(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`+x`."""
    return apply("identity", (x,), None, name)


def polygamma(x: TensorLike, n: int, *, name: str | None = None) -> Tensor:
    """The derivative of `lgamma` of order `n + 1`. For `n = 0` that is the digamma function."""
    return apply("polygamma", (x,), {"n": n}, name)


def clip(
    x: TensorLike, min: TensorLike | None = None, max: TensorLike | None = None, *, name: str | None = None
) -> Tensor:
    """`x`, raised to `min` and then lowered to `max`. At a bound, `x` and that bound share the gradient evenly."""
    raised = x if min is None else maximum(x, min, name=name)
    return positive(raised, name=name) if max is None else minimum(raised, max, name=name)
