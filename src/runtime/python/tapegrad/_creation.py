"""Tensors of regular values. The default dtypes are NumPy's: float64, int64 and complex128."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from tapegrad._core import Tensor, apply, operand
from tapegrad._dtypes import check_device
from tapegrad._manipulation import broadcast_arrays, broadcast_to, concat, reshape
from tapegrad._shapes import rank_of
from tapegrad._tensor import asarray, tensor

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tapegrad._core import TensorLike


def full(
    shape: int | Sequence[int] | Tensor,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A tensor that holds one value throughout. The shape may be the result of the `shape` op."""
    return broadcast_to(asarray(fill_value, dtype, device=device), shape)


def zeros(shape: int | Sequence[int] | Tensor, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: int | Sequence[int] | Tensor, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype, device=device)


def empty(shape: int | Sequence[int] | Tensor, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """As `zeros`, since nothing can fill a tensor later."""
    return zeros(shape, dtype, device=device)


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    name: str | None = None,
) -> Tensor:
    """One value throughout the shape of `x`, and by default in its dtype."""
    like = operand(x)
    check_device(device, like.device)
    return apply("broadcast_like", (asarray(fill_value, like.dtype if dtype is None else dtype), like), None, name)


def zeros_like(
    x: TensorLike, dtype: DTypeLike | None = None, *, device: str | None = None, name: str | None = None
) -> Tensor:
    """Zeros with the shape of `x`, and by default its dtype."""
    if dtype is None and device is None:
        return apply("zeros_like", (x,), None, name)
    return full_like(x, 0, dtype, device=device, name=name)


def ones_like(
    x: TensorLike, dtype: DTypeLike | None = None, *, device: str | None = None, name: str | None = None
) -> Tensor:
    """Ones with the shape of `x`, and by default its dtype."""
    if dtype is None and device is None:
        return apply("ones_like", (x,), None, name)
    return full_like(x, 1, dtype, device=device, name=name)


def empty_like(x: TensorLike, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """As `zeros_like`, since nothing can fill a tensor later."""
    return zeros_like(x, dtype, device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Evenly spaced values from `start`, or from zero, that stop short of `stop`."""
    import numpy as np

    # NumPy would take a tensor for an object.
    bounds = [x.__array__() if isinstance(x, Tensor) else x for x in (start, stop, step)]
    return asarray(np.arange(*bounds, dtype=dtype), device=device)  # type: ignore[arg-type]


def linspace(
    start: TensorLike,
    stop: TensorLike,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced values along a new first axis. Ends that are tensors get their gradients."""
    import numpy as np

    if isinstance(start, (int, float, complex)) and isinstance(stop, (int, float, complex)):
        return asarray(np.linspace(start + 0.0, stop + 0.0, num, endpoint), dtype, device=device)
    span = operand(stop) * 1.0 - start
    shares = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape(num, *[1] * rank_of(span, "linspace"))
    # Unlike start + shares * span, this ends at `stop` exactly.
    return asarray(tensor(1 - shares) * start + tensor(shares) * stop, dtype, device=device)


def eye(
    rows: int, columns: int | None = None, /, k: int = 0, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """A matrix of zeros with ones on diagonal `k`, which is above the main one if it is positive."""
    import numpy as np

    return asarray(np.eye(rows, columns, k, float if dtype is None else dtype), device=device)


def meshgrid(*xs: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> list[Tensor]:
    """The coordinates of a grid, from one vector for each axis. "xy" exchanges the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xs)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shapes = [[-1 if other == axis else 1 for other in range(len(xs))] for axis in axes]
    return broadcast_arrays(*map(reshape, xs, shapes))


def tril(x: TensorLike, /, k: int = 0, *, name: str | None = None) -> Tensor:
    """Each matrix, with zeros above diagonal `k`."""
    return apply("tril", (x,), {"k": k}, name)


def triu(x: TensorLike, /, k: int = 0, *, name: str | None = None) -> Tensor:
    """Each matrix, with zeros below diagonal `k`."""
    return apply("triu", (x,), {"k": k}, name)


def diag(x: TensorLike, /, k: int = 0) -> Tensor:
    """The matrix that has a vector on diagonal `k`, or that diagonal of a matrix."""
    x = operand(x)
    if rank_of(x, "diag") == 2:
        return apply("diagonal", (x,), {"offset": k}, None)
    if x.ndim != 1:
        raise ValueError(f"diag: x must be a vector or a matrix, not of shape {x.shape}")
    side = concat([zeros_like(x, "bool"), zeros(abs(k), "bool")])
    return apply("undiagonal_like", (x, side[:, None] & side), {"offset": k}, None)
