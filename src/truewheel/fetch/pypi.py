"""Python's package indexes as a fetcher. Wheels and sdists are in the store by their hash."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from truewheel.fetch.config import Config, newest_upload, read_config, without_user
from truewheel.fetch.fetcher import Fetcher
from truewheel.fetch.pinned import check_download, fetch_pinned
from truewheel.indexes import PUBLIC, Index
from truewheel.locks import toolchains
from truewheel.locks.model import VERSION, PythonPin, Requirements, Resolution
from truewheel.store.disk import Store

if TYPE_CHECKING:
    from truewheel.fetch.finder import File, Finder


@dataclass(frozen=True)
class Need:
    wanted: Requirements
    # The interpreter's whole version.
    python_version: str
    # Makes the wheel of an sdist, in a sandbox. Only that tells what the sdist requires.
    build: Callable[[PythonPin], Path]
    # These move only if they must.
    preferred: tuple[PythonPin, ...] = ()


class PyPI(Fetcher[Need, Resolution, PythonPin]):
    def __init__(self, store: Store, projects: tuple[Index, ...] = (), *, offline: bool = False) -> None:
        """`projects` are the indexes that the project names."""
        self._store = store
        self._projects = projects
        self._offline = offline
        self._finder: Finder | None = None
        self._hashes: dict[File, str] = {}
        self._lock = threading.Lock()

    @cached_property
    def origin(self) -> object:
        indexes = [replace(index, url=without_user(index.url).rstrip("/")) for index in self._indexes]
        return indexes, self.config.strategy, self.config.exclude_newer

    def resolve(self, need: Need) -> Resolution:
        from truewheel.fetch.resolver import Resolver

        with self._store.scratch() as scratch:
            return Resolution(VERSION, need.wanted, Resolver(need, self, self._store, scratch).resolve())

    def offers(self, name: str) -> list["File"]:
        """Every file that an installer may choose from, with the best place's first."""
        files = [file for files in self.finder.offers(name) for file in files]
        if not self.config.exclude_newer:
            return files
        limit = newest_upload(self.config.exclude_newer, datetime.now(UTC))
        return [it for it in files if it.link.is_file or (it.link.upload_time and it.link.upload_time <= limit)]

    def pin(self, file: "File") -> PythonPin:
        """A file whose hash the index does not give is downloaded for it."""
        if not file.sha256 and file not in self._hashes:
            with self._store.scratch() as scratch:
                sha256 = self.finder.download(file.link, path := scratch / "file")
                check = partial(check_download, file.link.filename)
                self._store.ensure("downloads", sha256, lambda folder: path.rename(folder / "file"), check)
            self._hashes[file] = sha256
        return PythonPin(file.name, file.link.filename, file.sha256 or self._hashes[file])

    def fetch(self, pin: PythonPin) -> Path:
        def download(file: Path) -> str:
            return self.finder.download(self.finder.locate(pin), file)

        return fetch_pinned(self._store, pin.file, pin.sha256, download, offline=self._offline)

    def probe(self) -> str:
        # The index and the server of its files are often different hosts.
        installer = next(pin for pin in toolchains.read_lock("frontend").wheels if pin.name == "installer")
        with self._store.scratch() as scratch:
            self.finder.download(self.finder.locate(installer), scratch / "file")
        return "it answers"

    def indexes_to_send(self) -> tuple[Index, ...]:
        """For another machine, which would otherwise seek private packages on the public index.

        It takes them as a project's, and has its own credentials.
        """
        urls = {index.url for index in self._projects}
        return tuple(
            replace(index, url=index.url if index.url in urls else without_user(index.url), is_ordered=False)
            for index in self._indexes
            if index.url != PUBLIC
        )

    @property
    def finder(self) -> "Finder":
        from truewheel.fetch.client import Client
        from truewheel.fetch.finder import Finder

        with self._lock:
            if not self._finder:
                client = Client(self.config, self._store.observer, [index.url for index in self._projects])
                self._finder = Finder(self._indexes, self.config.strategy, client, self._store.observer)
            return self._finder

    @cached_property
    def config(self) -> Config:
        return read_config()

    @cached_property
    def _indexes(self) -> list[Index]:
        return order_indexes(self.config, self._projects)


def order_indexes(config: Config, projects: tuple[Index, ...]) -> list[Index]:
    """Flat ones, the user's extra indexes, the project's indexes, and last the default one."""
    *extra, default = config.indexes
    # Where both use a name, it means the user's address, which alone gets that name's credentials.
    users = {index.name: index.url for index in reversed(config.indexes) if index.name}
    if config.overrides_uv_default:
        projects = tuple(it for it in projects if it.packages or not (it.is_default and it.is_ordered))
    theirs = [replace(index, url=users.get(index.name, index.url), is_ordered=False) for index in projects]
    is_replaced = default.url == PUBLIC and any(index.is_default for index in theirs)
    listed = [*extra, *sorted(theirs, key=lambda index: index.is_default), *([] if is_replaced else [default])]
    usable = (index for index in listed if (index.is_flat or not config.no_index) and not _is_absent_folder(index))
    return sorted(usable, key=lambda index: not index.is_flat)


def _is_absent_folder(index: Index) -> bool:
    """pip passes over it, so images name such a folder whether or not they fill it."""
    return index.is_flat and index.url.startswith("file:") and not index.path.exists()
