"""Reading what a wheel requires, with as little of it as its server will send."""

import io
import os
import re
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from unearth import Link

from truewheel.errors import JobError
from truewheel.fetch.client import Client, Request
from truewheel.fetch.fetcher import NotFound
from truewheel.fetch.finder import HINT

_PIECE = 1 << 18


def read_metadata(wheel: Path | IO[bytes], name: str) -> bytes:
    try:
        with zipfile.ZipFile(wheel) as archive:
            (member,) = (it for it in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", it))
            return archive.read(member)
    except (zipfile.BadZipFile, ValueError):
        raise JobError(f"the requirement {name} is not a valid wheel") from None


def fetch_metadata(link: Link, client: Client, scratch: Path) -> bytes:
    if link.is_file:
        return read_metadata(link.file_path, link.filename)
    request = Request(link.url_without_fragment, f"download {link.filename}", HINT)
    if link.dist_info_metadata:
        address, mark, query = request.url.partition("?")
        # Mirrors copy the promise of PEP 658, and not always the file.
        with suppress(NotFound):
            return client.read(replace(request, url=f"{address}.metadata{mark}{query}"))[1]
    with tempfile.TemporaryFile(dir=scratch) as file:
        # This is all of it, if it is small or if the server knows no ranges.
        response = client.download(_range(request, 0, _PIECE), file)
        size = int(response.headers.get("Content-Range", "0").rpartition("/")[2])
        wheel = io.BufferedReader(_Remote(client, request, size), _PIECE) if size > file.tell() else file
        return read_metadata(wheel, link.filename)


def _range(request: Request, start: int, length: int) -> Request:
    return replace(request, headers={"Range": f"bytes={start}-{start + length - 1}"})


class _Remote(io.RawIOBase):
    def __init__(self, client: Client, request: Request, size: int) -> None:
        self._client, self._request, self._size, self._at = client, request, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._size}[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (length := min(len(buffer), self._size - self._at)) <= 0:
            return 0
        response, content = self._client.read(_range(self._request, self._at, length))
        content = content if response.status == 206 else content[self._at : self._at + length]
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)
