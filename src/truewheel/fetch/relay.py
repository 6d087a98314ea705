"""A server on the loopback, through which uv, rattler and git read.

They have HTTP stacks of their own, which would each need the user's credentials, certificates and proxy, and which
tell what went wrong only in prose that quotes addresses. Behind the relay they never see any of that.
"""

import io
import os
import shutil
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import IO
from urllib.parse import unquote

# Not 127.0.0.1, so that it can be excepted from a proxy without excepting any server of the user's.
HOST = "127.116.119.1"
# No library tries again after this status, or takes it for a missing file.
_FAILED = 424


@dataclass(frozen=True)
class Asked:
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes | None = None


@dataclass(frozen=True)
class Reply:
    body: IO[bytes] = field(default_factory=io.BytesIO)
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, answer: Callable[[Asked], Reply]) -> None:
        super().__init__((HOST, 0), _Handler)
        self._answer = answer
        # Other users of the machine must not read with this one's credentials.
        self._secret = f"/{os.urandom(16).hex()}/"
        self.url = f"http://{HOST}:{self.server_address[1]}{self._secret}"
        self.failure: Exception | None = None

    def reply(self, method: str, path: str, headers: Mapping[str, str], body: bytes | None) -> Reply:
        if not path.startswith(self._secret):
            return Reply(status=404)
        try:
            if not self.failure:
                return self._answer(Asked(method, unquote(path.removeprefix(self._secret)), headers, body))
        except Exception as error:
            self.failure = self.failure or error
        return Reply(status=_FAILED)


@contextmanager
def relaying(answer: Callable[[Asked], Reply]) -> Iterator[str]:
    """Gives its address. The first error of `answer` is raised here, in place of what the reader makes of it."""
    with Relay(answer) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.url
        finally:
            # This wakes the server, which would otherwise notice only at its next poll.
            relay.socket.shutdown(socket.SHUT_RDWR)
            relay.shutdown()
            if relay.failure:
                raise relay.failure from None


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_GET(self) -> None:
        headers = {name.lower(): it for name, it in self.headers.items()}
        sent = self.rfile.read(int(headers.get("content-length", 0))) if self.command == "POST" else None
        reply = self.server.reply(self.command, self.path, headers, sent)
        with reply.body as body, suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {**reply.headers, "content-length": str(body.seek(0, os.SEEK_END))}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                body.seek(0)
                shutil.copyfileobj(body, self.wfile)

    do_HEAD = do_POST = do_GET

    def log_message(self, *_: object) -> None:
        pass
