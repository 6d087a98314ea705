"""The methods that tensors and variables have in common with NumPy's arrays."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from tapegrad import _contraction, _dtypes, _elementwise, _manipulation, _reductions, _searching
from tapegrad._core import Tensor, apply, operand

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tapegrad._core import TensorLike
    from tapegrad._reductions import Axes

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
_Method = TypeVar("_Method", bound=Callable[..., Tensor])


def _called_by_numpy(method: _Method) -> _Method:
    """`numpy.sum(x)` calls `x.sum`, always with `out`. Like NumPy's other functions, it is to see x as an array."""

    @functools.wraps(method)
    def dispatch(self: Any, *args: Any, **options: Any) -> Any:
        if "out" in options:
            return getattr(self.__array__(), method.__name__)(*args, **options)
        return method(self, *args, **options)

    return cast("_Method", dispatch)


class Methods:
    """Each is the function of that name, with NumPy's order and names of arguments."""

    __slots__ = ()

    @_called_by_numpy
    def sum(self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.sum(self, axis, keepdims, dtype=dtype)

    @_called_by_numpy
    def prod(self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.prod(self, axis, keepdims, dtype=dtype)

    @_called_by_numpy
    def mean(self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.mean(_as(self, dtype), axis, keepdims)

    @_called_by_numpy
    def var(
        self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Tensor:
        return _reductions.var(_as(self, dtype), axis, keepdims, correction=ddof)

    @_called_by_numpy
    def std(
        self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Tensor:
        return _reductions.std(_as(self, dtype), axis, keepdims, correction=ddof)

    @_called_by_numpy
    def max(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.max(self, axis, keepdims)

    @_called_by_numpy
    def min(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.min(self, axis, keepdims)

    @_called_by_numpy
    def all(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.all(self, axis, keepdims)

    @_called_by_numpy
    def any(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.any(self, axis, keepdims)

    def argmax(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.argmax(self, axis, keepdims)

    def argmin(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return _reductions.argmin(self, axis, keepdims)

    def argsort(self: Any, axis: int = -1) -> Tensor:
        return _searching.argsort(self, axis)

    def cumsum(self: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
        return _reductions.cumulative_sum(self.ravel() if axis is None else self, axis, dtype=dtype)

    def cumprod(self: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
        return _reductions.cumulative_prod(self.ravel() if axis is None else self, axis, dtype=dtype)

    def clip(self: Any, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
        return _elementwise.clip(self, min, max)

    def round(self: Any, decimals: int = 0) -> Tensor:
        if decimals == 0 or (decimals > 0 and self.dtype.kind == "i"):
            return _elementwise.round(self)
        scale = 10.0 ** abs(decimals)
        rounded = _elementwise.round(self * scale) / scale if decimals > 0 else _elementwise.round(self / scale) * scale
        return rounded.astype(self.dtype)

    def conj(self: Any) -> Tensor:
        return _elementwise.conj(self)

    def conjugate(self: Any) -> Tensor:
        return _elementwise.conj(self)

    def dot(self: Any, other: TensorLike, /) -> Tensor:
        return _contraction.dot(self, other)

    def copy(self: Any) -> Tensor:
        return _dtypes.astype(self, self.dtype)

    def ravel(self: Any) -> Tensor:
        return _manipulation.reshape(self, -1)

    def flatten(self: Any) -> Tensor:
        return _manipulation.reshape(self, -1, copy=True)

    def squeeze(self: Any, axis: Axes = None) -> Tensor:
        return _manipulation.squeeze(self, axis)

    def transpose(self: Any, *axes: int | Sequence[int] | None) -> Tensor:
        return apply("transpose", (self,), {"axes": axes[0] if len(axes) == 1 else axes or None}, None)

    def swapaxes(self: Any, axis1: int, axis2: int, /) -> Tensor:
        return _manipulation.swapaxes(self, axis1, axis2)

    def repeat(self: Any, repeats: TensorLike, axis: int | None = None) -> Tensor:
        return _manipulation.repeat(self, repeats, axis)

    def take(self: Any, indices: TensorLike, axis: int | None = None) -> Tensor:
        return _searching.take(self, indices, axis)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        return apply("diagonal", (_manipulation.moveaxis(self, (axis1, axis2), (-2, -1)),), {"offset": offset}, None)

    def trace(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        return _reductions.sum(self.diagonal(offset, axis1, axis2), -1)

    @property
    def mT(self: Any) -> Tensor:
        return _manipulation.matrix_transpose(self)

    @property
    def real(self: Any) -> Tensor:
        return _elementwise.real(self)

    @property
    def imag(self: Any) -> Tensor:
        return _elementwise.imag(self)

    def to_device(self: Any, device: str, /, *, stream: None = None) -> Tensor:
        """The tensor itself, since the only device to name is the one that it is on."""
        x = operand(self)
        if device != x.device or stream is not None:
            raise ValueError(f"a tensor on {x.device!r} cannot move to {device!r} or to a stream; see ParallelDevice")
        return x

    def __divmod__(self: Any, other: TensorLike, /) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: TensorLike, /) -> tuple[Tensor, Tensor]:
        return operand(other) // self, operand(other) % self

    def __complex__(self: Any) -> complex:
        return complex(self.__array__().item())

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise ValueError(f"tapegrad has the array API versions {', '.join(API_VERSIONS)}, not {api_version!r}")
        return importlib.import_module("tapegrad")


def _as(x: TensorLike, dtype: DTypeLike | None) -> TensorLike:
    return x if dtype is None else _dtypes.astype(x, dtype, copy=False)


# The extension makes the type before this module exists, so it cannot inherit them.
for _name, _member in vars(Methods).items():
    if callable(_member) or isinstance(_member, property):
        setattr(Tensor, _name, _member)
