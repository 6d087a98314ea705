"""Debian's archive as a fetcher, for what conda-forge lacks. Its files are in the store by their hash."""

import lzma
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from email.message import Message
from email.parser import HeaderParser
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from truewheel.errors import LockError, MachineError
from truewheel.fetch import apt, cpython
from truewheel.fetch.config import read_config, without_user
from truewheel.fetch.fetcher import Fetcher, FetchError
from truewheel.fetch.pinned import fetch_pinned
from truewheel.files import sha256_of
from truewheel.locks.model import FilePin
from truewheel.platforms import BUILD_MACHINE
from truewheel.redaction import keep_private
from truewheel.store.disk import Store

if TYPE_CHECKING:
    from truewheel.fetch.client import Client

VARIABLE = "TRUEWHEEL_DEBIAN_MIRROR"
_NO_ARCHIVE = f"set {VARIABLE} to the address of a mirror of Debian: the folder that holds dists/ and pool/"


@dataclass(frozen=True)
class Wanted:
    suite: str
    name: str
    # Of a source package, only the file that its authors released is taken.
    is_source: bool


class Debian(Fetcher[Wanted, FilePin, FilePin]):
    def __init__(self, store: Store, *, offline: bool = False) -> None:
        self._store = store
        self._offline = offline
        self._indexes: dict[str, str] = {}

    @cached_property
    def origin(self) -> list[str]:
        return list(map(without_user, self._archives))

    def resolve(self, need: Wanted) -> FilePin:
        index = "source/Sources.xz" if need.is_source else f"binary-{BUILD_MACHINE.arch.docker_name}/Packages.xz"
        stanzas = re.findall(
            rf"(?ms)^Package: {re.escape(need.name)}$.*?\n\n", self._index(need.suite, f"main/{index}")
        )
        if not stanzas:
            raise LockError(f"Debian's suite {need.suite} has no package {need.name}")
        date = HeaderParser().parsestr(self._index(need.suite, "Release"))["Date"]
        seen = parsedate_to_datetime(date).strftime("%Y%m%dT%H%M%SZ")
        # The archive also keeps the sources of older versions, for as long as some package was built with them.
        entries = sorted(map(HeaderParser().parsestr, reversed(stanzas)), key=lambda it: bool(it["Extra-Source-Only"]))
        pins = [_pin(need, entry, seen) for entry in entries]
        # A mirror's files may lag behind its index.
        return next(filter(self._is_served, pins), pins[0])

    def _is_served(self, pin: FilePin) -> bool:
        try:
            return bool(self.fetch(msgspec.structs.replace(pin, release="")))
        except FetchError:
            return False

    def fetch(self, pin: FilePin) -> Path:
        def download(file: Path) -> str:
            self._download(list(self._places(pin)), file, pin.file, _hint(pin))
            return sha256_of(file)

        return fetch_pinned(self._store, pin.file, pin.sha256, download, offline=self._offline)

    def probe(self) -> str:
        if not self._archives:
            raise MachineError("apt's settings name no archive, and musllinux and Windows need one", hint=_NO_ARCHIVE)
        self._index("stable", "Release")
        return "it answers"

    def _places(self, pin: FilePin) -> Iterator[str]:
        yield from (f"{archive}/{pin.path}" for archive in self._archives if pin.path)
        if pin.release:
            yield f"{cpython.releases().rstrip('/')}/{pin.release}"

    def _index(self, suite: str, name: str) -> str:
        if (path := f"dists/{suite}/{name}") not in self._indexes:
            with self._store.scratch() as scratch:
                self._download([f"{it}/{path}" for it in self._archives], file := scratch / "index", path, _NO_ARCHIVE)
                content = file.read_bytes()
            self._indexes[path] = f"{(lzma.decompress(content) if name.endswith('.xz') else content).decode()}\n"
        return self._indexes[path]

    def _download(self, places: list[str], path: Path, name: str, hint: str) -> None:
        """From the first place that has it."""
        from truewheel.fetch.client import Request

        if not places:
            raise MachineError(f"cannot download {name}: apt's settings name no archive of Debian", hint=_NO_ARCHIVE)
        label, failures = f"downloading {name}", []
        for url in places:
            request = Request(url, f"download {name}", hint, progress=partial(self._store.observer.transfer, label))
            try:
                with path.open("wb") as file:
                    self._client.download(request, file)
                return
            except FetchError as error:
                failures.append(error)
            finally:
                self._store.observer.transfer(label, 0, 0)
        failures[0].excerpt = "\n".join(it.message for it in failures[1:])
        raise failures[0]

    @cached_property
    def _archives(self) -> list[str]:
        named = os.environ.get(VARIABLE, "").strip()
        named = Path(named).absolute().as_uri() if named and "://" not in named else named
        found = [address.rstrip("/") for address in (*apt.read_archives(), named) if address]
        for address in found:
            keep_private(address)
        return list(dict.fromkeys(found))

    @cached_property
    def _client(self) -> "Client":
        from truewheel.fetch.client import Client

        config = read_config()
        return Client(
            replace(config, proxies=config.proxies | apt.read_proxies()), self._store.observer, self._archives
        )


def _pin(need: Wanted, entry: Message, seen: str) -> FilePin:
    if not need.is_source:
        return FilePin(need.name, entry["Version"], entry["SHA256"], entry["Filename"], seen, size=int(entry["Size"]))
    original = r"(?m)^ *(\w{64}) (\d+) ([^_]+_(\S+)\.orig\.tar\.\w+)$"
    sha256, size, file, version = re.findall(original, entry["Checksums-Sha256"])[0]
    release = cpython.release_path(version.replace("~", "")) if re.fullmatch(r"python3\.\d+", need.name) else ""
    return FilePin(need.name, version, sha256, f"{entry['Directory']}/{file}", seen, release, int(size))


def _hint(pin: FilePin) -> str:
    if not pin.path:
        return f"check the network, or name a mirror of CPython's releases in {cpython.VARIABLE}"
    return (
        f"check the network. Superseded files leave Debian's mirrors, so if this one has, set {VARIABLE} to a snapshot "
        f"archive at {pin.seen}, whose address ends in /archive/debian/{pin.seen}"
    )
