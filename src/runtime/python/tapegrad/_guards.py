"""Deciding whether a graph is still right for the Python state that it was traced with."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from tapegrad._core import Tensor, VariableHandle
from tapegrad._snapshot import ANY_NAME, Snapshot

_NOTHING = Snapshot([])


def _owners(f: Any) -> list[Any]:
    """`self` of a bound method, or a callable object, is an argument in all but its place."""
    f = inspect.unwrap(f, stop=inspect.ismethod)
    return [f.__self__] if inspect.ismethod(f) else [] if inspect.isfunction(f) else [f]


def _is_compared_by_value(constant: Any) -> bool:
    return inspect.isfunction(type(constant).__eq__) and not isinstance(constant, VariableHandle)


def has_other_floats(constants: Sequence[Any], traced: Sequence[Any], names: Iterable[str]) -> bool:
    others = [new for new, old in zip(constants, traced, strict=False) if new is not old]
    return bool(others) and any(
        not isinstance(each, (Tensor, VariableHandle)) for each in Snapshot(others, names).float_holders()
    )


class Guard:
    """Made before a function is traced with these constant arguments, and closed after."""

    def __init__(self, f: Any, constants: Sequence[Any]) -> None:
        """`f` is None where its code is unknown."""
        self._f, self._constants = f, constants
        self.state = self._take_state()
        self._before = self._take([*constants, *_owners(f)])
        # The cache finds the graph for an equal object too, but `==` need not compare all that the function reads.
        self.has_values = any(_is_compared_by_value(each) for each in constants)

    def close(self) -> Guard:
        before = self.state
        if has_changed := not before.holds():
            self.state = self._take_state()
        self.arguments = self._take(self._constants)
        self._summary = self.arguments.summary() if self.has_values else None
        # Each call of a function that changes what it reads of its arguments must run its Python.
        self.is_spent = not self._before.is_empty() and self._before.differs_from(
            self._take([*self._constants, *_owners(self._f)])
        )
        if has_changed:
            self.state.excuse_changes(before)
        if has_changed and self._constants:
            self.arguments.excuse_changes(before)
        del self._before
        return self

    def _take(self, objects: Sequence[Any]) -> Snapshot:
        return Snapshot(objects, self.state.names) if objects else _NOTHING

    def _take_state(self) -> Snapshot:
        return Snapshot([self._f, *self._constants], [ANY_NAME] if self._f is None else [])

    def may_have_new_floats(self, constants: Sequence[Any]) -> bool:
        """Whether a call that it admits may bring floats that equal those of the trace, but are not those."""
        return self.state.may_have_new_floats() or has_other_floats(constants, self._constants, self.state.names)

    def fits(self, constants: Sequence[Any]) -> bool:
        """Whether these, which equal the constants, also hold what those held."""
        return all(a is b for a, b in zip(constants, self._constants, strict=True)) or (
            self._take(constants).summary() == self._summary
        )
