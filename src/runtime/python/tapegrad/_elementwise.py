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
