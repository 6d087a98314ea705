"""The store's folders. An entry is complete or absent, so that the store is always safe to delete or to share."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from truewheel.observer import Observer

FORMAT = "v1"


class Store:
    def __init__(self, observer: Observer, top: Path | None = None) -> None:
        self.observer = observer
        self.top = top or Path(os.environ.get("TRUEWHEEL_CACHE") or platformdirs.user_cache_dir("truewheel"))
        self.top = self.top.expanduser().resolve()

    def path(self, kind: str, name: str = "") -> Path:
        return self.top / FORMAT / kind / name

    def folder(self, kind: str, name: str = "") -> Path:
        path = self.path(kind, name)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def ensure(self, kind: str, name: str, fill: Callable[[Path], None]) -> Path:
        """The entry's folder. Whichever thread or process first misses it has `fill` write it, and others wait."""
        entry = self.path(kind, name)
        if not entry.exists():
            with self.lock(f"{kind}-{name}"):
                if not entry.exists():
                    with self.scratch() as scratch:
                        (partial := scratch / "entry").mkdir()
                        fill(partial)
                        partial.rename(self.folder(kind) / name)
        return entry

    def remove(self, entry: Path) -> None:
        with self.scratch() as scratch, suppress(FileNotFoundError):
            entry.rename(scratch / "removed")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder("scratch"), ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        import filelock

        lock = filelock.FileLock(self.folder("locks") / name)
        while True:
            self.observer.check()
            try:
                lock.acquire(timeout=0.2, poll_interval=0.02)
                break
            except filelock.Timeout:
                continue
        try:
            yield
        finally:
            lock.release()
