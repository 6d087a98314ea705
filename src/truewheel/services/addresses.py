"""The pins of what a build gets from an address.

Each address has a record of its own, which all jobs of a project share. A lock holds no address, so the record is named
by a digest. Beside what was got, it has the hosts that redirects led through, or else the status of the failure.
"""

import re
from abc import ABC, abstractmethod
from email.message import Message
from typing import ClassVar
from urllib.parse import unquote, urlsplit

from truewheel.fetch.downloads import Downloader
from truewheel.fetch.fetcher import FetchError
from truewheel.files import digest
from truewheel.hosts import entries_for
from truewheel.locks.model import VERSION, Served, ServedPin
from truewheel.redaction import redact
from truewheel.sandbox.answers import Answer
from truewheel.services.model import Scope

# A server's silence, as a status.
NO_ANSWER = 502
_STATUS, _VIA = "status", "via"
_ABSENT = ("404", "410")
_HEADERS = ("content-type", "content-disposition")


class Unavailable(Exception):
    """The build is to see a failure, and may go on."""

    def __init__(self, why: str, status: int = NO_ANSWER, cause: FetchError | None = None) -> None:
        self.why, self.status, self.cause = why, status, cause


class Addresses(ABC):
    service: ClassVar[str]
    # What follows the address in the first request.
    suffix: ClassVar[str] = ""

    def __init__(self, scope: Scope, downloader: Downloader) -> None:
        self.pins, self._store, self._downloader = scope.pins, scope.store, downloader
        # By the present attempt.
        self.used: dict[str, Served] = {}
        self._records: dict[str, Served] = {}
        self._failures: dict[str, FetchError] = {}

    @abstractmethod
    def _resolve(self, url: str) -> list[ServedPin]:
        """For what is there today."""

    def outages(self) -> list[str]:
        """The addresses that failed for a reason that may pass, where no mirror had a file of the same name."""

        def name(url: str) -> str:
            return file_name(url.rstrip("/")).removesuffix(".git")

        failed = {url: pin.version for url, it in self.used.items() for pin in it.pins if pin.name == _STATUS}
        got = {name(url) for url in self.used if url not in failed}
        return [url for url, status in failed.items() if status not in _ABSENT and name(url) not in got]

    def _pinned(self, url: str) -> tuple[ServedPin, ...]:
        # Jobs that run side by side must get the same.
        with self._store.lock(f"{self.service}-{digest(url)}"):
            if url not in self._records:
                self._records[url] = next(iter(self.pins.served(self.service, digest(url))), None) or self._pin(url)
        record = self.used[url] = self._records[url]
        listed = set(map(digest, self._downloader.hosts))
        if any(pin.name == _VIA and listed.isdisjoint(pin.version.split()) for pin in record.pins):
            del self.used[url]
            self._downloader.trace(url + self.suffix)
            raise Unavailable("came through a redirect to a host that is no longer in 'download-hosts'")
        for pin in (pin for pin in record.pins if pin.name == _STATUS):
            status = int(pin.version) if pin.version.isdecimal() else NO_ANSWER
            why = "gave no answer" if status == NO_ANSWER else f"answered {status}"
            when = "" if url in self._failures else " when it was pinned, and --refresh asks again"
            raise Unavailable(why + when, status, self._failures.get(url))
        return record.pins

    def _pin(self, url: str) -> Served:
        self.pins.check_may_pin(f"the download {url}")
        self._downloader.visited.clear()
        try:
            pins = self._resolve(url)
        except FetchError as error:
            # A build may go on to a mirror, and must then do so each time.
            self._failures[url] = error
            status = error.status if 400 <= error.status < 500 else NO_ANSWER
            pins = [ServedPin(digest(url), file=file_name(url)), ServedPin(_STATUS, str(status))]
        return self._share(url, pins)

    def _share(self, url: str, pins: list[ServedPin]) -> Served:
        others = set(map(entries_for, self._downloader.visited)) - {entries_for(url)}
        hosts = sorted(ServedPin(_VIA, " ".join(map(digest, entries))) for entries in others)
        self.pins.share(record := Served(VERSION, self.service, digest(url), (*pins, *hosts)))
        return record


class Files(Addresses):
    service = "download"

    def get(self, url: str) -> Answer:
        pins = self._pinned(url)
        sha256 = next((pin.sha256 for pin in pins if pin.sha256), "")
        headers = {pin.name: pin.version for pin in pins if pin.name in _HEADERS}
        return Answer(self._downloader.fetch(url, sha256), headers=headers) if sha256 else Answer(status=404)

    def _resolve(self, url: str) -> list[ServedPin]:
        found = self._downloader.resolve(url)
        name = file_name(url, found.headers.get("content-disposition", ""))
        headers = (ServedPin(it, found.headers[it]) for it in _HEADERS if it in found.headers)
        return [ServedPin(digest(url), file=name, sha256=found.sha256), *headers]


def file_name(url: str, disposition: str = "") -> str:
    """For people who read the lock. A segment without a suffix may be a token."""
    (message := Message())["content-disposition"] = disposition
    path = urlsplit(url).path
    last = path.rpartition("/")[2]
    shown = last if re.search(r"\.\w{1,8}$", last) else redact(f"http://host{path}").rpartition("/")[2]
    name = redact(message.get_filename() or unquote(shown))
    return re.sub(r"[^\w.+!=-]+", "_", name, flags=re.ASCII)[-100:].lstrip("._+!=-") or "download"
