"""Which index a package comes from, and the files that it has there."""

import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import unearth
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from unearth import Link
from unearth.collector import IndexPage, parse_html_page, parse_json_response

from truewheel.errors import MachineError, SettingsError
from truewheel.fetch.client import Client, Request
from truewheel.fetch.config import without_user
from truewheel.fetch.fetcher import FetchError, NotFound, Unreachable
from truewheel.files import sha256_of
from truewheel.indexes import PUBLIC, Index
from truewheel.locks import toolchains
from truewheel.locks.model import PythonPin
from truewheel.observer import Observer

JSON_PAGE = "application/vnd.pypi.simple.v1+json"
_PAGE_HEADERS = {
    "Accept": f"{JSON_PAGE}, application/vnd.pypi.simple.v1+html; q=0.1, text/html; q=0.01",
    "Accept-Encoding": "gzip",
    "Cache-Control": "max-age=0",
}
_ARCHIVES = (".whl", ".tar.gz", ".zip")
HINT = "check the network, and the indexes in uv's or pip's variables and files"


@dataclass(frozen=True)
class File:
    name: str
    version: Version
    link: Link
    index: Index

    @property
    def sha256(self) -> str:
        """If the index gives it."""
        claimed = (self.link.hash_option or {}).get("sha256", [""])[0].lower()
        # It becomes a path in the store.
        return claimed if re.fullmatch(r"[0-9a-f]{64}", claimed) else ""


class Finder:
    def __init__(self, indexes: list[Index], strategy: str, client: Client, observer: Observer) -> None:
        self.strategy = strategy
        self.client = client
        self._observer = observer
        public = unearth.PackageFinder().sources[0]["url"]
        indexes = [replace(index, url=public) if index.url == PUBLIC else index for index in indexes]
        # A common pip.conf has a private index, and the public one as an extra. That one must not come first.
        self._indexes = sorted(indexes, key=lambda it: not it.is_ordered and it.url.rstrip("/") == public.rstrip("/"))
        self._pages: dict[str, list[Link] | None] = {}
        self._locks: dict[str, threading.Lock] = {}

    def offers(self, name: str, *, everywhere: bool = False) -> Iterator[list[File]]:
        """The files of each place that may supply the package, best first. Each is asked only when it is its turn.

        It ends with the first index that has the name. Folders of files do not end it, since they are often only a
        cache of an index.
        """
        assigned = [] if everywhere else [index for index in self._indexes if name in index.packages]
        for index in assigned or [index for index in self._indexes if not index.is_explicit]:
            links = self._links(index, name)
            files = [file for link in links or () if (file := _file(link, index)) and file.name == name]
            if files or (links is not None and not index.is_flat):
                yield files
                if not (index.is_flat or everywhere or self.strategy.startswith("unsafe")):
                    return

    def locate(self, pin: PythonPin) -> Link:
        # truewheel's own tools are public, and a private index may hold other versions of them.
        is_own = pin in toolchains.read_lock("frontend").wheels
        same_name, problem = None, f"no package index has {pin.file}"
        for files in self.offers(canonicalize_name(pin.name), everywhere=is_own):
            for file in (file for file in files if file.link.filename == pin.file):
                if (sha256_of(file.link.file_path) if file.link.is_file else file.sha256) in ("", pin.sha256):
                    return file.link
                same_name = same_name or file.link
            if files and not (files[0].index.is_flat or is_own):
                problem = f"the first index that has {pin.name}, {files[0].index.url}, lacks {pin.file}"
        if not same_name:
            raise MachineError(problem, hint="check the indexes in uv's or pip's variables and files, and their order")
        return same_name

    def download(self, link: Link, path: Path) -> str:
        """Returns the file's SHA-256."""
        label, expected = f"downloading {link.filename}", 0

        def progress(done: int, total: int) -> None:
            nonlocal expected
            self._observer.transfer(label, done, expected := total)

        try:
            with path.open("wb") as file:
                request = Request(link.url_without_fragment, f"download {link.filename}", HINT, progress=progress)
                self.client.download(request, file)
        finally:
            self._observer.transfer(label, expected, expected)
        return sha256_of(path)

    def _links(self, index: Index, name: str) -> list[Link] | None:
        """Nothing, if the index has no page for the name."""
        address, mark, query = index.url.partition("?")
        url = index.url if index.is_flat else f"{address.rstrip('/')}/{name}/{mark}{query}"
        with self._locks.setdefault(url, threading.Lock()):
            if url not in self._pages:
                try:
                    self._pages[url] = self._list(index, Link(url), name)
                except FetchError as error:
                    if index.is_flat or not (isinstance(error, NotFound) or error.status in index.lacking):
                        raise
                    self._pages[url] = None
        return self._pages[url]

    def _list(self, index: Index, place: Link, name: str) -> list[Link]:
        if index.is_flat and place.parsed.path.endswith(_ARCHIVES):
            return [place]
        if not place.is_file:
            return self._page(place.url, name)
        if not index.path.exists():
            raise SettingsError(f"the package index {index.path} does not exist")
        if not (path := place.file_path).is_dir():
            return self._page(place.url, name)
        children = sorted(path.iterdir())
        pages = [it for it in children if it.suffix == ".html" and (index.is_flat or it.stem == "index")]
        listed = [link for page in pages for link in self._page(page.as_uri(), name)]
        return [*listed, *map(Link.from_path, children if index.is_flat or not pages else ())]

    def _page(self, url: str, name: str) -> list[Link]:
        response, content = self.client.read(Request(url, f"look up {name}", HINT, _PAGE_HEADERS))
        kind = response.headers.get("Content-Type", "")
        # PEP 592 lets the attribute stand without a value, which unearth would take for its absence.
        content = re.sub(rb"(?<=\s)data-yanked(?!\s*=)", b'data-yanked=""', content) if "json" not in kind else content
        page = IndexPage(Link(without_user(response.url)), content, None, kind)
        try:
            links = list((parse_json_response if "json" in kind else parse_html_page)(page))
        except (ValueError, TypeError, AttributeError):
            raise Unreachable(f"cannot look up {name}: {url} is not a page of an index", hint=HINT) from None
        # A server must not name files of this machine.
        return [link for link in links if page.link.is_file or not link.is_file]


def _file(link: Link, index: Index) -> File | None:
    with suppress(ValueError):
        name, version = (parse_wheel_filename if link.is_wheel else parse_sdist_filename)(link.filename)[:2]
        return File(name, version, link, index)
    return None
