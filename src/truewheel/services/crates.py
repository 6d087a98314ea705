"""A sparse registry for the sandbox's cargo.

It shows only the versions that a Cargo.lock or a pin names. If cargo finds no solution among those, it is shown the
whole registry and chooses for itself. What it then takes beyond the project's Cargo.lock is pinned.
"""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from truewheel.errors import JobError, LockError, MachineError, TruewheelError
from truewheel.fetch.crates import Crates
from truewheel.fetch.crates_manifest import NAME, VERSION, Dependency, Entry, precedence, satisfies, series
from truewheel.fetch.fetcher import FetchError, NotFound
from truewheel.files import digest
from truewheel.guest import paths
from truewheel.locks import model
from truewheel.locks.model import Served, ServedPin
from truewheel.plan.jobs import Job
from truewheel.sandbox.answers import Answer
from truewheel.services.cargo_files import CargoFiles
from truewheel.services.model import Replay, Scope, Service

_PAGE = re.compile(rf"(?:[12]|3/.|../..)/({NAME})")
_FILE = re.compile(rf"crates/({NAME})/({VERSION})/download")
# Only cargo's words tell a failure to resolve from a failure to compile, and a backend may go on after either.
_UNMET = re.compile(
    r"(?:failed to select a version for(?: the requirement)?|no matching package (?:named|found\s+searched package "
    rf"name:)|no matching package for override|checksum for|could not find(?= `\S+` in registry)) `({NAME})"
)
_MOST_CRATES = 5000
_AT_ONCE = 16
_T = TypeVar("_T")
_R = TypeVar("_R")


