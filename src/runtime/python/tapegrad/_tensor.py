"""Making tensors, and describing them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tapegrad import _core
from tapegrad._core import Tensor

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

    from tapegrad._core import TensorLike


def tensor(data: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """Copy an array, nested lists or a scalar into a tensor, with the dtype that NumPy would give it.

    A tensor, or a list that holds tensors, keeps its gradient.
    """
    return _core.tensor(data, dtype)


def from_dlpack(source: object) -> Tensor:
    """Share the memory of any object with `__dlpack__`, whatever its strides. tapegrad never writes to it.

    Do not change that memory while a tape that has recorded the tensor is still to give a gradient.
    """
    return _core.from_dlpack(source)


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
