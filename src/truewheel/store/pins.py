"""Where exact versions come from: the project's lock, else the store's memory, else a new resolution."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from truewheel.errors import LockError, MachineError
from truewheel.files import digest
from truewheel.locks import toolchains
from truewheel.locks.model import (
    VERSION,
    PartLock,
    ProjectLock,
    PythonPin,
    Resolution,
    Spec,
    Wanted,
    read_record,
    write_record,
)
from truewheel.store.disk import Store

_R = TypeVar("_R", PartLock, Resolution)


class Pins:
    def __init__(self, store: Store, lock: ProjectLock | None, *, locked: bool, offline: bool, refresh: bool) -> None:
        self._store = store
        self._lock = lock
        self._locked = locked
        self._offline = offline
        self._refresh = refresh
        # Then a gap in the lock is no news.
        self.is_relocking = False
        self._toolchains: dict[str, PartLock] = {}
        self._packages: dict[str, PartLock] = {}
        self._resolutions: dict[str, Resolution] = {}

    def toolchain(self, name: str) -> PartLock:
        embedded = [part for part in self._lock.toolchains if part.name == name] if self._lock else []
        if not embedded:
            self._missing(f"the toolchain '{name}'")
        return self._toolchains.setdefault(name, embedded[0] if embedded else toolchains.read_lock(name))

    def packages(self, name: str, spec: Spec) -> PartLock:
        def solve() -> PartLock:
            from truewheel.store import conda

            return PartLock(VERSION, name, spec, conda.solve(name, spec, self._store))

        locked = [part for part in self._lock.packages if (part.name, part.spec) == (name, spec)] if self._lock else []
        what = f"{name} {', '.join(spec.packages)}"
        return self._answer(digest(name, spec), what, PartLock, self._packages, locked, solve)

    def requirements(self, wanted: Wanted, resolve: Callable[[], tuple[PythonPin, ...]]) -> tuple[PythonPin, ...]:
        if not wanted.requirements:
            return ()
        locked = [entry for entry in self._lock.resolutions if entry.wanted == wanted] if self._lock else []
        what = f"{', '.join(wanted.requirements)} on Python {wanted.python}"
        return self._answer(
            digest(wanted), what, Resolution, self._resolutions, locked, lambda: Resolution(VERSION, wanted, resolve())
        ).files

    def used(self, project: str) -> ProjectLock:
        """A lock of all that was asked for so far."""
        return ProjectLock(
            VERSION,
            project,
            resolutions=tuple(sorted(self._resolutions.values(), key=lambda entry: repr(entry.wanted))),
            packages=tuple(sorted(self._packages.values(), key=lambda part: (part.name, repr(part.spec)))),
            toolchains=tuple(part for _, part in sorted(self._toolchains.items())),
        )

    def _answer(
        self, key: str, what: str, kind: type[_R], used: dict[str, _R], locked: list[_R], resolve: Callable[[], _R]
    ) -> _R:
        if locked:
            return used.setdefault(key, locked[0])
        self._missing(what)
        path: Path = self._store.folder("resolutions") / f"{key}.toml"
        with self._store.lock(f"resolutions-{key}"):
            if key in used:
                return used[key]
            if path.exists() and not self._refresh:
                used[key] = read_record(path, kind)
            elif self._offline:
                raise MachineError(f"the store has never resolved {what}", hint="run once without --offline")
            else:
                used[key] = resolve()
                write_record(path, used[key], "truewheel")
            return used[key]

    def _missing(self, what: str) -> None:
        problem = f"truewheel.lock is stale: it does not pin {what}"
        if self._locked:
            raise LockError(problem, hint="run `truewheel lock`, with the same --config and --python")
        if self._lock and not self.is_relocking:
            self._store.observer.note(f"{problem}; run `truewheel lock`")
