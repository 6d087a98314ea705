"""State that outlives a call."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tapegrad import _core
from tapegrad._core import Tensor
from tapegrad._methods import Methods

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike, NDArray

    from tapegrad._core import TensorLike

# A graph holds only the core's variables, and must give back the objects that the user knows.
_HANDLES: weakref.WeakValueDictionary[int, Variable] = weakref.WeakValueDictionary()


def _forward(operation: Callable[..., Any]) -> Callable[..., Tensor]:
    return lambda self, *others: operation(self.read(), *others)


def _reflected(operation: Callable[..., Any]) -> Callable[..., Tensor]:
    return lambda self, other: operation(other, self.read())


def _refused(symbol: str, instead: str) -> Callable[..., Any]:
    def refuse(self: Variable, other: object) -> Any:
        raise TypeError(f"`{symbol}` would rebind the name and leave the variable as it is; use .{instead}()")

    return refuse


class Variable(_core.VariableHandle, Methods):
    """Holds a tensor that can be replaced by another of the same shape and dtype, eagerly or in a traced function.

    Ops and operators read it. It is hashed by identity.
    """

    __slots__ = ("__weakref__",)
    __array_priority__ = 100

    def __init__(self, value: TensorLike, dtype: DTypeLike | None = None, *, name: str | None = None) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"a name must be str, not {type(name).__name__}")
        initial = _core.operand(value) if dtype is None else _core.tensor(value, dtype)
        self._variable = _core.Variable(initial, name or "")
        _HANDLES[id(self._variable)] = self

    @property
    def name(self) -> str | None:
        return self._variable.name() or None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._variable.spec()[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._variable.spec()[1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Tensor:
        return self.read().T

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        return self.read().reshape(*shape)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self.read().astype(dtype)

    def read(self) -> Tensor:
        """The value at this point, which later assignments leave alone."""
        return self._variable.read()

    def assign(self, value: TensorLike) -> None:
        """Replace the value. The gradients of later reads flow back into `value`."""
        self._variable.assign(self._convert(value))

    def assign_add(self, delta: TensorLike) -> None:
        """Add to the value, with no other thread's assignment in between."""
        self._variable.combine("add", self._convert(delta))

    def assign_sub(self, delta: TensorLike) -> None:
        """Subtract from the value, with no other thread's assignment in between."""
        self._variable.combine("subtract", self._convert(delta))

    def _convert(self, value: TensorLike) -> Tensor:
        tensor = _core.operand(value)
        # Like the Python scalars in it, a list has no dtype of its own.
        if isinstance(value, (list, tuple)) and "bifc".index(tensor.dtype.kind) <= "bifc".index(self.dtype.kind):
            return _core.tensor(value, self.dtype)
        return tensor

    def numpy(self) -> NDArray[Any]:
        """The value as a read-only array, which later assignments leave alone."""
        return self.read().numpy()

    def item(self) -> Any:
        """The only element, as a Python scalar."""
        return self.read().item()

    def tolist(self) -> Any:
        """The elements, as nested lists."""
        return self.read().tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.read().__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self.read())

    def __int__(self) -> int:
        return int(self.read())

    def __float__(self) -> float:
        return float(self.read())

    def __format__(self, format_spec: str) -> str:
        return format(self.read(), format_spec) if format_spec else repr(self)

    def __len__(self) -> int:
        return len(self.read())

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.read())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.read(), self.name)

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        if _core.is_tracing():
            return f"Variable(shape={self.shape}, dtype={self.dtype}{name})"
        return f"Variable({self.read()!r}{name})"

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __matmul__, __rmatmul__ = _forward(operator.matmul), _reflected(operator.matmul)
    __pow__, __rpow__ = _forward(operator.pow), _reflected(operator.pow)
    __and__, __rand__ = _forward(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _forward(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _forward(operator.xor), _reflected(operator.xor)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __lshift__, __rlshift__ = _forward(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _forward(operator.rshift), _reflected(operator.rshift)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)  # type: ignore[assignment]
    __neg__, __pos__ = _forward(operator.neg), _forward(operator.pos)
    __abs__, __invert__ = _forward(operator.abs), _forward(operator.invert)
    __getitem__ = _forward(operator.getitem)
    __iadd__, __isub__ = _refused("+=", "assign_add"), _refused("-=", "assign_sub")
    __imul__, __itruediv__ = _refused("*=", "assign"), _refused("/=", "assign")
    __hash__ = object.__hash__


def _unpickle(value: Tensor, name: str | None) -> Variable:
    return Variable(value, name=name)


def handle_of(variable: _core.Variable) -> Variable:
    handle = Variable.__new__(Variable)
    handle._variable = variable
    return _HANDLES.setdefault(id(variable), handle)
