"""Where exact versions come from: the project's lock, else the store's memory, else a new resolution.

The memory is apart for each project and each origin, so that no project is built from another's indexes.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec

from truewheel.errors import MachineError, StaleLock
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.pypi import PyPI
from truewheel.files import digest
from truewheel.indexes import Index
from truewheel.locks import toolchains
from truewheel.locks.earlier import Earlier
from truewheel.locks.model import (
    VERSION,
    CondaPin,
    PartLock,
    Pinned,
    ProjectLock,
    PythonPin,
    Requirements,
    Resolution,
    Served,
    ServedPin,
    Spec,
)
from truewheel.plan.jobs import Job
from truewheel.store.disk import Store
from truewheel.store.records import read_cached, write_cached

_R = TypeVar("_R", PartLock, Resolution, Served)
STALE = "truewheel.lock is stale: it does not pin"
LOCK_AGAIN = "run `truewheel lock`, with the same --config and --python"
LOCK_WITH_BUILD = "run `truewheel lock --build`, with the same --config and --python"


class PinSet(msgspec.Struct):
    """The pins that one job asked for."""

    toolchains: dict[str, PartLock] = {}
    packages: dict[str, PartLock] = {}
    resolutions: dict[str, Resolution] = {}
    served: dict[str, Served] = {}

    def add(self, more: "PinSet") -> None:
        self.toolchains |= more.toolchains
        self.packages |= more.packages
        self.resolutions |= more.resolutions
        self.served |= more.served

    def to_lock(self) -> "PinSet":
        """Without what the project's own files pin."""
        return msgspec.structs.replace(self, served={key: it for key, it in self.served.items() if not it.is_declared})


