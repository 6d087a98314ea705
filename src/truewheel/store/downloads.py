"""Wheels and sdists in the store, by their hash."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from truewheel.errors import LockError, MachineError
from truewheel.files import sha256_of
from truewheel.locks.model import PythonPin
from truewheel.store.disk import Store

if TYPE_CHECKING:
    import unearth

    from truewheel.store.index import Index


class Downloads:
    def __init__(self, store: Store, *, offline: bool) -> None:
        self._store = store
        self._offline = offline
        self._links: dict[PythonPin, unearth.Link] = {}

    @cached_property
    def index(self) -> "Index":
        from truewheel.store.index import Index

        return Index(self._store.observer)

    def pin(self, name: str, link: "unearth.Link") -> PythonPin:
        sha256 = (link.hash_option or {}).get("sha256", [""])[0]
        if not sha256:
            with self._store.scratch() as scratch:
                sha256 = self.index.download(link, scratch / "file")
        pin = PythonPin(name, link.filename, sha256)
        self._links[pin] = link
        return pin

    def fetch(self, pin: PythonPin) -> Path:
        def fill(folder: Path) -> None:
            if self._offline:
                raise MachineError(f"{pin.file} is not in the store", hint="run once without --offline")
            if (sha256 := self.index.download(self._links.get(pin) or self._find(pin), folder / "file")) != pin.sha256:
                raise LockError(
                    f"{pin.file} does not have the SHA-256 that is pinned for it",
                    excerpt=f"pinned:     {pin.sha256}\ndownloaded: {sha256}",
                    hint="the lock was altered, or the index sent other bytes; nothing of them was installed",
                )

        def check(entry: Path) -> str:
            is_whole = (entry / "file").is_file() and sha256_of(entry / "file") == pin.sha256
            return "" if is_whole else f"it is not {pin.file}"

        return self._store.ensure("downloads", pin.sha256, fill, check) / "file"

    def _find(self, pin: PythonPin) -> "unearth.Link":
        links = [package.link for package in self.index.files(pin.name) if package.link.filename == pin.file]
        if not links:
            raise MachineError(f"no package index has {pin.file}", hint="check uv's or pip's index variables")
        return next((link for link in links if pin.sha256 in (link.hash_option or {}).get("sha256", [])), links[0])
