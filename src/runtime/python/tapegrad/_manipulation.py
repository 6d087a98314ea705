"""Rearranging, joining and repeating tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tapegrad import _core
from tapegrad._core import Tensor, apply, operand, shape_source
from tapegrad._shapes import along, as_ints, length_of, rank_of, reshape_partly_known, resolve_axes, resolve_axis

if TYPE_CHECKING:
    from tapegrad._core import TensorLike


def shape(x: TensorLike, *, name: str | None = None) -> Tensor:
    """The shape as an int64 tensor, which has values even where tracing does not know them."""
    return apply("shape", (x,), None, name)


def reshape(
    x: TensorLike, shape: int | Sequence[int] | Tensor, *, copy: bool | None = None, name: str | None = None
) -> Tensor:
    """The same elements in another shape, which may have one -1 or be the result of the `shape` op.

    Only `copy=True` makes a difference, and only to a tensor that borrows its memory.
    """
    if copy:
        x = _core.tensor(x, None)
    if isinstance(shape, Tensor) and (like := shape_source(shape)) is not None:
        return apply("reshape_like", (x, like), None, name)
    return apply("reshape", (x,), {"shape": shape}, name)


def broadcast_to(x: TensorLike, shape: int | Sequence[int] | Tensor, *, name: str | None = None) -> Tensor:
    """Repeat `x` to fill a shape, which may be the result of the `shape` op."""
    if isinstance(shape, Tensor) and (like := shape_source(shape)) is not None:
        return apply("broadcast_like", (x, like), None, name)
    return apply("broadcast_to", (x,), {"shape": shape}, name)


def broadcast_arrays(*xs: TensorLike) -> list[Tensor]:
    """The tensors, each repeated to fill their common shape."""
    tensors = list(map(operand, xs))
    # Booleans are the cheapest tensor of that shape, which tracing may not know.
    masks = [apply("broadcast_like", (False, x), None, None) for x in tensors]
    common = functools.reduce(Tensor.__or__, masks, operand(False))
    return [apply("broadcast_like", (x, common), None, None) for x in tensors]


def expand_dims(x: TensorLike, axis: int | Sequence[int] = 0, *, name: str | None = None) -> Tensor:
    """Insert axes of length one, at these positions of the result."""
    try:
        return apply("expand_dims", (x,), {"axis": axis}, name)
    except ValueError as error:
        if "is out of range" not in str(error):
            raise
        from numpy.exceptions import AxisError

        # The array API standard asks for an IndexError here. NumPy's is that, and a ValueError like any other bad axis.
        raise AxisError(str(error)) from None


def squeeze(x: TensorLike, /, axis: int | Sequence[int] | None = None, *, name: str | None = None) -> Tensor:
    """Remove these axes, which must have length one, or else all that have."""
    if axis is None:
        x = operand(x)
        axis = [each for each in range(rank_of(x, "squeeze")) if length_of(x, each, "squeeze") == 1]
    return apply("squeeze", (x,), {"axis": axis}, name)


def transpose(x: TensorLike, axes: Sequence[int] | None = None, *, name: str | None = None) -> Tensor:
    """Permute the axes, or reverse them."""
    return apply("transpose", (x,), {"axes": axes}, name)


def permute_dims(x: TensorLike, /, axes: Sequence[int], *, name: str | None = None) -> Tensor:
    """Axis `i` of the result is axis `axes[i]` of `x`."""
    return transpose(x, axes, name=name)


def moveaxis(
    x: TensorLike, source: int | Sequence[int], destination: int | Sequence[int], *, name: str | None = None
) -> Tensor:
    """Move axes to new positions. The others keep their order."""
    return apply("moveaxis", (x,), {"source": source, "destination": destination}, name)


def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes."""
    x = operand(x)
    axes = list(range(rank_of(x, "swapaxes")))
    first, second = (resolve_axis(axis, len(axes), "swapaxes") for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return transpose(x, axes)


def matrix_transpose(x: TensorLike, /, *, name: str | None = None) -> Tensor:
    """Exchange the last two axes."""
    return moveaxis(x, -1, -2, name=name)


def concat(xs: Sequence[TensorLike], axis: int | None = 0, *, name: str | None = None) -> Tensor:
    """Join tensors along an axis that they have. With None, they are flattened first."""
    if axis is None:
        xs, axis = [reshape(x, -1) for x in xs], 0
    return apply("concat", xs, {"axis": axis}, name)


def stack(xs: Sequence[TensorLike], /, axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return _core.stack(xs, axis)


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis."""
    x = operand(x)
    return tuple(along(x, axis, i) for i in range(length_of(x, axis, "unstack")))


def flip(x: TensorLike, /, axis: int | Sequence[int] | None = None) -> Tensor:
    """Reverse the order of the elements along `axis`, or along all axes."""
    x = operand(x)
    every = range(rank_of(x, "flip"))
    axes = every if axis is None else resolve_axes(axis, len(every), "flip")
    return x[tuple(slice(None, None, -1 if each in axes else 1) for each in every)]


def roll(x: TensorLike, /, shift: int | Sequence[int], axis: int | Sequence[int] | None = None) -> Tensor:
    """Shift the elements along `axis`, or in flat order. Those that leave at one end return at the other."""
    x = operand(x)
    if axis is None:
        return reshape(roll(reshape(x, -1), sum(as_ints(shift)), 0), shape(x) if x.size is None else x.shape)
    shifts, axes = as_ints(shift), as_ints(axis)
    if len(shifts) == 1 or len(axes) == 1:
        shifts, axes = shifts * len(axes), axes * len(shifts)
    if len(shifts) != len(axes):
        raise ValueError(f"roll: there are {len(shifts)} shifts for {len(axes)} axes")
    for step, each in zip(shifts, axes, strict=True):
        cut = -step % max(length_of(x, each, "roll"), 1)
        x = concat([along(x, each, slice(cut, None)), along(x, each, slice(cut))], each)
    return x


def tile(x: TensorLike, repetitions: int | Sequence[int], /) -> Tensor:
    """Repeat the whole of `x` so many times along each axis. The shorter of the two gains ones at its front."""
    x, counts = operand(x), as_ints(repetitions)
    if any(count < 0 for count in counts):
        raise ValueError(f"tile: the repetitions cannot be negative, as in {repetitions}")
    x = expand_dims(x, range(len(counts) - rank_of(x, "tile")))
    for axis in range(-1, -1 - len(counts), -1):
        if counts[axis] != 1:
            x = _repeat_evenly(x, counts[axis], axis + x.ndim, whole=True)
    return x


def repeat(x: TensorLike, repeats: TensorLike, /, axis: int | None = None) -> Tensor:
    """Repeat each element along `axis`, or in flat order. Counts that differ decide the shape, so cannot be traced."""
    import numpy as np

    x = reshape(x, -1) if axis is None else operand(x)
    axis = resolve_axis(axis or 0, rank_of(x, "repeat"), "repeat")
    counts = np.asarray(repeats)
    if counts.dtype.kind not in "iu" and counts.size:
        raise TypeError(f"repeat: the counts must be integers, not {counts.dtype}")
    if (counts < 0).any():
        raise ValueError("repeat: a count cannot be negative")
    if counts.shape in ((), (1,)):
        return _repeat_evenly(x, counts.item(), axis, whole=False)
    length = length_of(x, axis, "repeat")
    if counts.shape != (length,):
        raise ValueError(f"repeat: the counts must have shape {(length,)}, not {counts.shape}")
    return apply("gather", (x, np.arange(length).repeat(counts.astype(int))), {"axis": axis}, None)


def _repeat_evenly(x: Tensor, count: int, axis: int, whole: bool) -> Tensor:
    new = axis if whole else axis + 1
    merged, spread = list(x.shape), expand_dims(x, new)
    merged[axis] = merged[axis] and merged[axis] * count
    if x.size is None:
        copies = concat([spread] * count or [along(spread, new, slice(0))], new)
    else:
        copies = broadcast_to(spread, [*x.shape[:new], count, *x.shape[new:]])
    return reshape_partly_known(copies, merged, "tile" if whole else "repeat")


def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The `n`-th differences of neighbours along `axis`, once `prepend` and `append` are joined to it."""
    if n < 0:
        raise ValueError(f"diff: n cannot be {n}")
    x = apply("identity", (x,), None, None)
    if x.ndim is not None:
        resolve_axis(axis, x.ndim, "diff")
    if prepend is not None or append is not None:
        edge = along(x, axis, slice(1))
        parts = [operand(part) for part in (prepend, x, append) if part is not None]
        x = concat([apply("where", (True, part, edge), None, None) if part.ndim == 0 else part for part in parts], axis)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x
