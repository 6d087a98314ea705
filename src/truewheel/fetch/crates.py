"""Cargo's registry as a fetcher. Each crate is in the store by its hash, with an entry made from its own manifest."""

import tarfile
import threading
import tomllib
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from truewheel.errors import JobError, LockError, MachineError
from truewheel.fetch.config import read_config, without_user
from truewheel.fetch.crates_config import Registry, read_registry
from truewheel.fetch.crates_manifest import Entry, Locked, entry_of, locked_packages, page_path
from truewheel.fetch.fetcher import Fetcher, NotFound, Refused, Unreachable
from truewheel.files import sha256_of
from truewheel.limits import MOST_TOML
from truewheel.locks.model import ServedPin
from truewheel.store.buckets import BUCKETS
from truewheel.store.disk import Store

if TYPE_CHECKING:
    from truewheel.fetch.client import Client

_MOST_BYTES = 1 << 30
_CRATE, _ENTRY = "file", "entry.json"
_HINT = "check the network, and the config.toml of your CARGO_HOME"
# What reading a file raises if it is not what cargo would write.
MALFORMED = (KeyError, TypeError, AttributeError, ValueError, RecursionError, msgspec.ValidationError)
_UNREADABLE = (*MALFORMED, tarfile.TarError, EOFError, zlib.error)


class _IndexConfig(msgspec.Struct):
    dl: str


class Crates(Fetcher[str, list[Entry], ServedPin]):
    def __init__(self, store: Store, cargo: Callable[[], Path], *, offline: bool = False) -> None:
        """`cargo` gives the locked program, which knows the default registry."""
        self._store = store
        self._cargo = cargo
        self._offline = offline
        self._opened: tuple[Registry, Client] | None = None
        self._lock = threading.Lock()

    @property
    def origin(self) -> str:
        return without_user(self._open()[0].index)

    def resolve(self, need: str) -> list[Entry]:
        """Every version of the crate of this name. The choice is left to the sandbox's cargo."""
        from truewheel.fetch.client import Request

        registry, client = self._open()
        request = Request(f"{registry.index}/{page_path(need)}", f"look up the crate {need}", _HINT)
        try:
            _, page = client.read(replace(request, headers={"Accept-Encoding": "gzip"}, progress=_limit(need)))
        except NotFound:
            return []
        entries = []
        for line in page.splitlines():
            # cargo, too, passes over lines of a format that it does not know.
            with suppress(msgspec.DecodeError):
                entries.append(msgspec.json.decode(line, type=Entry))
        return [entry for entry in entries if entry.name.lower() == need and entry.cksum]

    def has(self, pin: ServedPin) -> bool:
        return self._store.path("crates", _name(pin)).exists()

    def fetch(self, pin: ServedPin) -> Path:
        return self._store.ensure("crates", _name(pin), lambda folder: self._fill(pin, folder)) / _CRATE

    def entry(self, pin: ServedPin) -> Entry:
        """An index may change its entries, and they decide the features that a crate is compiled with."""
        entry = msgspec.json.decode(self.fetch(pin).with_name(_ENTRY).read_bytes(), type=Entry)
        if entry.pin != pin:
            raise LockError(f"the SHA-256 that is pinned for {pin.file} is that of {entry.pin.file}")
        return entry

    def own_lock(self, pin: ServedPin) -> list[Locked]:
        """What `cargo install --locked` builds the crate with."""
        with suppress(*_UNREADABLE):
            return locked_packages(_read_member(self.fetch(pin), "Cargo.lock"))
        return []

    def probe(self) -> str:
        # The index and the server of its files are often different hosts.
        for entry in self.resolve("itoa")[-1:]:
            with self._store.scratch() as scratch:
                self._fill(entry.pin, scratch)
        return "it answers"

    def _fill(self, pin: ServedPin, folder: Path) -> None:
        if self._offline:
            raise MachineError(f"{pin.file} is not in the store", hint="run once without --offline")
        from truewheel.fetch.client import Request

        registry, client = self._open()
        with (folder / _CRATE).open("wb") as file:
            address = _address(registry.downloads, pin)
            client.download(Request(address, f"download {pin.file}", _HINT, progress=_limit(pin.file)), file)
        if (sha256 := sha256_of(folder / _CRATE)) != pin.sha256:
            raise LockError(
                f"{pin.file} does not have the SHA-256 that is pinned for it",
                excerpt=f"pinned:     {pin.sha256}\ndownloaded: {sha256}",
                hint="a lock was altered, or the registry sent other bytes; nothing of them was used",
            )
        try:
            entry = entry_of(_read_member(folder / _CRATE, "Cargo.toml"), sha256)
        except _UNREADABLE:
            raise JobError(f"{pin.file} has no Cargo.toml that can be read") from None
        (folder / _ENTRY).write_bytes(msgspec.json.encode(entry))

    def _open(self) -> tuple[Registry, "Client"]:
        with self._lock:
            self._opened = self._opened or self._connect(read_registry(self._cargo))
            return self._opened

    def _connect(self, registry: Registry) -> tuple[Registry, "Client"]:
        from truewheel.fetch.client import Client, Request

        config = read_config()
        proxies = dict.fromkeys(("http", "https"), registry.proxy) if registry.proxy else config.proxies
        config = replace(config, proxies=proxies, ca_bundles=(*config.ca_bundles, *filter(None, [registry.ca_bundle])))
        client = Client(config, self._store.observer, [registry.index])
        if registry.downloads:
            return registry, client
        if registry.token:
            client.authorize(registry.index, registry.token)
        try:
            _, body = client.read(Request(f"{registry.index}/config.json", "reach cargo's registry", _HINT))
            return replace(registry, downloads=msgspec.json.decode(body, type=_IndexConfig).dl), client
        except Refused as error:
            error.hint = "give its token with `cargo login`, or in CARGO_REGISTRIES_<NAME>_TOKEN"
            raise
        except msgspec.DecodeError:
            raise Unreachable("cannot reach cargo's registry: its config.json is not valid", hint=_HINT) from None


def _name(pin: ServedPin) -> str:
    return f"{BUCKETS['crates'].version}-{pin.sha256}"


def _limit(name: str) -> Callable[[int, int], None]:
    def check(done: int, total: int) -> None:
        if max(done, total) > _MOST_BYTES:
            raise JobError(f"{name} is larger than {_MOST_BYTES >> 20:,} MiB, which is the limit")

    return check


def _address(template: str, pin: ServedPin) -> str:
    prefix = page_path(pin.name).rpartition("/")[0]
    values = {"crate": pin.name, "version": pin.version, "prefix": prefix, "lowerprefix": prefix.lower()}
    address = template
    for marker, value in (values | {"sha256-checksum": pin.sha256}).items():
        address = address.replace(f"{{{marker}}}", value)
    return address if address != template else f"{template.rstrip('/')}/{pin.name}/{pin.version}/download"


def _read_member(crate: Path, name: str) -> dict[str, Any]:
    with tarfile.open(crate, "r|gz") as archive:
        for member in archive:
            is_it = member.name.partition("/")[2].lower() == name.lower() and member.isfile()
            if is_it and member.size <= MOST_TOML and (file := archive.extractfile(member)):
                return tomllib.loads(file.read().decode("utf-8-sig"))
    raise KeyError(name)
