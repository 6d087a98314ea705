"""Where exact versions come from: the project's lock, else the store's memory, else a new resolution."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn, TypeVar

import msgspec

from truewheel.errors import LockError, MachineError, SettingsError
from truewheel.files import digest
from truewheel.locks import toolchains
from truewheel.locks.model import (
    VERSION,
    CondaPin,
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


class Answers(msgspec.Struct):
    """What one job was told."""

    toolchains: dict[str, PartLock] = {}
    packages: dict[str, PartLock] = {}
    resolutions: dict[str, Resolution] = {}

    def add(self, more: "Answers") -> None:
        self.toolchains |= more.toolchains
        self.packages |= more.packages
        self.resolutions |= more.resolutions


class Pins:
    def __init__(self, store: Store, lock: ProjectLock | None, *, locked: bool, offline: bool, refresh: bool) -> None:
        self._store = store
        self.lock = lock
        self._locked = locked
        self._offline = offline
        self._refresh = refresh
        # Then a gap in the lock is no news.
        self.is_relocking = False
        self._packages: dict[str, PartLock] = {}
        self._resolutions: dict[str, Resolution] = {}
        self.answers = Answers()

    def for_one_job(self) -> "Pins":
        """The same pins, with a record of their own of what is asked."""
        view = copy.copy(self)
        view.answers = Answers()
        return view

    def remembered(self, python: str) -> tuple[list[Resolution], list[PartLock]]:
        """All that the store would answer for this Python without resolving anything."""
        resolutions, packages = [], []
        for path in [] if self._refresh or self._locked else self._store.path("resolutions").glob("*.toml"):
            if path.name.startswith("packages-") and (part := _recall(path, PartLock)):
                packages.append(part)
            elif path.name.startswith(f"{python}-") and (entry := _recall(path, Resolution)):
                resolutions.append(entry)
        return resolutions, packages

    def remember(self, answers: Answers) -> None:
        """What another machine resolved, so that this one builds with the same."""
        lock = self.lock or ProjectLock(VERSION, "")
        locked = {entry.key for entry in lock.resolutions} | {part.key for part in lock.packages}
        records: list[PartLock | Resolution] = [*answers.packages.values(), *answers.resolutions.values()]
        for record in records:
            if record.key not in locked:
                python = record.wanted.python if isinstance(record, Resolution) else ""
                write_record(self._memory(python, record.key), record, "truewheel")

    def _memory(self, python: str, key: str) -> Path:
        return self._store.mark("resolutions", f"{python or 'packages'}-{key}.toml")

    def what_changed(self, earlier: Answers) -> str:
        """What would be answered otherwise now, if anything. It resolves nothing."""
        for name, answer in earlier.toolchains.items():
            if self.toolchain(name) != answer:
                return f"the lock of the toolchain '{name}' changed"
        try:
            for part in earlier.packages.values():
                if (now := self.packages(part.name, part.spec, _unknown)) != part:
                    return f"the pins of '{part.name}' changed: {_differing(part.packages, now.packages)}"
            for entry in earlier.resolutions.values():
                if (files := self.requirements(entry.wanted, _unknown)) != entry.files:
                    return f"its requirements changed: {_differing(entry.files, files)}"
        except _NotKnown:
            return "--refresh resolves its requirements afresh" if self._refresh else "its requirements are not pinned"
        return ""

    def toolchain(self, name: str) -> PartLock:
        embedded = [part for part in self.lock.toolchains if part.name == name] if self.lock else []
        if not embedded:
            self._missing(f"the toolchain '{name}'")
        lock = embedded[0] if embedded else toolchains.read_lock(name)
        self.answers.toolchains[name] = lock
        return lock

    def packages(self, name: str, spec: Spec, resolve: Callable[[], PartLock] | None = None) -> PartLock:
        def solve() -> PartLock:
            from truewheel.store import conda

            return PartLock(VERSION, name, spec, conda.solve(name, spec, self._store))

        locked = [part for part in self.lock.packages if (part.name, part.spec) == (name, spec)] if self.lock else []
        what = f"{name} {', '.join(spec.packages)}"
        key = digest(name, spec)
        self.answers.packages[key] = self._answer("", key, what, PartLock, self._packages, locked, resolve or solve)
        return self.answers.packages[key]

    def requirements(self, wanted: Wanted, resolve: Callable[[], tuple[PythonPin, ...]]) -> tuple[PythonPin, ...]:
        if not wanted.requirements:
            return ()
        locked = [entry for entry in self.lock.resolutions if entry.wanted == wanted] if self.lock else []
        what = f"{', '.join(wanted.requirements)} on Python {wanted.python}"
        key = digest(wanted)
        self.answers.resolutions[key] = self._answer(
            wanted.python,
            key,
            what,
            Resolution,
            self._resolutions,
            locked,
            lambda: Resolution(VERSION, wanted, resolve()),
        )
        return self.answers.resolutions[key].files

    def _answer(
        self,
        python: str,
        key: str,
        what: str,
        kind: type[_R],
        used: dict[str, _R],
        locked: list[_R],
        resolve: Callable[[], _R],
    ) -> _R:
        if locked:
            return used.setdefault(key, locked[0])
        self._missing(what)
        path = self._memory(python, key)
        with self._store.lock(f"resolutions-{key}"):
            if key in used:
                return used[key]
            if not self._refresh and (recalled := _recall(path, kind)):
                used[key] = recalled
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
        if self.lock and not self.is_relocking:
            self._store.observer.note(f"{problem}; run `truewheel lock`")


def _recall(path: Path, kind: type[_R]) -> _R | None:
    """Nothing, if it is missing or damaged. A file that was cut short may still be valid TOML."""
    try:
        record = read_record(path, kind)
    except SettingsError:
        return None
    return record if record.key in path.name and (isinstance(record, Resolution) or record.packages) else None


class _NotKnown(Exception):
    pass


def _unknown() -> NoReturn:
    raise _NotKnown


def _differing(old: Sequence[CondaPin | PythonPin], new: Sequence[CondaPin | PythonPin]) -> str:
    return ", ".join(sorted(pin.file for pin in set(new) - set(old) or set(old) - set(new)))
