"""Shapes and axes, for functions that are several ops and so check their own arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import SupportsIndex

from tapegrad._core import Tensor


def rank_of(x: Tensor, function: str) -> int:
    rank: int | None = x.ndim
    if rank is None:
        raise TypeError(f"{function}: the rank must be known while tracing")
    return rank


def length_of(x: Tensor, axis: int, function: str) -> int:
    length: int | None = x.shape[resolve_axis(axis, rank_of(x, function), function)]
    if length is None:
        raise TypeError(
            f"{function}: axis {axis} of {x.shape} must have a known length: neither traced as None nor split"
        )
    return length


def resolve_axis(axis: int, rank: int, function: str) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise ValueError(f"{function}: axis {axis} is out of range for rank {rank}")
    return operator.index(axis) % rank


def resolve_axes(axes: int | Sequence[int], rank: int, function: str) -> list[int]:
    resolved = [resolve_axis(axis, rank, function) for axis in as_ints(axes)]
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"{function}: an axis is repeated in {axes}")
    return resolved


def as_ints(values: int | Sequence[int]) -> list[int]:
    if isinstance(values, SupportsIndex) and not getattr(values, "ndim", 0):
        return [operator.index(values)]
    return list(map(operator.index, values))  # type: ignore[arg-type]


def along(x: Tensor, axis: int, part: int | slice) -> Tensor:
    """Index one axis, whether or not the rank is known."""
    whole = slice(None)
    return x[(*[whole] * axis, part) if axis >= 0 else (..., part, *[whole] * (-1 - axis))]


def reshape_partly_known(x: Tensor, shape: Sequence[int | None], function: str) -> Tensor:
    if list(shape).count(None) > (0 if 0 in shape else 1):
        raise TypeError(f"{function}: too many dimensions of {x.shape} are unknown")
    return x.reshape([-1 if length is None else length for length in shape])