class Pins:
    def __init__(
        self,
        store: Store,
        lock: ProjectLock | None,
        *,
        locked: bool,
        offline: bool,
        refresh: bool,
        notes_gaps: bool = True,
        conda: Callable[..., CondaForge] = CondaForge,
        pypi: Callable[..., PyPI] = PyPI,
    ) -> None:
        self._store = store
        self.lock = lock
        self._locked = locked
        self.offline = offline
        self._refresh = refresh
        self._notes_gaps = notes_gaps
        self._open_pypi = partial(pypi, store, offline=offline)
        self.conda = conda(store, offline=offline)
        self.pypi = self._open_pypi()
        self._by_indexes: dict[tuple[Index, ...], PyPI] = {(): self.pypi}
        self._project = ""
        self.earlier = Earlier(ProjectLock(VERSION, ""))
        # The keys that the lock lists for this job.
        self._own_keys: Sequence[str] = ()
        # What this run has answered, by the path of its memory, which another run may rewrite meanwhile.
        self._used: dict[Path, Any] = {}
        self.asked = PinSet()

    def succeeding(self, earlier: Earlier) -> "Pins":
        """For making the lock that takes the place of an earlier one."""
        view = copy.copy(self)
        view.earlier, view.lock = earlier, earlier.remaining() if earlier.lock.jobs else None
        return view

    def for_one_job(self, job: Job) -> "Pins":
        """The same pins, with its project's memory and indexes, and a record of their own of what is asked."""
        view = copy.copy(self)
        view.pypi = self._by_indexes.setdefault(job.indexes, self._open_pypi(job.indexes))
        view._project = job.identity
        view._own_keys = self.lock.jobs.get(job.name, "").split() if self.lock else ()
        view.asked = PinSet()
        return view

    @property
    def scope(self) -> str:
        """A name for all that decides the answers on Python packages. What was built from them holds only within it."""
        lock = self.lock and (self.lock.resolutions, self.lock.toolchains, *self.lock.served)
        return digest(lock, self._prefix(Resolution), self._store.owner if self._refresh and not self._locked else "")

    def remembered(self, python: str) -> ProjectLock:
        """All that the store would answer for this Python without resolving anything."""

        def recall(kind: type[_R]) -> tuple[_R, ...]:
            paths = self._store.path("resolutions").glob(f"{self._prefix(kind)}-*")
            return () if self._refresh or self._locked else tuple(filter(None, (read_cached(it, kind) for it in paths)))

        resolutions = tuple(entry for entry in recall(Resolution) if entry.wanted.python == python)
        return ProjectLock(VERSION, "", {}, resolutions, recall(PartLock), served=recall(Served))

    def remember(self, pins: PinSet) -> None:
        """What another machine resolved, so that this one builds with the same."""
        lock = self.lock or ProjectLock(VERSION, "")
        locked = {entry.key for entry in lock.resolutions} | {part.key for part in lock.packages}
        records: list[Pinned] = [*pins.packages.values(), *pins.resolutions.values(), *pins.to_lock().served.values()]
        for record in records:
            if record.key not in locked and record not in lock.served:
                write_cached(self._memory(type(record), record.key), record)

    def _prefix(self, kind: type[Pinned]) -> str:
        return digest(self._project, kind.__name__, (self.conda if kind is PartLock else self.pypi).origin)

    def _memory(self, kind: type[Pinned], key: str) -> Path:
        return self._store.mark("resolutions", f"{self._prefix(kind)}-{key}")

    def what_changed(self, earlier: PinSet) -> str:
        """What would be answered otherwise now, if anything. It resolves nothing."""
        for name, answer in earlier.toolchains.items():
            if self.toolchain(name) != answer:
                return f"the lock of the toolchain '{name}' changed"
        for record in earlier.served.values():
            if not record.is_declared and self.served(record.service, record.scope)[:1] != [record]:
                return "the pins of what its commands install or download changed"
        try:
            for part in earlier.packages.values():
                if (now := self.packages(part.name, part.spec, _unknown)) != part:
                    return f"the pins of '{part.name}' changed: {_differing(part.packages, now.packages)}"
            for entry in earlier.resolutions.values():
                if (files := self.requirements(entry.wanted, _unknown)) != entry.files:
                    return f"its requirements changed: {_differing(entry.files, files)}"
        except _NotKnown:
            return "its requirements are resolved afresh" if self._refresh else "its requirements are not pinned"
        return ""

    def toolchain(self, name: str, chosen: Spec | None = None) -> PartLock:
        """A `chosen` spec that the locked toolchain does not meet is pinned for the project, as its packages are."""
        embedded = [part for part in self.lock.toolchains if part.name == name] if self.lock else []
        lock = embedded[0] if embedded else toolchains.read_lock(name)
        pinned = {(part.name, part.spec) for part in (self.lock.packages if self.lock else ())}
        if chosen and ((name, chosen) in pinned or not lock.meets(chosen)):
            return self.packages(name, chosen)
        if not embedded:
            self._missing(f"the toolchain '{name}'")
        self.asked.toolchains[name] = lock
        return lock

    def packages(self, name: str, spec: Spec, resolve: Callable[[], PartLock] | None = None) -> PartLock:
        key, what = digest(name, spec), describe_packages(name, spec)
        locked = next((part for part in (self.lock.packages if self.lock else ()) if part.key == key), None)
        preferred = self.earlier.conda(name, spec)
        solve = resolve or partial(self.conda.resolve, (name, spec), preferred)
        self.asked.packages[key] = locked or self._unlocked(PartLock, key, what, solve, afresh=bool(preferred))
        return self.asked.packages[key]

    def requirements(self, wanted: Requirements, resolve: Callable[[], Resolution]) -> tuple[PythonPin, ...]:
        if not wanted.requirements:
            return ()
        key, what = digest(wanted), describe_requirements(wanted)
        entries = sorted(self.lock.resolutions if self.lock else (), key=lambda entry: entry.wanted != wanted)
        locked = next((Resolution(VERSION, wanted, entry.files) for entry in entries if entry.meets(wanted)), None)
        afresh = bool(self.earlier.python(wanted))
        self.asked.resolutions[key] = locked or self._unlocked(Resolution, key, what, resolve, afresh=afresh)
        return self.asked.resolutions[key].files

    def served(self, service: str, scope: str) -> list[Served]:
        """What the service gave before, best first. Only a run tells whether it still meets the need."""
        path = self._memory(Served, key := digest(service, scope))
        locked = [record for record in (self.lock.served if self.lock else ()) if record.key == key]
        locked.sort(key=lambda record: digest(record) not in self._own_keys)
        own = None if self._locked else self._used.get(path) or (None if self._refresh else read_cached(path, Served))
        return list(dict.fromkeys([*locked, *filter(None, [own])]))

    def before_upgrade(self, service: str, scope: str) -> list[ServedPin]:
        """What the service had pinned, while some packages are being upgraded."""
        return self.earlier.served(service, scope, self._own_keys) if self.earlier.upgraded else []

    def check_may_pin(self, what: str) -> None:
        """Before a service turns to the network for something that no pin covers."""
        if self._locked:
            raise StaleLock(f"{STALE} {what}", hint=LOCK_WITH_BUILD)
        if self.offline:
            raise MachineError(f"neither a lock nor the store pins {what}", hint="run once without --offline")

    def keep(self, record: Served) -> None:
        """The job has used it. It goes into the job's pins, and is remembered."""
        self.asked.served[record.key] = record
        if not record.is_declared and not (self.lock and record in self.lock.served):
            self._missing("all that the project's commands install or download")
            write_cached(path := self._memory(Served, record.key), record)
            self._used[path] = record

    def share(self, record: Served) -> None:
        """The run's other jobs get the same. It is remembered only once a job has passed with it."""
        self._used[self._memory(Served, record.key)] = record

    def forget(self, record: Served) -> None:
        """The job no longer asks for it."""
        self._used.pop(path := self._memory(Served, record.key), None)
        path.unlink(missing_ok=True)

    def _unlocked(self, kind: type[_R], key: str, what: str, resolve: Callable[[], _R], *, afresh: bool) -> _R:
        """`afresh` passes over the memory, whose answer takes no account of an earlier lock."""
        self._missing(what)
        path, afresh = self._memory(kind, key), self._refresh or (afresh and not self.offline)
        with self._store.lock(f"resolutions-{path.name}"):
            record: _R | None = self._used.get(path) or (None if afresh else read_cached(path, kind))
            if record is None:
                if self.offline and self._refresh:
                    raise MachineError(f"{what} must be locked, or resolved afresh", hint="run `truewheel lock`")
                if self.offline:
                    message = f"the store has never resolved {what} for this project and these indexes"
                    raise MachineError(message, hint="run once without --offline")
                write_cached(path, record := resolve())
            self._used[path] = record
            return record

    def _missing(self, what: str) -> None:
        problem = f"{STALE} {what}"
        if self._locked:
            raise StaleLock(problem, hint=LOCK_AGAIN)
        if self.lock and self._notes_gaps:
            self._store.observer.note(f"{problem}; run `truewheel lock`")


def describe_packages(name: str, spec: Spec) -> str:
    return f"{name} {', '.join(spec.packages)}"


def describe_requirements(wanted: Requirements) -> str:
    return f"{', '.join(wanted.requirements)} on Python {wanted.python}"


class _NotKnown(Exception):
    pass


def _unknown() -> NoReturn:
    raise _NotKnown


def _differing(old: Sequence[CondaPin | PythonPin], new: Sequence[CondaPin | PythonPin]) -> str:
    return ", ".join(sorted(pin.file for pin in set(new) - set(old) or set(old) - set(new)))
