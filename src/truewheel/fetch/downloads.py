"""Files at addresses that a build names. They come without credentials, from listed hosts alone, and within limits."""

import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from truewheel.errors import JobError, LockError, MachineError
from truewheel.fetch.config import read_config
from truewheel.fetch.fetcher import FetchError, Unreachable
from truewheel.files import sha256_of
from truewheel.hosts import entries_for, host_of, why_forbidden
from truewheel.limits import MOST_DOWNLOAD, MOST_DOWNLOADED
from truewheel.store.disk import Store

if TYPE_CHECKING:
    from truewheel.fetch.client import Client, Response

NEW_BYTES = "If the change is meant, run `truewheel lock --refresh`, or build with --refresh if there is no lock"


class NotListed(Exception):
    """An address, or the one that it redirects to, is not on a listed host."""

    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self.host = host_of(url)
        except ValueError:
            # No setting would allow it.
            self.host = ""


class Forbidden(Exception):
    """A listed host that is not asked. The list may be a stranger's, who must not read what only this machine can."""


@dataclass(frozen=True)
class Download:
    sha256: str
    headers: Mapping[str, str]


class Downloader:
    """One lasts for a phase of a job, and the limits hold for all that it fetches."""

    def __init__(self, store: Store, hosts: Collection[str], *, offline: bool) -> None:
        self.store = store
        self.hosts = hosts
        self.offline = offline
        # The address of each request so far, redirects included.
        self.visited: list[str] = []
        self._bytes = 0

    def check(self, url: str) -> None:
        try:
            is_listed = any(entry in self.hosts for entry in entries_for(url))
        except ValueError:
            is_listed = False
        if not is_listed:
            raise NotListed(url)

    def resolve(self, url: str) -> Download:
        """What is at the address today. The store then has it."""
        with self.store.scratch() as scratch:
            with (path := scratch / "file").open("wb") as file:
                response = self.request(url, file)
            sha256 = sha256_of(path)
            self.store.ensure("downloads", sha256, lambda folder: path.rename(folder / "file"), _damage)
        return Download(sha256, response.headers)

    def fetch(self, url: str, sha256: str) -> Path:
        def fill(folder: Path) -> None:
            if self.offline:
                raise MachineError(f"{url} is not in the store", hint="run once without --offline")
            with (folder / "file").open("wb") as file:
                self.request(url, file)
            if (found := sha256_of(folder / "file")) != sha256:
                raise LockError(
                    f"{url} does not have the SHA-256 that is pinned for it",
                    excerpt=f"pinned:     {sha256}\ndownloaded: {found}",
                    hint=f"the server sent other bytes, and the build got none of them. {NEW_BYTES}",
                )

        return self.store.ensure("downloads", sha256, fill, _damage) / "file"

    def trace(self, url: str) -> None:
        """It raises `NotListed` if the address leads to such a host today."""
        if not self.offline:
            with suppress(FetchError, Forbidden), tempfile.TemporaryFile() as nowhere:
                self.request(url, nowhere)

    def request(
        self, url: str, file: IO[bytes], headers: Mapping[str, str] | None = None, body: bytes | None = None
    ) -> "Response":
        """Only truewheel's own git sends a `body`."""
        from truewheel.fetch.client import Request

        hint = "check the address, the network and any proxy"
        method, progress = "GET" if body is None else "POST", partial(self._count, url, self._bytes)
        request = Request(url, f"download {url}", hint, headers, method, progress, body, self._visit)
        try:
            response = self._client.download(request, file)
        except FetchError as error:
            if error.status in (401, 403):
                error.hint = "a build's downloads are made without credentials"
            raise
        if response.status >= 300:
            raise Unreachable(f"cannot download {url}: its server answers {response.status}", hint=hint)
        return response

    def _visit(self, url: str) -> None:
        self.check(url)
        if why := why_forbidden(url, self.hosts):
            raise Forbidden(why)
        self.visited.append(url)

    def _count(self, url: str, before: int, done: int, total: int) -> None:
        self._bytes = before + done
        if max(done, total) > MOST_DOWNLOAD:
            raise JobError(f"{url} is larger than {MOST_DOWNLOAD >> 30} GiB, which is the limit for a download")
        if self._bytes > MOST_DOWNLOADED:
            raise JobError(f"its commands downloaded more than {MOST_DOWNLOADED >> 30} GiB, which is the limit")

    @cached_property
    def _client(self) -> "Client":
        from truewheel.fetch.client import Client

        config = replace(read_config(), client_certificate="", trusted_hosts=())
        return Client(config, self.store.observer, is_anonymous=True)


def _damage(entry: Path) -> str:
    return "" if (entry / "file").is_file() and sha256_of(entry / "file") == entry.name else "it has other bytes"
