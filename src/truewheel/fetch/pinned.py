"""Files that the store keeps by the hash that is pinned for them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from truewheel.errors import LockError, MachineError
from truewheel.files import sha256_of
from truewheel.store.disk import Store


def check_download(name: str, entry: Path) -> str:
    return "" if (entry / "file").is_file() and sha256_of(entry / "file") == entry.name else f"it is not {name}"


def fetch_pinned(store: Store, name: str, pinned: str, download: Callable[[Path], str], *, offline: bool) -> Path:
    """`download` writes the file, and returns its SHA-256."""

    def fill(folder: Path) -> None:
        if offline:
            raise MachineError(f"{name} is not in the store", hint="run once without --offline")
        if (sha256 := download(folder / "file")) != pinned:
            raise LockError(
                f"{name} does not have the SHA-256 that is pinned for it",
                excerpt=f"pinned:     {pinned}\ndownloaded: {sha256}",
                hint="the lock was altered, or the server sent other bytes; nothing of them was installed",
            )

    return store.ensure("downloads", pinned, fill, partial(check_download, name)) / "file"
