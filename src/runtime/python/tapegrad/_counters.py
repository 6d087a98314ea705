"""Labelled counts of what has happened."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from tapegrad import _core

_Key: TypeAlias = tuple[str, tuple[tuple[str, str], ...]]

_RUNTIMES_OWN = ("ops_run", "bytes_allocated", "traces", "retraces")


def _labels(labels: Mapping[str, object]) -> dict[str, str]:
    for key, value in labels.items():
        if not isinstance(value, (str, int)):
            raise TypeError(f"label '{key}' must be a str or an int, not a {type(value).__name__}")
    return {key: str(value) for key, value in labels.items()}


class Counter:
    """A count that any thread may add to. All with the same name and labels share one, for the life of the process."""

    __slots__ = ("_counter", "_identity")

    def __init__(self, name: str, /, **labels: str | int) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a counter's name must be a str that is not empty, not {name!r}")
        if name in _RUNTIMES_OWN:
            raise ValueError(f"'{name}' is the runtime's own counter; read it from tapegrad.counters()")
        self._identity = name, _labels(labels)
        self._counter = _core.counter(*self._identity)

    def add(self, amount: int = 1) -> None:
        """Count that many more."""
        if not 0 <= operator.index(amount) < 2**63:
            raise ValueError(f"a counter can go up by 0 to 2**63 - 1, not by {amount}")
        self._counter.add(operator.index(amount))

    @property
    def value(self) -> int:
        return self._counter.value()

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle, self._identity

    def __repr__(self) -> str:
        return f"<tapegrad.Counter {self._identity[0]} {self._identity[1]}: {self.value}>"


def _unpickle(name: str, labels: dict[str, str]) -> Counter:
    return Counter(name, **labels)


class Counts(Mapping[_Key, int]):
    """A snapshot: from `(name, ((label, value), ...))` to each count that is not zero. Subtract an earlier one."""

    def __init__(self, counts: Mapping[_Key, int]) -> None:
        self._counts = {key: count for key, count in counts.items() if count}

    def total(self, name: str, /, **labels: str | int) -> int:
        """The sum of the counts that have this name, and at least these labels."""
        wanted = set(_labels(labels).items())
        return sum(count for (each, pairs), count in self.items() if each == name and wanted.issubset(pairs))

    def __sub__(self, earlier: Counts) -> Counts:
        if not isinstance(earlier, Counts):
            return NotImplemented
        return Counts({key: self.get(key, 0) - earlier.get(key, 0) for key in {**self._counts, **earlier._counts}})

    def __getitem__(self, key: _Key) -> int:
        return self._counts[key]

    def __iter__(self) -> Iterator[_Key]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        return f"Counts({self._counts})"


def counters() -> Counts:
    """A snapshot of every counter: the runtime's `ops_run`, `bytes_allocated`, `traces` and `retraces`, and yours."""
    return Counts({(name, tuple(sorted(labels.items()))): count for name, labels, count in _core.counts()})
