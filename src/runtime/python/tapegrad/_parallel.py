"""Running each op on several CPU devices at once."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tapegrad import _core, _ops, _tree
from tapegrad._core import Tensor

if TYPE_CHECKING:
    from tapegrad._core import TensorLike

# The core's numbers for kinds of sharding.
_REPLICATED, _SPLIT = 1, 2


@dataclass(frozen=True, init=False)
class ParallelDevice:
    """The first `size` CPU devices, each of which is a thread; by default one for each core that the process may use.

    A packed tensor has a component on each. An op or a traced function that is given one runs on all at once.
    """

    size: int

    def __init__(self, size: int | None = None) -> None:
        if size is None:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            size = min(cores or 1, _core.most_devices)
        if not hasattr(size, "__index__"):
            raise TypeError(f"a ParallelDevice takes the number of devices, not a {type(size).__name__}")
        if not 1 <= operator.index(size) <= _core.most_devices:
            raise ValueError(f"there can be 1 to {_core.most_devices} devices, not {size}")
        object.__setattr__(self, "size", int(size))

    @property
    def name(self) -> str:
        """The `device` of its tensors."""
        return f"parallel:{self.size}"

    @property
    def components(self) -> tuple[str, ...]:
        """The names of its devices."""
        return tuple(f"cpu:{i}" for i in range(self.size))

    def pack(self, components: Iterable[TensorLike]) -> Tensor:
        """One tensor from one component for each device. They must have one dtype, but may differ in shape."""
        components = list(components)
        if len(components) != self.size:
            raise ValueError(f"pack: there are {self.size} devices, but {len(components)} components")
        return _core.pack(components)

    def unpack(self, x: Tensor) -> list[Tensor]:
        """The components, as ordinary tensors."""
        return _core.unpack(x, self.size, False)

    def split(self, tree: Any, axis: int = 0) -> Any:
        """Pack consecutive parts of each tensor along `axis`. If it divides unevenly, the first are one longer.

        The result stands for the whole tensor: what ops compute from it is what they would from that.
        """

        def split_one(x: Tensor) -> Tensor:
            if x.ndim is not None and not -x.ndim <= axis < x.ndim:
                raise ValueError(f"split: axis {axis} is out of range for rank {x.ndim}")
            if x.shape is None or x.shape[axis] is None:
                raise ValueError(f"split: the length of axis {axis} must be known while tracing")
            each, extra = divmod(x.shape[axis], self.size)
            ends = [i * each + min(i, extra) for i in range(self.size + 1)]
            before = (slice(None),) * (axis % x.ndim)
            parts = self.pack([x[(*before, slice(ends[i], ends[i + 1]))] for i in range(self.size)])
            return _core.with_sharding(parts, (_SPLIT, axis % x.ndim))

        leaves, structure = _tree.flatten(tree, _tree.is_numeric)
        return _tree.unflatten(structure, [split_one(_core.operand(leaf)) for leaf in leaves])

    def replicate(self, tree: Any) -> Any:
        """Pack each tensor as every device's component, without copying. Its gradient then stays on the devices."""
        leaves, structure = _tree.flatten(tree, _tree.is_numeric)
        packed = [self.pack([_ops.identity(leaf)] * self.size) for leaf in leaves]
        return _tree.unflatten(structure, [_core.with_sharding(each, (_REPLICATED, 0)) for each in packed])

    def sum(self, tree: Any) -> Any:
        """Add up the components of each packed tensor, in order, into an ordinary one."""
        leaves, structure = _tree.flatten(tree, _tree.is_numeric)
        return _tree.unflatten(structure, [_core.sum_across(leaf, self.size) for leaf in leaves])
