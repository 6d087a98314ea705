"""The sandbox's way of asking the host for files, which works without a network.

An ask leaves as a marked line of the output, and its answer arrives on the guest's input. Programs ask through a server
on the sandbox's own loopback. All decisions are the host's.
"""

import json
import os
import queue
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from . import paths, protocol

# What a person types. An empty piece is the last.
typed: "queue.Queue[bytes]" = queue.Queue()
_answers: "queue.Queue[tuple[protocol.AnswerHead, IO[bytes]]]" = queue.Queue()
_one_at_a_time = threading.Lock()


def start(on_timeout: Callable[[], object]) -> None:
    # No program of the project's may read the answers.
    source = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_receive, args=(source, on_timeout), daemon=True).start()
    listen(socket.create_server(paths.RELAY_ADDRESS))


def listen(listener: socket.socket) -> None:
    threading.Thread(target=_accept, args=(listener,), daemon=True).start()


@contextmanager
def ask(service: str, subject: str) -> Iterator[tuple[protocol.AnswerHead, IO[bytes]]]:
    """The host's answer, and a file with its body."""
    line = protocol.ASK_MARK + f"{service}/{subject}\n".encode()
    if len(line) > protocol.LONGEST_ASK or line.count(b"\n") > 1:
        raise ValueError(f"a request must be one line of at most {protocol.LONGEST_ASK} bytes")
    with _one_at_a_time:
        os.write(1, line)
        head, body = _answers.get()
    with body:
        yield head, body


def _receive(source: IO[bytes], on_timeout: Callable[[], object]) -> None:
    try:
        while line := source.readline():
            head: protocol.AnswerHead = json.loads(line)
            if head["kind"] == "input":
                typed.put(source.read(head["size"]))
                continue
            if head["kind"] == "timeout":
                threading.Thread(target=on_timeout, daemon=True).start()
                continue
            body, left = tempfile.TemporaryFile(dir=paths.CALL), head["size"]  # noqa: SIM115  # `ask` closes it
            while left and (chunk := source.read(min(left, 1 << 20))):
                left -= body.write(chunk)
            body.seek(0)
            _answers.put((head, body))
    finally:
        # The host is gone, and an engine would let the sandbox run on.
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        os._exit(1)


def _accept(listener: socket.socket) -> None:
    while True:
        connection, address = listener.accept()
        # Most builds ask for nothing, and need not wait for this import.
        from .server import serve

        threading.Thread(target=serve, args=(connection, address), daemon=True).start()
