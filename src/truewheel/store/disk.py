"""The store's folders. An entry is complete or absent, so that the store is always safe to delete or to share.

A run holds a lock on its folder of `scratch`, whose name begins with the time, and marks each entry as it takes it.
So a folder without a lock is a killed run's, and an entry whose mark is older than every run is not in use.
"""

import fcntl
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from truewheel.errors import MachineError, explained
from truewheel.files import remove_tree
from truewheel.observer import Observer
from truewheel.store import checksums, marker
from truewheel.store.buckets import Bookkeeping, Kind

FORMAT = "v1"
_SECONDS_UNSAID = 0.2


class Store:
    def __init__(self, observer: Observer, top: Path | None = None) -> None:
        self.observer = observer
        named = os.environ.get("TRUEWHEEL_CACHE") or platformdirs.user_cache_dir("truewheel")
        self.top = top or Path(os.path.expanduser(named)).resolve()
        # The name of this run's outermost scratch folder.
        self.owner = ""
        self._whole: set[Path] = set()
        self._looking: dict[Path, threading.Thread] = {}
        self._is_marked = False

    def path(self, kind: Kind | Bookkeeping, name: str = "") -> Path:
        return self.top / FORMAT / kind / name

    def folder(self, kind: Kind, name: str = "") -> Path:
        """One that is filled piece by piece, such as a compiler cache."""
        self.mark(kind, name)
        return self._made(kind, name)

    def mark(self, kind: Kind, name: str = "") -> Path:
        """Keeps `prune` from the entry for as long as this run lasts."""
        with self.guard(fcntl.LOCK_SH):
            (mark := self._made("used") / f"{kind}-{name}").touch()
            os.utime(mark, ns=(now := time.time_ns(), now))
        return self.path(kind, name)

    def last_use(self, kind: Kind, name: str) -> int:
        """In nanoseconds."""
        mark = self.path("used", f"{kind}-{name}")
        return (mark if mark.exists() else self.path(kind, name)).lstat().st_mtime_ns

    def ensure(
        self, kind: Kind, name: str, fill: Callable[[Path], object], check: Callable[[Path], str] | None = None
    ) -> Path:
        """The entry's folder. Whichever thread or process first misses it has `fill` write it, and others wait.

        A damaged entry counts as missing. `check` says what is wrong with one; without it, it gets checksums.
        """
        entry, listing = self.path(kind, name), self.path("seals", f"{kind}-{name}")
        if entry in self._looking:
            self._looking[entry].join()
        if entry in self._whole:
            return entry
        self.mark(kind, name)

        def damage() -> str:
            return "missing" if not entry.exists() else check(entry) if check else checksums.find_damage(listing, entry)

        if damage():
            with self.lock(f"{kind}-{name}"):
                if problem := damage():
                    if entry.exists() and (check or listing.exists()):
                        self.observer.note(f"{entry} is damaged ({problem}), so it is made again")
                    self.remove(entry)
                    with self.scratch() as scratch:
                        (partial := scratch / "entry").mkdir()
                        fill(partial)
                        if not check:
                            checksums.write_checksums(listing, partial)
                        partial.rename(self._made(kind) / name)
        self._whole.add(entry)
        return entry

    def look_over(self, kind: Kind, names: Iterable[str]) -> None:
        """Begins what takes the time of `ensure` when all is well. The entries must be those that get checksums."""

        def look(name: str) -> None:
            with suppress(OSError, MachineError):
                entry, listing = self.mark(kind, name), self.path("seals", f"{kind}-{name}")
                if not checksums.find_damage(listing, entry):
                    self._whole.add(entry)

        for name in names:
            if (entry := self.path(kind, name)) not in self._whole and entry.exists():
                self._looking[entry] = thread = threading.Thread(target=look, args=(name,), daemon=True)
                thread.start()

    def remove(self, entry: Path) -> None:
        self._whole.discard(entry)
        if entry.exists():
            with self.scratch() as scratch, suppress(FileNotFoundError):
                entry.rename(scratch / "removed")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        is_outermost = not self.owner
        if is_outermost:
            self.sweep()
        with ExitStack() as stack:
            with self.guard(fcntl.LOCK_SH):
                folder = Path(tempfile.mkdtemp(prefix=f"{time.time_ns()}-", dir=self._made("scratch")))
                stack.enter_context(_flock(folder, fcntl.LOCK_SH))
            self.owner = self.owner or folder.name
            try:
                yield folder
            finally:
                self.owner = "" if is_outermost else self.owner
                remove_tree(folder)

    def is_live(self, owner: str) -> bool:
        """Whether the run that made this scratch folder still runs."""
        try:
            with _flock(self.path("scratch", owner), fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
        except FileNotFoundError:
            return False
        except (BlockingIOError, PermissionError):
            return True

    def sweep(self) -> None:
        """Clear away what killed runs have left."""
        with self.guard(fcntl.LOCK_EX):
            abandoned = [name for name in self.runs() if not self.is_live(name)]
        for name in abandoned:
            remove_tree(self.path("scratch", name))

    def runs(self) -> list[str]:
        """The names of the scratch folders."""
        return [path.name for path in self.path("scratch").glob("*") if marker.SCRATCH.fullmatch(path.name)]

    @contextmanager
    def guard(self, how: int) -> Iterator[None]:
        """Shared while something is claimed, and exclusive while someone looks at the claims. It is held briefly."""
        with _flock(self._made("locks"), how):
            yield

    @contextmanager
    def lock(self, name: str, waiting: str = "") -> Iterator[None]:
        """`waiting` is said once, if another process holds it."""
        with (self._made("locks") / name).open("a") as file:
            since = time.monotonic()
            while not _try_lock(file.fileno()):
                self.observer.token.check()
                if waiting and time.monotonic() - since > _SECONDS_UNSAID:
                    self.observer.note(waiting)
                    waiting = ""
                time.sleep(0.02)
            self.observer.token.check()
            yield

    def _made(self, kind: Kind | Bookkeeping, name: str = "") -> Path:
        try:
            if not self._is_marked:
                marker.mark_store(self.top / FORMAT)
                self._is_marked = True
            (path := self.path(kind, name)).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            hint = explained(error).hint or "name a folder that you can write to in TRUEWHEEL_CACHE"
            raise MachineError(f"cannot write to the store, {self.top}: {error.strerror}", hint=hint) from None
        return path


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _flock(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
