"""Deciding whether a graph is still right for the Python state that it was traced with."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from tapegrad._core import VariableHandle
from tapegrad._snapshot import ANY_NAME, Snapshot


def _owners(f: Any) -> list[Any]:
    """`self` of a bound method, or a callable object, is an argument in all but its place."""
    f = inspect.unwrap(f, stop=inspect.ismethod)
    return [f.__self__] if inspect.ismethod(f) else [] if inspect.isfunction(f) else [f]


def _is_compared_by_value(constant: Any) -> bool:
    return inspect.isfunction(type(constant).__eq__) and not isinstance(constant, VariableHandle)


class Guard:
    """Made before a function is traced with these constant arguments, and closed after."""

    def __init__(self, f: Any, constants: Sequence[Any]) -> None:
        """`f` is None where its code is unknown."""
        self._f, self._constants = f, constants
        self.state = self._take_state()
        self._before = Snapshot([*constants, *_owners(f)], self.state.names)
        # The cache finds the graph for an equal object too, but `==` need not compare all that the function reads.
        self.has_values = any(_is_compared_by_value(each) for each in constants)

    def close(self) -> Guard:
        before, self.state = self.state, self._take_state()
        # Each call of a function that changes what it reads of its arguments must run its Python.
        self.is_spent = self._before.differs_from(Snapshot([*self._constants, *_owners(self._f)], self.state.names))
        self.arguments = Snapshot(self._constants, self.state.names)
        self._summary = self.arguments.summary() if self.has_values else None
        self.state.excuse_changes(before)
        self.arguments.excuse_changes(before)
        del self._before
        return self

    def _take_state(self) -> Snapshot:
        return Snapshot([self._f, *self._constants], [ANY_NAME] if self._f is None else [])

    def fits(self, constants: Sequence[Any]) -> bool:
        """Whether these, which equal the constants, also hold what those held."""
        return all(a is b for a, b in zip(constants, self._constants, strict=True)) or (
            Snapshot(constants, self.state.names).summary() == self._summary
        )
