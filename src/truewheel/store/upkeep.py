"""Measuring the store, and pruning it."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from truewheel.store.disk import Store, start_of

KINDS = {
    "prefixes": "Installed toolchains and packages",
    "conda-packages": "The conda packages that those are linked from",
    "downloads": "Wheels and sdists of requirements",
    "built": "Wheels of requirements that have only an sdist",
    "environments": "Python environments",
    "compiler-cache": "Object files, for each project",
    "results": "Wheels that passed, with their logs",
    "failed": "Sandboxes of failed jobs, for `truewheel shell`",
    "resolutions": "The versions chosen for projects without a lock",
    "conda-index": "conda-forge's index",
    "uv": "Pages of package indexes",
    "skeletons": "The links that make a root",
    "emulation": "Libraries that sandboxes preload",
    "image-files": "Layers of images for cibuildwheel",
    "history": "What each job was last built from",
    "logs": "Logs of locks, failed releases and rebuilds",
}
# Each of these is one entry, which a library fills.
_WHOLE = ("conda-packages", "conda-index", "uv")
# They are fetched again whenever they are used, so pruning always takes them.
_PASSING = ("conda-index", "uv")


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str


@dataclass(frozen=True)
class Pruned:
    removed: list[Entry]
    freed: int
    in_use: list[Entry]


def entries(store: Store, kind: str) -> list[Entry]:
    if not store.path(kind).is_dir():
        return []
    names = [""] if kind in _WHOLE else sorted(name for name in os.listdir(store.path(kind)) if name[0] != ".")
    return [Entry(kind, name) for name in names]


def sizes(store: Store) -> dict[str, int]:
    """On disk. A file that several entries link to counts for the first kind."""
    seen: set[int] = set()
    found = dict.fromkeys(KINDS, 0)
    for kind in KINDS:
        for status in _statuses([store.path(kind)]):
            found[kind] += status.st_blocks * 512 * (status.st_ino not in seen)
            seen.add(status.st_ino)
    return found


def prune(store: Store, seconds_unused: int, *, dry_run: bool) -> Pruned:
    """It never waits for a run, and takes nothing that one has touched."""
    with store.scratch() as trash:
        with store.guard(fcntl.LOCK_EX):
            others = [name for name in os.listdir(store.path("scratch")) if name != trash.name and store.is_live(name)]
            oldest_run = min(map(start_of, others), default=time.time_ns())
            ages = {it: store.last_use(it.kind, it.name) for kind in KINDS for it in entries(store, kind)}
            limit = time.time_ns() - seconds_unused * 10**9
            old = [it for it, used in ages.items() if used <= limit or it.kind in _PASSING]
            removed = [it for it in old if ages[it] < oldest_run]
            places = [store.path(it.kind, it.name) for it in removed]
            if not dry_run:
                places = [path.rename(trash / str(number)) for number, path in enumerate(places)]
                for name in (f"{it.kind}-{it.name}" for it in removed):
                    store.path("used", name).unlink(missing_ok=True)
                    store.path("seals", name).unlink(missing_ok=True)
        return Pruned(removed, _freed(places), [it for it in old if ages[it] >= oldest_run])


def _freed(places: Iterable[Path]) -> int:
    """A file's room comes free only with its last link."""
    links: dict[int, int] = {}
    total = 0
    for status in _statuses(places):
        links[status.st_ino] = links.get(status.st_ino, 0) + 1
        total += status.st_blocks * 512 * (links[status.st_ino] == status.st_nlink)
    return total


def _statuses(places: Iterable[Path]) -> Iterator[os.stat_result]:
    for place in places:
        below = (os.path.join(parent, name) for parent, _, names in os.walk(place) for name in names)
        for path in [str(place)] if place.is_file() else below:
            try:
                yield os.lstat(path)
            except FileNotFoundError:
                continue
