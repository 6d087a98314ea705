"""What a lock that is being replaced still counts for."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from packaging.utils import canonicalize_name

from truewheel.errors import LockError, SettingsError, suggest
from truewheel.files import digest
from truewheel.locks.model import (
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

# The other services pin addresses.
_OF_PACKAGES = ("pypi", "cargo")


@dataclass(frozen=True)
class Earlier:
    """A new resolution prefers its pins, except those of the `upgraded` packages."""

    lock: ProjectLock
    # In their canonical spelling.
    upgraded: frozenset[str] = frozenset()

    def is_upgraded(self, name: str) -> bool:
        return canonicalize_name(name) in self.upgraded

    def holds_upgraded(self, record: Pinned) -> bool:
        return any(self.is_upgraded(name) for name, _ in versions(record))

    def remaining(self) -> ProjectLock:
        """Without the records that must be resolved again."""
        kinds = ("resolutions", "packages", "served")
        kept = {kind: tuple(it for it in getattr(self.lock, kind) if not self.holds_upgraded(it)) for kind in kinds}
        return msgspec.structs.replace(self.lock, **kept)

    def python(self, wanted: Requirements) -> tuple[PythonPin, ...]:
        """Where resolutions differ on a package, the one that is most like this need decides."""

        def likeness(entry: Resolution) -> tuple[bool, int]:
            had = entry.wanted
            return had.provided == wanted.provided, -len(set(had.requirements) ^ set(wanted.requirements))

        entries = (it for it in self.lock.resolutions if it.wanted.python == wanted.python)
        entries = (it for it in entries if it.wanted.target == wanted.target)
        pins = {pin.name: pin for entry in sorted(entries, key=likeness) for pin in entry.files}
        return tuple(pin for pin in pins.values() if not self.is_upgraded(pin.name))

    def conda(self, part: str, spec: Spec) -> tuple[CondaPin, ...]:
        parts = (it for it in self.lock.packages if (it.name, it.spec.platform) == (part, spec.platform))
        ranked = sorted(parts, key=lambda it: (it.spec == spec, -len({*it.spec.packages} ^ {*spec.packages})))
        pins = {pin.name_version_build[0]: pin for it in ranked for pin in it.packages}
        return tuple(pin for name, pin in pins.items() if not self.is_upgraded(name))

    def served(self, service: str, scope: str, own_keys: Sequence[str]) -> list[ServedPin]:
        """All that a service had pinned in a scope that begins so: for this job, or else for any."""
        records = [it for it in self.lock.served if it.service == service and it.scope.startswith(scope)]
        own = [it for it in records if key_of(it) in own_keys]
        return sorted({pin for record in own or records for pin in record.pins if pin.file})


def key_of(record: Pinned) -> str:
    """What a job's entry calls it. Jobs that run the same commands may still be served different things."""
    return digest(record) if isinstance(record, Served) else record.key


def upgradable(lock: ProjectLock, names: Sequence[str]) -> frozenset[str]:
    """The canonical names of packages, each of which the lock must pin."""
    pinned = pinned_versions(lock)
    for name in (name for name in names if canonicalize_name(name) not in pinned):
        if not lock.jobs:
            raise LockError(f"there is no truewheel.lock in which to upgrade {name}", hint="run: truewheel lock")
        for part in lock.toolchains:
            own = [part.name, *(it for it, _ in versions(part)), *(pin.name for pin in part.wheels)]
            if canonicalize_name(name) in map(canonicalize_name, own):
                hint = "its parts move together, to this truewheel's versions, with `truewheel lock --refresh`"
                raise SettingsError(f"{name} is pinned only as part of the toolchain", hint=hint)
        hint = suggest(name, pinned) if pinned else ""
        if any(part.name.startswith("rust") for part in lock.toolchains):
            hint = f"upgrade a crate of Cargo.lock with `cargo update`; {hint}".rstrip("; ")
        raise SettingsError(f"truewheel.lock pins no package named '{name}'", hint=hint)
    return frozenset(map(canonicalize_name, names))


def pinned_versions(lock: ProjectLock, jobs: Collection[str] | None = None) -> dict[str, set[str]]:
    """By the canonical name of each package, outside the toolchain. By default, for all jobs."""
    keys = {key for name, keys in lock.jobs.items() if jobs is None or name in jobs for key in keys.split()}
    found: dict[str, set[str]] = {}
    records: list[Pinned] = [*lock.resolutions, *lock.packages, *lock.served]
    for record in records:
        for name, version in versions(record) if key_of(record) in keys else ():
            found.setdefault(canonicalize_name(name), set()).add(version)
    return dict(sorted(found.items()))


def versions(record: Pinned) -> Iterator[tuple[str, str]]:
    """The name and the version of each package that it pins."""
    if isinstance(record, Resolution):
        yield from ((pin.name, pin.version) for pin in record.files)
    elif isinstance(record, PartLock):
        yield from ((name, version) for name, version, _ in (pin.name_version_build for pin in record.packages))
    elif record.service in _OF_PACKAGES:
        yield from ((pin.name, pin.version) for pin in record.pins if pin.file)