class CargoRegistry(Service):
    name = "cargo"

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._crates = Crates(scope.store, self._cargo, offline=scope.pins.offline)
        self._files = CargoFiles(scope.source.folder)
        # The pins to try beside the Cargo.lock, best first. When none are left, the registry is asked.
        self._known = scope.pins.served(self.name, scope.name) or [self._record(())]
        self._pages: dict[str, list[Entry]] = {}
        # While a crate is being upgraded, the others are shown as they were pinned, unless that cannot do.
        before = scope.pins.before_upgrade(self.name, scope.name)
        self._upgraded = [pin for pin in before if scope.pins.earlier.is_upgraded(pin.name)]
        self._kept = set(before).difference(self._upgraded)

    def begin(self, job: Job) -> Job:
        self._shown: dict[str, list[Entry]] = {}
        self._taken: dict[ServedPin, Entry] = {}
        # The checksums in the locks that cargo has written.
        self._chosen: set[str] = set()
        self._unavailable: dict[str, TruewheelError] = {}
        self._output = self.scope.listen()
        return job

    def answer(self, subject: str) -> Answer:
        if subject == "config.json":
            return Answer(msgspec.json.encode({"dl": f"{paths.RELAY}/{self.name}/crates"}))
        if subject == "names":
            pinned = {pin.name.lower() for record in self._known[:1] for pin in record.pins}
            return Answer(" ".join(sorted(pinned | self._files.pins.keys())).encode())
        if subject.startswith("chosen/") and not self._known:
            offered = {entry.cksum for page in self._shown.values() for entry in page}
            self._chosen |= offered.intersection(subject.removeprefix("chosen/").split())
            return Answer()
        if match := _PAGE.fullmatch(subject):
            return self._page(match[1].lower())
        if match := _FILE.fullmatch(subject):
            return self._file(match[1].lower(), match[2])
        return Answer(status=404)

    def review(self, error: JobError | None) -> None:
        for name in map(str.lower, _UNMET.findall(self._output()) if self._shown else ()):
            if name in self._unavailable:
                raise self._unavailable[name]
            if self._known and name in self._shown:
                self._give_up(name)
                raise Replay(f"cargo needs another version of {name}")
            if not self._known and self._release(name):
                raise Replay(f"the upgrade needs another version of {name}")

    def finish(self) -> None:
        declared = {pin for pin in self._taken if pin in self._files.pins.get(pin.name.lower(), ())}
        if declared:
            scope = f"Cargo.lock, {digest(sorted(declared))[:8]}"
            self.scope.pins.keep(Served(model.VERSION, self.name, scope, tuple(sorted(declared)), is_declared=True))
        if self._known:
            if any(pin.name.lower() in self._shown for pin in self._known[0].pins):
                self.scope.pins.keep(self._known[0])
        elif pins := self._resolution():
            self._fetch(pins)
            self.scope.pins.keep(self._record(pins))

    def _record(self, pins: Iterable[ServedPin]) -> Served:
        return Served(model.VERSION, self.name, self.scope.name, tuple(sorted(pins)))

    def _cargo(self) -> Path:
        asked = self.scope.pins.asked
        for part in (*asked.toolchains.values(), *asked.packages.values()):
            if any(pin.name_version_build[0] == "rust" for pin in part.packages):
                return self.scope.pins.conda.fetch(part) / "bin/cargo"
        raise JobError("a command asks for crates, but this job has no Rust", hint='add: languages = ["rust"]')

    def _pinned(self, name: str) -> list[ServedPin]:
        return [pin for pin in self._known[0].pins if pin.name.lower() == name] if self._known else []

    def _give_up(self, name: str) -> None:
        if len(self._known) == 1:
            self.scope.pins.check_may_pin(f"the version of the crate {name} that the {self.scope.phase} needs")
        del self._known[0]

    def _kept_of(self, name: str) -> list[ServedPin]:
        return sorted(pin for pin in self._kept if pin.name.lower() == name)

    def _release(self, name: str) -> bool:
        """It may move, for the sake of an upgrade. Returns whether that is news."""
        if pins := self._kept_of(name):
            self._kept.difference_update(pins)
            self._pages.pop(name, None)
        return bool(pins)

    def _look_up(self, name: str) -> list[Entry]:
        return list(map(self._crates.entry, self._kept_of(name))) or self._crates.resolve(name)

    def _make_way(self) -> None:
        """cargo would rather stay with an older version of an upgraded crate than fail."""
        needs = [Dependency(pin.name, pin.version) for pin in self._upgraded]
        needs += [it for it in self._files.requirements if self.scope.pins.earlier.is_upgraded(it.crate)]
        self._upgraded, seen = [], set()
        while needs:
            need = needs.pop()
            if any(satisfies(pin.version, need.req) for pin in self._kept_of(need.crate)):
                continue
            self._release(need.crate)
            if need.crate not in self._pages:
                self._pages[need.crate] = self._look_up(need.crate)
            if (entry := self._newest(need)) and entry.pin not in seen:
                seen.add(entry.pin)
                needs += [it for it in _needs(entry) if not it.optional or self._kept_of(it.crate)]

    def _page(self, name: str) -> Answer:
        if len(self._shown) >= _MOST_CRATES:
            raise JobError(f"cargo looked up more than {_MOST_CRATES:,} crates, which is the limit")
        while self._known and name not in self._files.pins and not self._pinned(name):
            # Before it reports a missing crate, cargo tries its name with the other of `-` and `_`.
            if name.replace("-", "_") in {it.replace("-", "_") for it in self._shown}:
                return Answer(status=404)
            self._give_up(name)
            if self._shown:
                raise Replay(f"cargo needs {name}, which no lock has")
        if name not in self._shown:
            offered = self._fixed(name) if self._known else self._offered(name)
            entries = {it.pin: it for it in (*offered, *self._declared(name))}
            self._shown[name] = sorted(entries.values(), key=lambda it: precedence(it.vers))
        lines = b"".join(msgspec.json.encode(entry) + b"\n" for entry in self._shown[name])
        return Answer(lines, 200 if lines else 404)

    def _file(self, name: str, version: str) -> Answer:
        if not (entry := next((it for it in self._shown.get(name, ()) if it.vers == version), None)):
            return Answer(status=404)
        self._taken[entry.pin] = entry
        if not self._known and not self._crates.has(entry.pin):
            self._crates.fetch(entry.pin)
            self._prefetch(self._resolution())
        return Answer(self._crates.fetch(entry.pin))

    def _declared(self, name: str) -> list[Entry]:
        entries = []
        for pin in sorted(self._files.pins.get(name, ())):
            is_new = not self._crates.has(pin)
            try:
                entries.append(self._crates.entry(pin))
            except (LockError, MachineError) as error:
                # A lock that cargo does not read may hold anything, so this matters only if cargo misses the crate.
                if not (self.scope.pins.offline or isinstance(error, LockError | NotFound)):
                    raise
                self._unavailable[name] = error
                continue
            if is_new:
                self._prefetch(pin for it in self._files.likely_needed(name) for pin in self._files.pins[it])
        return entries

    def _fixed(self, name: str) -> list[Entry]:
        pins = [pin for pin in self._pinned(name) if pin.file]
        if not all(map(self._crates.has, pins)):
            self._fetch([*pins, *self._known[0].pins])
        return list(map(self._crates.entry, pins))

    def _offered(self, name: str) -> list[Entry]:
        """cargo asks for one page at a time, so those that it is sure to ask for next are fetched together."""
        if self._upgraded:
            self._make_way()
        needs = [it for it in self._files.requirements if it.crate == name] or [Dependency(name, "*")]
        while names := sorted({it.crate for it in needs} - self._pages.keys()):
            self._pages |= zip(names, _in_parallel(self._look_up, names), strict=True)
            newest = filter(None, (self._newest(it) for it in needs if it.crate in names))
            needs = [it for entry in newest for it in _needs(entry) if not it.optional]
        return self._pages[name]

    def _newest(self, need: Dependency) -> Entry | None:
        fitting = (it for it in self._pages[need.crate] if not it.yanked and satisfies(it.vers, need.req))
        return max(fitting, key=lambda it: precedence(it.vers), default=None)

    def _resolution(self) -> set[ServedPin]:
        """What cargo must be shown to choose as it has, besides the Cargo.lock.

        It downloads only what it compiles, but it resolves every platform's and every feature's crates too. Where it
        has written no lock, as in `cargo install`, those are inferred.
        """
        written = {it.pin: it for page in self._shown.values() for it in page if it.cksum in self._chosen}
        chosen = self._taken | written
        required = {it.crate for it in self._files.requirements}
        required |= {it.crate for entry in chosen.values() for it in _needs(entry)}
        for program in [pin for pin in chosen if pin.name.lower() not in required and self._crates.has(pin)]:
            its_own = {it.pin for it in self._crates.own_lock(program)}
            chosen |= {it.pin: it for page in self._shown.values() for it in page if it.pin in its_own}

        needs = [it for pin, entry in chosen.items() if pin not in written for it in _needs(entry)]
        self._complete(chosen, needs if written else [*self._files.requirements, *needs])
        # Something that was not read has asked for these, such as a manifest that a hook wrote.
        unexplained = self._shown.keys() - self._files.pins.keys() - {pin.name.lower() for pin in chosen}
        self._complete(chosen, [Dependency(name, "*") for name in sorted(unexplained)])
        bare = set(map(ServedPin, unexplained - {pin.name.lower() for pin in chosen}))
        return bare | {pin for pin in chosen if pin not in self._files.pins.get(pin.name.lower(), ())}

    def _complete(self, chosen: dict[ServedPin, Entry], needs: list[Dependency]) -> None:
        """As cargo does, it prefers the lock, else the newest, and takes one version of each compatible series."""
        taken = {(pin.name.lower(), series(pin.version)): pin.version for pin in chosen}
        needs = [it for it in needs if it.crate in self._shown]
        while needs:
            need = needs.pop(0)
            if any(satisfies(pin.version, need.req) for pin in self._files.pins.get(need.crate, ())):
                continue
            if need.crate not in self._pages:
                self._pages[need.crate] = self._look_up(need.crate)
            if not (entry := self._newest(need)) or entry.pin in chosen:
                continue
            if not ((other := taken.get(key := (need.crate, series(entry.vers)))) and satisfies(other, need.req)):
                chosen[entry.pin], taken[key] = entry, entry.vers
                needs += [it for it in _needs(entry) if it.crate in self._shown or not it.optional]

    def _fetch(self, pins: Iterable[ServedPin]) -> None:
        _in_parallel(self._crates.fetch, [pin for pin in pins if pin.file])

    def _prefetch(self, pins: Iterable[ServedPin]) -> None:
        """What fails here fails again if it is needed."""

        def attempt(pin: ServedPin) -> None:
            with suppress(LockError, NotFound, JobError):
                self._crates.fetch(pin)

        with suppress(FetchError):
            _in_parallel(attempt, {pin for pin in pins if pin.file and not self._crates.has(pin)})


def _needs(entry: Entry) -> list[Dependency]:
    return [it for it in entry.deps if it.kind != "dev" and not it.registry and re.fullmatch(NAME, it.crate)]


def _in_parallel(work: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(work, items))
