"""The ops as functions. Each takes tensors, arrays, lists or scalars, and a `name` for dumps and errors."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from tapegrad._core import Tensor, apply, apply_many, shape_source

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


def zeros_like(x: TensorLike, *, name: str | None = None) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    return apply("zeros_like", (x,), None, name)


def ones_like(x: TensorLike, *, name: str | None = None) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    return apply("ones_like", (x,), None, name)


def cast(x: TensorLike, dtype: DTypeLike, *, name: str | None = None) -> Tensor:
    """Convert to `dtype`. A float becomes an integer by truncating and saturating, and NaN becomes zero."""
    return apply("cast", (x,), {"dtype": dtype}, name)


def check_numerics(x: TensorLike, message: str = "", *, name: str | None = None) -> Tensor:
    """`x`, after raising FloatingPointError if it, or later its gradient, holds a NaN or an infinity."""
    return apply("check_numerics", (x,), {"message": message}, name)


def shape(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The shape as an int64 tensor, which has values even where tracing does not know them."""
    return apply("shape", (x,), None, name)


def reshape(x: TensorLike, shape: int | Sequence[int] | Tensor, *, name: str | None = None) -> Tensor:
    """The same elements in another shape, which may have one -1 or be the result of the `shape` op."""
    if isinstance(shape, Tensor) and (like := shape_source(shape)) is not None:
        return apply("reshape_like", (x, like), None, name)
    return apply("reshape", (x,), {"shape": shape}, name)


def broadcast_to(x: TensorLike, shape: int | Sequence[int] | Tensor, *, name: str | None = None) -> Tensor:
    """Repeat `x` to fill a shape, which may be the result of the `shape` op."""
    if isinstance(shape, Tensor) and (like := shape_source(shape)) is not None:
        return apply("broadcast_like", (x, like), None, name)
    return apply("broadcast_to", (x,), {"shape": shape}, name)


def expand_dims(x: TensorLike, axis: int | Sequence[int], *, name: str | None = None) -> Tensor:
    """Insert axes of length one, at these positions of the result."""
    return apply("expand_dims", (x,), {"axis": axis}, name)


def transpose(x: TensorLike, axes: Sequence[int] | None = None, *, name: str | None = None) -> Tensor:
    """Permute the axes, or reverse them."""
    return apply("transpose", (x,), {"axes": axes}, name)


def concat(xs: Sequence[TensorLike], axis: int = 0, *, name: str | None = None) -> Tensor:
    """Join tensors along an axis that they have."""
    return apply("concat", xs, {"axis": axis}, name)


def gather(x: TensorLike, indices: TensorLike, axis: int = 0, *, name: str | None = None) -> Tensor:
    """The entries at `indices` along `axis`, as `numpy.take`. An index out of range is an IndexError."""
    if isinstance(indices, (list, tuple)) and not indices:
        indices = cast(indices, "int64")  # NumPy makes an empty list float64.
    return apply("gather", (x, indices), {"axis": axis}, name)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """A pickle names a function by its module, which in version 1 was this one for every op."""
        if name in (package := sys.modules["tapegrad"]).__dict__.get("__all__", ()):
            return getattr(package, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
