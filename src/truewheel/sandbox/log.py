"""A job's log, which holds no secret even when one arrives in pieces."""

import os
from typing import BinaryIO

from truewheel.redaction import redact

_LONGEST_OPEN_LINE = 8192


class Log:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        # The last line, until it ends. It is written at once, so that the log is live, and again as it grows.
        self._open_line = b""
        self._settled = file.tell()

    @property
    def size(self) -> int:
        return self._file.tell()

    def write(self, chunk: bytes) -> tuple[int, bytes]:
        """Returns the offset at which it wrote, which begins a line unless that is very long, and what."""
        text, start = self._open_line + chunk, self._settled
        cut = text.rfind(b"\n") + 1
        if len(text) - cut > _LONGEST_OPEN_LINE:
            cut = text.rfind(b" ", len(text) - _LONGEST_OPEN_LINE) + 1 or len(text) - _LONGEST_OPEN_LINE // 2
        settled, self._open_line = _redacted(text[:cut]), text[cut:]
        written, end = settled + _redacted(self._open_line), self.size
        self._file.seek(start)
        self._file.write(written)
        if self.size < end:
            self._file.truncate()
        self._settled += len(settled)
        return start, written

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, start)


def _redacted(text: bytes) -> bytes:
    return redact(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
