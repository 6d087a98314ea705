"""The ops as functions. Each takes tensors, arrays, lists or scalars, and a `name` for dumps and errors."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from tapegrad._core import Tensor, apply, apply_many

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tapegrad._core import TensorLike


def matmul(
    a: TensorLike, b: TensorLike, transpose_a: bool = False, transpose_b: bool = False, *, name: str | None = None
) -> Tensor:
    """`a @ b`, with NumPy's rules for vectors and batches. The flags swap an operand's last two axes first."""
    return apply("matmul", (a, b), {"transpose_a": transpose_a, "transpose_b": transpose_b}, name)


def bias_add(
    x: TensorLike, bias: TensorLike, data_format: Literal["NHWC", "NCHW"] = "NHWC", *, name: str | None = None
) -> Tensor:
    """Add a vector along the channel axis: the last for "NHWC", and axis 1 for "NCHW"."""
    return apply("bias_add", (x, bias), {"data_format": data_format}, name)


def softmax(logits: TensorLike, axis: int = -1, *, name: str | None = None) -> Tensor:
    """`exp(logits)`, scaled to sum to one along `axis`."""
    return apply("softmax", (logits,), {"axis": axis}, name)


def log_softmax(logits: TensorLike, axis: int = -1, *, name: str | None = None) -> Tensor:
    """`log(softmax(logits, axis))`, without overflow or underflow."""
    return apply("log_softmax", (logits,), {"axis": axis}, name)


def sparse_softmax_cross_entropy(logits: TensorLike, labels: TensorLike, *, name: str | None = None) -> Tensor:
    """The loss for each integer label. The last axis of `logits` holds the classes."""
    return apply("sparse_softmax_cross_entropy", (logits, labels), None, name)


def identity(x: TensorLike, *, name: str | None = None) -> Tensor:
    """A new tensor with the same elements."""
    return apply("identity", (x,), None, name)


def identity_n(xs: Sequence[TensorLike], *, name: str | None = None) -> list[Tensor]:
    """`identity` of several tensors, as one op."""
    return apply_many("identity_n", xs, None, name)


def stop_gradient(x: TensorLike, *, name: str | None = None) -> Tensor:
    """`x`, as a constant that no gradient passes through."""
    return apply("stop_gradient", (x,), None, name)


def cast(x: TensorLike, dtype: DTypeLike, *, name: str | None = None) -> Tensor:
    """Convert to `dtype`. A float becomes an integer by truncating and saturating, and NaN becomes zero."""
    return apply("cast", (x,), {"dtype": dtype}, name)


def check_numerics(x: TensorLike, message: str = "", *, name: str | None = None) -> Tensor:
    """`x`, after raising FloatingPointError if it, or later its gradient, holds a NaN or an infinity."""
    return apply("check_numerics", (x,), {"message": message}, name)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """A pickle names a function by its module, which in version 1 was this one for every op."""
        if name in (package := sys.modules["tapegrad"]).__dict__.get("__all__", ()):
            return getattr(package, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
