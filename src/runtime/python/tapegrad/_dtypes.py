"""Dtypes and devices, as the array API standard describes them. The dtypes are NumPy's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from tapegrad import _core
from tapegrad._core import Tensor

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

    from tapegrad._core import TensorLike

    DType: TypeAlias = np.dtype[Any]

DTYPE_NAMES = ("bool", "int32", "int64", "float32", "float64", "complex64", "complex128")
CPU = "cpu"
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def as_dtype(dtype: DTypeLike | Tensor) -> DType:
    """One of tapegrad's dtypes, from its name or from anything that has it."""
    return _core.normalize_spec((), dtype if isinstance(dtype, type) else getattr(dtype, "dtype", dtype))[1]


def check_device(device: str | None, *others: str) -> None:
    if device not in (None, CPU, *others):
        raise ValueError(f"the device must be {CPU!r}, not {device!r}; a ParallelDevice moves tensors to several cores")


@dataclass(frozen=True)
class FloatLimits:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


@dataclass(frozen=True)
class IntegerLimits:
    bits: int
    max: int
    min: int
    dtype: DType


def astype(x: TensorLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    """As `cast`. Without `copy`, a tensor that has the dtype already is returned as it is."""
    tensor = _core.operand(x)
    check_device(device, tensor.device)
    return tensor.astype(dtype, copy=copy)


def finfo(dtype: DTypeLike | Tensor, /) -> FloatLimits:
    """The limits of a float dtype, or of the parts of a complex one."""
    import numpy as np

    info = np.finfo(as_dtype(dtype))
    eps, most, least, normal = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatLimits(info.bits, eps, most, least, normal, info.dtype)


def iinfo(dtype: DTypeLike | Tensor, /) -> IntegerLimits:
    """The limits of an integer dtype."""
    import numpy as np

    info = np.iinfo(as_dtype(dtype))
    return IntegerLimits(info.bits, info.max, info.min, info.dtype)


def isdtype(dtype: DTypeLike, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether the dtype is `kind`, or is of a kind such as "integral" or "real floating", or of one in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) == kind
    if kind not in _KINDS:
        raise ValueError(f"a kind of dtype is one of {', '.join(map(repr, _KINDS))}, not {kind!r}")
    return as_dtype(dtype).kind in _KINDS[kind]


def result_type(*operands: Any) -> DType:
    """The dtype that tensors, dtypes and Python scalars promote to."""
    import numpy as np

    return np.result_type(*[x if type(x) in (bool, int, float, complex) else as_dtype(x) for x in operands])


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /) -> bool:
    """Whether promotion can turn the first dtype into the second."""
    return result_type(from_, to) == as_dtype(to)


class NamespaceInfo:
    """What tapegrad offers of the array API standard."""

    def capabilities(self) -> dict[str, bool | int]:
        """Masks and results of data-dependent shape work eagerly, but cannot be traced."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _core.most_axes}

    def default_device(self) -> str:
        return CPU

    def devices(self) -> list[str]:
        return [CPU]

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        check_device(device)
        names = {"real floating": "float64", "complex floating": "complex128", "integral": "int64", "indexing": "int64"}
        return {kind: as_dtype(name) for kind, name in names.items()}

    def dtypes(self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        check_device(device)
        return {name: as_dtype(name) for name in DTYPE_NAMES if kind is None or isdtype(name, kind)}
