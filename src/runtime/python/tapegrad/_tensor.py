"""Making tensors, and describing them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tapegrad import _core
from tapegrad._core import Tensor
from tapegrad._dtypes import as_dtype, astype, check_device

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

    from tapegrad._core import TensorLike


def tensor(data: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Copy an array, nested lists or a scalar into a tensor, with the dtype that NumPy would give it.

    A tensor, or a list that holds tensors, keeps its gradient.
    """
    return _core.tensor(data, dtype)


def asarray(
    data: TensorLike, /, dtype: DTypeLike | None = None, *, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """As `tensor`, but a tensor of the dtype is returned as it is. With `copy=False`, an array is borrowed."""
    if not isinstance(data, Tensor):
        check_device(device)
        if copy is not False:
            return _core.tensor(data, dtype)
        if not hasattr(data, "__dlpack__"):
            raise ValueError(f"a tensor cannot be made from a {type(data).__name__} without a copy")
        data = _core.from_dlpack(data)
    if copy is False and dtype is not None and as_dtype(dtype) != data.dtype:
        raise ValueError(f"{data.dtype} cannot become {as_dtype(dtype)} without a copy")
    return astype(data, data.dtype if dtype is None else dtype, copy=bool(copy), device=device)


def from_dlpack(source: object, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """Share the memory of any object with `__dlpack__`, whatever its strides. tapegrad never writes to it.

    Do not change that memory while a tape that has recorded the tensor is still to give a gradient.
    """
    check_device(device)
    borrowed = _core.from_dlpack(source)
    return _core.tensor(borrowed, None) if copy else borrowed


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A shape and a dtype. None stands for an unknown dimension or, in place of the shape, for an unknown rank."""

    shape: tuple[int | None, ...] | None
    dtype: np.dtype[Any]

    def __init__(self, shape: Sequence[int | None] | None, dtype: DTypeLike) -> None:
        checked_shape, checked_dtype = _core.normalize_spec(shape, dtype)
        object.__setattr__(self, "shape", checked_shape)
        object.__setattr__(self, "dtype", checked_dtype)

    def __repr__(self) -> str:
        return f"TensorSpec({self.shape}, '{self.dtype}')"
