"""A job's log, which holds no secret even when one arrives in pieces."""

import os
import re
import time
from collections.abc import Callable
from typing import BinaryIO

from truewheel.errors import JobError
from truewheel.limits import MOST_OUTPUT
from truewheel.redaction import hide_values, redact, unfinished_value

_LONGEST_OPEN_LINE = 8192
_OPEN_ADDRESS = re.compile(rb"\b\w+://\S*\Z")
_MOST_READ = 4 << 20


class Log:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        # The last line, until it ends. It is written at once, so that the log is live, and again as it grows.
        self._open_line = b""
        self._settled = file.tell()
        # Where each step's latest output begins, and where each heading does.
        self._starts: dict[str, int] = {}
        self._headings: list[int] = []
        # When it was last written to, by `time.monotonic`.
        self.written = time.monotonic()

    def say(self, line: str) -> None:
        self._write(os.fsencode(f"{line}\n"))

    def begin(self, step: str) -> None:
        self._headings.append(self._file.tell())
        self.say(f"\n==> truewheel: {step}")
        self._starts[step] = self._file.tell()

    def receive(self, chunk: bytes) -> None:
        """Of a program's output."""
        self._write(chunk)
        if self._file.tell() > MOST_OUTPUT:
            message = f"it was stopped after printing {MOST_OUTPUT >> 20} MiB of output, which is the limit"
            raise JobError(message, hint="something may be printing in a loop; the end of the log shows what")

    def output_of(self, step: str) -> str:
        """What a step printed when it last ran; of a very long output, the beginning and the end."""
        start = self._starts.get(step, self._file.tell())
        end = next((offset for offset in self._headings if offset >= start), self._file.tell())
        return self._between(start, end)

    def listen(self) -> Callable[[], str]:
        """A function that gives what is printed from now on."""
        start = self._file.tell()
        return lambda: self._between(start, max(start, self._file.tell()))

    def last_line(self) -> str:
        end = self._file.tell()
        return self._between(max(end - _LONGEST_OPEN_LINE, 0), end).rstrip().rpartition("\n")[2].rpartition("\r")[2]

    def _between(self, start: int, end: int) -> str:
        output = os.pread(self._file.fileno(), min(end - start, _MOST_READ), start)
        rest = min(end - start - len(output), _MOST_READ)
        return (output + os.pread(self._file.fileno(), rest, end - rest)).decode(errors="replace")

    def _write(self, chunk: bytes) -> None:
        text, start, self.written = self._open_line + chunk, self._settled, time.monotonic()
        cut = text.rfind(b"\n") + 1
        if len(text) - cut > _LONGEST_OPEN_LINE:
            cut = text.rfind(b" ", len(text) - _LONGEST_OPEN_LINE) + 1 or len(text) - _LONGEST_OPEN_LINE // 2
        settled, self._open_line = _redacted(text[:cut]), text[cut:]
        written, end = settled + _redacted(self._open_line), self._file.tell()
        self._file.seek(start)
        self._file.write(written)
        if self._file.tell() < end:
            self._file.truncate()
        self._settled += len(settled)


class Echo:
    """For a terminal, where nothing can be taken back. So an end that may yet become a secret waits for more."""

    def __init__(self, show: Callable[[bytes], object]) -> None:
        self._show, self._held = show, b""

    def receive(self, chunk: bytes) -> None:
        text = self._held + chunk
        address = _OPEN_ADDRESS.search(text, max(text.rfind(b"\n"), len(text) - _LONGEST_OPEN_LINE, 0))
        start = address.start() if address else len(text)
        settled = _redacted(text[:start])
        cut = len(settled) - unfinished_value(settled)
        self._held = settled[cut:] + text[start:]
        if cut:
            self._show(settled[:cut])

    def flush(self) -> None:
        text, self._held = self._held, b""
        if text:
            self._show(_redacted(text))


def _redacted(text: bytes) -> bytes:
    return redact(hide_values(text.decode(errors="surrogateescape"))).encode(errors="surrogateescape")
