"""Values that were read from tensors, and pass through Python's state instead of through an op's operands.

A kernel or a custom function computes out of every tape's sight, so it may take such values from any object that it
can reach, and may leave them there.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tapegrad import _core
from tapegrad._core import Tensor, VariableHandle
from tapegrad._snapshot import Snapshot, float_holders


def _stamp_of(holder: object) -> int:
    return _core.stamp_of(holder) if isinstance(holder, (Tensor, VariableHandle)) else _core.read_clock()


class Inlet:
    """Tells how recent the floats are that a function can reach."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self._f = f
        # A number cannot change, so one that is still the same object has come from no later read.
        self._numbers = {id(each): each for each in float_holders([f]) if isinstance(each, numbers.Number)}
        self._time = _core.read_clock()

    def stamp(self, arguments: Sequence[Any] = (), literals: Iterable[Any] = ()) -> int:
        written_out = set(map(id, literals))
        holders = [each for each in float_holders([self._f, *arguments]) if id(each) not in written_out]
        return max((self._time if id(each) in self._numbers else _stamp_of(each) for each in holders), default=0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Inlet, (self._f,)


class Outlet:
    """Tells whether one call of a custom function has left what it read where other code can find it."""

    def __init__(self, *roots: Any) -> None:
        self._roots = roots
        self._before: Snapshot | None = None

    def before_reading(self) -> None:
        self._before = Snapshot(self._roots, with_stores=True)

    def has_leaked(self, results: Sequence[Any], since: int) -> bool:
        """`results` are the objects that it returned beside its tensors, and `since` is the time of its first read."""
        before = self._before
        if before is None:
            return False
        holders = before.float_holders()
        if any(isinstance(each, VariableHandle) and _stamp_of(each) >= since for each in holders):
            return True
        if not results and before.holds():
            return False
        known = set(map(id, holders))
        new = [each for each in float_holders([*self._roots, *results], with_stores=True) if id(each) not in known]
        return before.has_changed_floats() or any(_stamp_of(each) >= since for each in new)
