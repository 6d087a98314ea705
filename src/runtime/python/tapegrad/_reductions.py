"""The reductions and scans as functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from tapegrad._core import Tensor, apply
from tapegrad._elementwise import imag, real, sqrt, where

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tapegrad._core import TensorLike

Axes: TypeAlias = int | Sequence[int] | None


def _tensor(x: TensorLike) -> Tensor:
    return x if isinstance(x, Tensor) else apply("identity", (x,), None, None)


def _cast(x: TensorLike, dtype: DTypeLike | None) -> Tensor:
    return _tensor(x) if dtype is None else _tensor(x).astype(dtype)


def sum(
    x: TensorLike, axis: Axes = None, keepdims: bool = False, *, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """The sum over `axis`, or over all axes. Booleans and integers give int64, unless there is a `dtype`."""
    if dtype is not None:
        return _cast(sum(_cast(x, dtype), axis, keepdims, name=name), dtype)
    return apply("sum", (x,), {"axis": axis, "keepdims": keepdims}, name)


def prod(
    x: TensorLike, axis: Axes = None, keepdims: bool = False, *, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """The product over `axis`, or over all axes. Booleans and integers give int64, unless there is a `dtype`."""
    if dtype is not None:
        return _cast(prod(_cast(x, dtype), axis, keepdims, name=name), dtype)
    return apply("prod", (x,), {"axis": axis, "keepdims": keepdims}, name)


def mean(x: TensorLike, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Tensor:
    """The mean over `axis`, or over all axes. Booleans and integers give float64."""
    return apply("mean", (x,), {"axis": axis, "keepdims": keepdims}, name)


def max(x: TensorLike, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Tensor:
    """The largest element over `axis`, or over all axes, or NaN if there is one. Ties share the gradient evenly."""
    return apply("max", (x,), {"axis": axis, "keepdims": keepdims}, name)


def min(x: TensorLike, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Tensor:
    """The smallest element over `axis`, or over all axes, or NaN if there is one. Ties share the gradient evenly."""
    return apply("min", (x,), {"axis": axis, "keepdims": keepdims}, name)


def argmax(x: TensorLike, axis: int | None = None, keepdims: bool = False, *, name: str | None = None) -> Tensor:
    """The position of the first largest element or NaN along `axis`, or in the flattened tensor."""
    return apply("argmax", (x,), {"axis": axis, "keepdims": keepdims}, name)


def argmin(x: TensorLike, axis: int | None = None, keepdims: bool = False, *, name: str | None = None) -> Tensor:
    """The position of the first smallest element or NaN along `axis`, or in the flattened tensor."""
    return apply("argmin", (x,), {"axis": axis, "keepdims": keepdims}, name)


def all(x: TensorLike, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Tensor:
    """Whether no element is zero, over `axis` or over all axes."""
    return apply("all", (_cast(x, "bool"),), {"axis": axis, "keepdims": keepdims}, name)


def any(x: TensorLike, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Tensor:
    """Whether some element is not zero, over `axis` or over all axes."""
    return apply("any", (_cast(x, "bool"),), {"axis": axis, "keepdims": keepdims}, name)


def logsumexp(x: TensorLike, axis: Axes = None, keepdims: bool = False, *, name: str | None = None) -> Tensor:
    """`log(sum(exp(x)))` over `axis`, or over all axes, without overflow or underflow."""
    return apply("logsumexp", (x,), {"axis": axis, "keepdims": keepdims}, name)


def var(
    x: TensorLike, axis: Axes = None, keepdims: bool = False, *, correction: float = 0.0, name: str | None = None
) -> Tensor:
    """The variance: the squared distances from the mean, summed and divided by their number less `correction`."""
    x = _tensor(x)
    attrs = {"axis": axis, "keepdims": keepdims, "correction": correction}
    if x.dtype.kind == "c":
        return apply("var", (real(x),), attrs, name) + apply("var", (imag(x),), attrs, name)
    return apply("var", (x,), attrs, name)


def std(
    x: TensorLike, axis: Axes = None, keepdims: bool = False, *, correction: float = 0.0, name: str | None = None
) -> Tensor:
    """The square root of `var`. Its gradient is zero where all the elements are equal."""
    variance = var(x, axis, keepdims, correction=correction, name=name)
    flat = variance == 0
    return where(flat, 0, sqrt(where(flat, 1, variance)))


def _scan(
    op: str,
    x: TensorLike,
    axis: int | None,
    dtype: DTypeLike | None,
    include_initial: bool,
    name: str | None,
    **attrs: Any,
) -> Tensor:
    x = _cast(x, dtype)
    if axis is None:
        if x.ndim not in (0, 1):
            raise ValueError(f"cumulative_{op}: needs an axis unless x is a vector, and x has shape {x.shape}")
        x, axis = x.reshape(-1), 0
    result = apply(f"cumulative_{op}", (x,), {"axis": axis, **attrs}, name)
    if include_initial:
        everything, nothing = slice(None), slice(0)
        index: Any = (*[everything] * axis, nothing) if axis >= 0 else (..., nothing, *[everything] * (-1 - axis))
        initial = apply(op, (result[index],), {"axis": axis, "keepdims": True}, None)
        result = apply("concat", (result, initial) if attrs.get("reverse") else (initial, result), {"axis": axis}, None)
    return _cast(result, dtype)


def cumulative_sum(
    x: TensorLike,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The running sum along `axis`, which only a vector may omit. With `reverse` it runs from the end.

    `include_initial` adds the empty sum, zero. Booleans and integers give int64, unless there is a `dtype`.
    """
    return _scan("sum", x, axis, dtype, include_initial, name, reverse=reverse)


def cumulative_prod(
    x: TensorLike,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    name: str | None = None,
) -> Tensor:
    """The running product along `axis`, which only a vector may omit.

    `include_initial` adds the empty product, one. Booleans and integers give int64, unless there is a `dtype`.
    """
    return _scan("prod", x, axis, dtype, include_initial, name)
