"""Finding and downloading files on the package indexes that uv's or pip's variables name."""

import hashlib
import logging
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast
from urllib.parse import quote

import httpx2
import unearth
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import Fetcher, PyPIClient

from truewheel.errors import MachineError
from truewheel.observer import Observer
from truewheel.store import network

HINT = "check the network, and uv's or pip's index variables"
# uv is to resolve what truewheel asks, whatever else the user has told it. How to reach an index still counts.
_OTHER_UV_SETTING = re.compile(r"UV_(?!INDEX_(?!URL)|HTTP_|KEYRING_|NATIVE_TLS|SYSTEM_CERTS|EXCLUDE_NEWER)")
_T = TypeVar("_T")

# It warns of each index that lacks a package, which is the normal case with several.
logging.getLogger("unearth").setLevel(logging.ERROR)


def _variable(*names: str, separators: str = r"\s+") -> list[str]:
    value = next(filter(None, map(os.environ.get, names)), "")
    return [word for word in re.split(separators, value) if word]


class Index:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._no_index = os.environ.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on")
        default = _variable("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
        extra = _variable("UV_INDEX") + _variable("UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL")
        self._indexes = list(map(_absolute, [*extra, *(default or [unearth.PackageFinder().sources[0]["url"]])]))
        links = _variable("UV_FIND_LINKS", separators=",") or _variable("PIP_FIND_LINKS")
        # pip passes over a folder that does not exist, and uv would stop.
        self._links = [link if "://" in link else os.path.abspath(link) for link in links if _exists(link)]
        self._trusted = _variable("UV_INSECURE_HOST", "PIP_TRUSTED_HOST")

        urls = [] if self._no_index else list(map(_with_credentials, self._indexes))
        self._client = PyPIClient(
            trusted_hosts=[host.rpartition("://")[2].rstrip("/") for host in self._trusted],
            timeout=network.seconds_of_silence(),
            follow_redirects=True,
            event_hooks={"response": [_raise_if_busy]},
        )
        self._client.auth = MultiDomainBasicAuth(prompting=False, index_urls=urls)
        # The order in which uv looks.
        fetcher = cast("Fetcher", self._client)
        self._finder = unearth.PackageFinder(fetcher, ignore_compatibility=True, respect_source_order=True)
        self._finder.sources = []
        for link in self._links:
            self._finder.add_find_links(link)
        for url in urls:
            self._finder.add_index_url(url)

    def uv_variables(self) -> dict[str, str]:
        """The environment for uv. Addresses may hold passwords, so they stay off its command line."""
        env = {name: value for name, value in os.environ.items() if not _OTHER_UV_SETTING.match(name)}
        chosen = {
            "UV_DEFAULT_INDEX": self._indexes[-1],
            "UV_INDEX": " ".join(self._indexes[:-1]),
            "UV_INSECURE_HOST": " ".join(self._trusted),
            "UV_HTTP_TIMEOUT": str(network.seconds_of_silence()),
        }
        return env | {name: value for name, value in chosen.items() if value}

    def uv_arguments(self) -> list[str]:
        return [*["--no-index"] * self._no_index, *(f"--find-links={link}" for link in self._links)]

    def files(self, name: str) -> list[unearth.Package]:
        return self._retry(f"look up {name}", lambda: list(self._finder.find_all_packages(name, allow_yanked=True)))

    def probe(self) -> str:
        if not self.files("installer"):
            raise MachineError("no package index has the packages that builds need, such as installer", hint=HINT)
        return "it answers"

    def download(self, link: unearth.Link, path: Path) -> str:
        """Returns the file's SHA-256."""
        return self._retry(f"download {link.filename}", lambda: self._download(link, path))

    def _download(self, link: unearth.Link, path: Path) -> str:
        sha256, label, total = hashlib.sha256(), f"downloading {link.filename}", 0
        try:
            with self._client.get_stream(link.normalized) as response, path.open("wb") as file:
                response.raise_for_status()
                total = int(response.headers.get("Content-Length", 0))
                for chunk in response.iter_bytes(1 << 18):
                    self._observer.check()
                    sha256.update(chunk)
                    file.write(chunk)
                    self._observer.transfer(label, file.tell(), total)
        finally:
            self._observer.transfer(label, total, total)
        return sha256.hexdigest()

    def _retry(self, action: str, attempt: Callable[[], _T]) -> _T:
        for failures in range(network.ATTEMPTS):
            time.sleep(failures)
            self._observer.check()
            try:
                return self._observer.wait_for(attempt)
            except httpx2.HTTPStatusError as error:
                problem = f"the index answers {error.response.status_code}"
            except httpx2.HTTPError as error:
                problem = network.redact(str(error)) or type(error).__name__
        raise MachineError(f"cannot {action}: {problem} ({network.ATTEMPTS} attempts)", hint=HINT)


def _exists(link: str) -> bool:
    return "://" in link or os.path.exists(link)


def _raise_if_busy(response: httpx2.Response) -> None:
    """unearth would take a server's error for an index without the package."""
    if response.is_server_error:
        response.raise_for_status()


def _absolute(index: str) -> str:
    """uv runs in another folder."""
    name, address = _named(index)
    return index if "://" in address else f"{name}{'=' * bool(name)}{Path(address).absolute().as_uri()}"


def _named(index: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w.-]+)=(.+)", index)
    return (match[1], match[2]) if match else ("", index)


def _with_credentials(index: str) -> str:
    """uv's `NAME=URL` form takes them from variables of that name. unearth sends a lone token only with a colon."""
    name, address = _named(index)
    prefix = f"UV_INDEX_{re.sub(r'[.-]', '_', name).upper()}"
    user, password = (quote(os.environ.get(f"{prefix}_{it}", ""), safe="") for it in ("USERNAME", "PASSWORD"))
    if name and (user or password):
        return re.sub(r"://([^/]*@)?", f"://{user}:{password}@", address, count=1)
    return re.sub(r"://([^/:@]+)@", r"://\1:@", address)
