"""Selecting by indices, sorting, searching, and unique elements."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from tapegrad._core import Tensor, apply, is_tracing, operand
from tapegrad._manipulation import reshape
from tapegrad._ops import cast, stop_gradient
from tapegrad._reductions import sum
from tapegrad._tensor import tensor

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from tapegrad._core import TensorLike


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def gather(x: TensorLike, indices: TensorLike, axis: int = 0, *, name: str | None = None) -> Tensor:
    """The entries at `indices` along `axis`, as `numpy.take`. An index out of range is an IndexError."""
    if isinstance(indices, (list, tuple)) and not indices:
        indices = cast(indices, "int64")  # NumPy makes an empty list float64.
    return apply("gather", (x, indices), {"axis": axis}, name)


def take(x: TensorLike, indices: TensorLike, /, axis: int | None = None, *, name: str | None = None) -> Tensor:
    """As `gather`, but by default from the flattened tensor."""
    return gather(reshape(x, -1) if axis is None else x, indices, axis or 0, name=name)


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int = -1, *, name: str | None = None) -> Tensor:
    """For each index, such as `argsort` gives, the element at that position along `axis`. The other axes broadcast."""
    return apply("take_along_axis", (x, indices), {"axis": axis}, name)


def sort(
    x: TensorLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True, name: str | None = None
) -> Tensor:
    """The elements in order along `axis`, with NaN as the largest. Equal ones always keep their order."""
    return apply("sort", (x,), {"axis": axis, "descending": descending}, name)


def argsort(
    x: TensorLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True, name: str | None = None
) -> Tensor:
    """The indices of the elements that `sort` gives."""
    return apply("argsort", (x,), {"axis": axis, "descending": descending}, name)


def searchsorted(
    x: TensorLike,
    values: TensorLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Where each value would go in the vector `x`, which is sorted, or which the indices `sorter` sort."""
    return apply("searchsorted", (x if sorter is None else gather(x, sorter), values), {"side": side}, name)


def count_nonzero(x: TensorLike, /, axis: int | Sequence[int] | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements over `axis`, or over all axes, are not zero."""
    return sum(cast(x, "bool"), axis, keepdims=keepdims)


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero. It cannot be traced."""
    values = _deciding_values(x, "nonzero")
    if values.ndim == 0:
        raise ValueError("nonzero: a scalar has no axes to give indices for")
    return tuple(tensor(indices, "int64") for indices in values.nonzero())


def unique_all(x: TensorLike, /) -> UniqueAll:
    """The distinct elements in order, where each first occurs, each element's place among them, and their counts.

    Every NaN is distinct. A value's gradient goes to its first occurrence. It cannot be traced.
    """
    import numpy as np

    x = operand(x)
    indices, inverse, counts = (tensor(each, "int64") for each in np.unique_all(_deciding_values(x, "unique"))[1:])
    return UniqueAll(take(x, indices), indices, inverse, counts)


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """The values and counts of `unique_all`."""
    parts = unique_all(x)
    return UniqueCounts(parts.values, parts.counts)


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """The values and inverse indices of `unique_all`."""
    parts = unique_all(x)
    return UniqueInverse(parts.values, parts.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    """The values of `unique_all`."""
    return unique_all(x).values


def _deciding_values(x: TensorLike, function: str) -> NDArray[Any]:
    if is_tracing():
        raise TypeError(f"{function}: the values decide the result's shape, so it cannot be traced; use where or sort")
    return stop_gradient(x).numpy()
