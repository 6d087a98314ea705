"""Measuring the store, and pruning it."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from truewheel.store.buckets import BUCKETS, ENTRY, Kind
from truewheel.store.disk import FORMAT, Store
from truewheel.store.marker import require_store


@dataclass(frozen=True)
class Entry:
    kind: Kind
    name: str


@dataclass(frozen=True)
class Pruned:
    removed: list[Entry]
    freed: int
    in_use: list[Entry]


def entries(store: Store, kind: Kind) -> list[Entry]:
    if not store.path(kind).is_dir():
        return []
    names = [""] if BUCKETS[kind].is_whole else sorted(filter(ENTRY.fullmatch, os.listdir(store.path(kind))))
    return [Entry(kind, name) for name in names]


def sizes(store: Store) -> dict[Kind, int]:
    """On disk. A file that several entries link to counts for the first kind."""
    seen: set[int] = set()
    found = dict.fromkeys(BUCKETS, 0)
    for kind in BUCKETS:
        for status in _statuses([store.path(kind)]):
            found[kind] += 0 if status.st_ino in seen else status.st_blocks * 512
            seen.add(status.st_ino)
    return found


def prune(store: Store, seconds_unused: int, *, dry_run: bool) -> Pruned:
    """It never waits for a run, and takes nothing that one has touched."""
    require_store(store.top / FORMAT)
    is_empty = not store.runs() and not any(entries(store, kind) for kind in BUCKETS)
    if dry_run or is_empty:
        removed, in_use = _choose(store, seconds_unused, "")
        return Pruned(removed, _freed(store.path(it.kind, it.name) for it in removed), in_use)
    with store.scratch() as trash:
        with store.guard(fcntl.LOCK_EX):
            removed, in_use = _choose(store, seconds_unused, trash.name)
            for number, entry in enumerate(removed):
                store.path(entry.kind, entry.name).rename(trash / str(number))
                store.path("used", f"{entry.kind}-{entry.name}").unlink(missing_ok=True)
                store.path("seals", f"{entry.kind}-{entry.name}").unlink(missing_ok=True)
        return Pruned(removed, _freed([trash]), in_use)


def _choose(store: Store, seconds_unused: int, own_run: str) -> tuple[list[Entry], list[Entry]]:
    """The old entries that no run is using, and those that one may be."""
    starts = (int(name.partition("-")[0]) for name in store.runs() if name != own_run and store.is_live(name))
    oldest_run = min(starts, default=time.time_ns())
    ages = {it: store.last_use(it.kind, it.name) for kind in BUCKETS for it in entries(store, kind)}
    limit = time.time_ns() - seconds_unused * 10**9
    old = [it for it, used in ages.items() if used <= limit or BUCKETS[it.kind].is_passing]
    return [it for it in old if ages[it] < oldest_run], [it for it in old if ages[it] >= oldest_run]


def _freed(places: Iterable[Path]) -> int:
    """A file's room comes free only with its last link."""
    links: dict[int, int] = {}
    total = 0
    for status in _statuses(places):
        links[status.st_ino] = links.get(status.st_ino, 0) + 1
        total += status.st_blocks * 512 if links[status.st_ino] == status.st_nlink else 0
    return total


def _statuses(places: Iterable[Path]) -> Iterator[os.stat_result]:
    for place in places:
        below = (os.path.join(parent, name) for parent, _, names in os.walk(place) for name in names)
        for path in [str(place)] if place.is_file() else below:
            try:
                yield os.lstat(path)
            except FileNotFoundError:
                continue
