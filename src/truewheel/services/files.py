"""The pins of plain downloads.

Each address has a record of its own, which all jobs of a project share. Its first pin is the file's, and is named by a
digest of the address. The others hold what else the build was told, and the hosts that redirects led through.
"""

import re
from collections.abc import Iterable
from email.message import Message
from urllib.parse import unquote, urlsplit

from truewheel.fetch.downloads import Downloader, NotListed
from truewheel.fetch.fetcher import FetchError
from truewheel.files import digest
from truewheel.hosts import entries_for
from truewheel.locks.model import VERSION, Served, ServedPin
from truewheel.redaction import redact
from truewheel.sandbox.answers import Answer
from truewheel.services.model import Scope

# A server's silence, as a status.
NO_ANSWER = 502
_SERVICE, _STATUS, _VIA = "download", "status", "via"
_HEADERS = ("content-type", "content-disposition")


class Files:
    def __init__(self, scope: Scope, downloader: Downloader) -> None:
        self._pins, self._store, self._downloader = scope.pins, scope.store, downloader
        self.used: dict[str, Served] = {}
        # Why each address that was tried in this phase gave no file.
        self.failures: dict[str, FetchError] = {}

    def get(self, url: str) -> Answer:
        # Jobs that run side by side must get the same bytes.
        with self._store.lock(f"download-{(name := digest(url))}"):
            if not (known := self._pins.served(_SERVICE, name)):
                self._pins.check_may_pin(f"the download {url}")
                self._pins.share(record := Served(VERSION, _SERVICE, name, self._resolve(url, name)))
        record = known[0] if known else record
        check_redirects(record.pins, self._downloader, url)
        self.used[url] = record
        told = {pin.name: pin.version for pin in record.pins}
        if not (sha256 := next((pin.sha256 for pin in record.pins if pin.sha256), "")):
            return Answer(status=int(status) if (status := told.get(_STATUS, "")).isdecimal() else NO_ANSWER)
        return Answer(self._downloader.fetch(url, sha256), headers={it: told[it] for it in _HEADERS if it in told})

    def _resolve(self, url: str, name: str) -> tuple[ServedPin, ...]:
        self._downloader.visited.clear()
        try:
            found = self._downloader.resolve(url)
        except FetchError as error:
            # A build may go on to a mirror, and must then do so each time.
            self.failures[url] = error
            status = error.status if 400 <= error.status < 500 else NO_ANSWER
            return ServedPin(name, file=_file_name(url)), ServedPin(_STATUS, str(status))
        headers = (ServedPin(it, found.headers[it]) for it in _HEADERS if it in found.headers)
        pin = ServedPin(name, file=_file_name(url, found.headers.get("content-disposition", "")), sha256=found.sha256)
        return pin, *headers, *redirect_pins(self._downloader.visited)


def redirect_pins(visited: list[str]) -> list[ServedPin]:
    others = {entries_for(url) for url in visited} - {entries_for(visited[0])}
    return sorted(ServedPin(_VIA, " ".join(map(digest, entries))) for entries in others)


def check_redirects(pins: Iterable[ServedPin], downloader: Downloader, url: str) -> None:
    """What came through a host is served only while that host is listed."""
    listed = set(map(digest, downloader.hosts))
    if any(pin.name == _VIA and listed.isdisjoint(pin.version.split()) for pin in pins):
        downloader.trace(url)
        raise NotListed("")


def _file_name(url: str, disposition: str = "") -> str:
    """For people who read the lock. A segment without a suffix may be a token."""
    (message := Message())["content-disposition"] = disposition
    last = urlsplit(url).path.rpartition("/")[2]
    name = message.get_filename() or unquote(last if "." in last else redact(url).partition("?")[0].rpartition("/")[2])
    return re.sub(r"[^\w.+!=-]+", "_", name, flags=re.ASCII).lstrip("._+!=-")[-100:].lstrip(".+!=-") or "download"
