"""The reductions and scans as functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tapegrad._core import Tensor, apply

if TYPE_CHECKING:
    from tapegrad._core import TensorLike


def sum(
    x: TensorLike, axis: int | Sequence[int] | None = None, keepdims: bool = False, *, name: str | None = None
) -> Tensor:
    """The sum over `axis`, or over all axes. Booleans and integers give int64."""
    return apply("sum", (x,), {"axis": axis, "keepdims": keepdims}, name)


def mean(
    x: TensorLike, axis: int | Sequence[int] | None = None, keepdims: bool = False, *, name: str | None = None
) -> Tensor:
    """The mean over `axis`, or over all axes. Booleans and integers give float64."""
    return apply("mean", (x,), {"axis": axis, "keepdims": keepdims}, name)


def max(
    x: TensorLike, axis: int | Sequence[int] | None = None, keepdims: bool = False, *, name: str | None = None
) -> Tensor:
    """The largest element over `axis`, or over all axes. Ties share the gradient evenly."""
    return apply("max", (x,), {"axis": axis, "keepdims": keepdims}, name)
