"""The server on the sandbox's loopback. It hands `GET /SERVICE/SUBJECT` to that service of the host.

It is also the proxy of the project's commands. A request for any other server goes to the host's service `download`,
unless a program in the sandbox listens at its address.
"""

from __future__ import annotations

import gzip
import os
import re
import shutil
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler
from typing import IO, TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from . import git_server, paths, protocol, proxy, relay

if TYPE_CHECKING:
    import ssl

_TLS_HANDSHAKE = b"\x16"
_NO_ANSWER = 502
# Python takes at most 100 interim responses.
_MOST_SIGNS, _SECONDS_BETWEEN_SIGNS = 95, 4


def serve(connection: socket.socket, address: tuple[str, int], host: str = "") -> None:
    """`host` is the one that a tunnel was asked for."""
    with connection, suppress(OSError, ValueError):
        if not host and connection.getsockname() == paths.RELAY_ADDRESS:
            _Handler(connection, address, "")
        elif connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
            with _tls(host).wrap_socket(connection, server_side=True) as secured:
                _Handler(secured, address, "https")
                secured.unwrap()
        else:
            _Handler(connection, address, "http")


@cache
def _tls(host: str) -> ssl.SSLContext:
    """Without a host, it is for all that are listed."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with (
        relay.ask("download", f"certificate/{host}") as (_, body),
        tempfile.NamedTemporaryFile(dir=paths.CALL) as file,
    ):
        file.write(body.read())
        file.flush()
        context.load_cert_chain(file.name)
    return context


def _own_server(url: str) -> socket.socket | None:
    parts = urlsplit(url)
    if (port := parts.port or 80) in proxy.taken_ports:
        return None
    try:
        connection = socket.create_connection((parts.hostname, port))
    except OSError:
        return None
    _disown(f"{parts.scheme}://{parts.netloc}")
    return connection


@cache
def _disown(server: str) -> None:
    """What was asked of it before it had started was no download."""
    with relay.ask("download", f"own/{server}"):
        pass


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # Each body would otherwise wait 40 ms for its head to be acknowledged.
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, address: tuple[str, int], scheme: str) -> None:
        """With a `scheme`, the client takes this for the server that it names."""
        self._scheme = scheme
        super().__init__(connection, address, cast("Any", None))

    def __getattr__(self, name: str) -> Callable[[], None]:
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._handle

    def do_CONNECT(self) -> None:
        server = _own_server(url := f"https://{self.path}")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = True
        if server:
            self._join(server, b"")
        else:
            serve(self.connection, self.client_address, urlsplit(url).hostname or "localhost")

    def _handle(self) -> None:
        target = f"{self._scheme}://{self.headers['Host']}{self.path}" if self._scheme else self.path
        try:
            if (path := target.removeprefix(paths.RELAY)).startswith("/"):
                self._relay(path)
            elif not self._scheme and (server := _own_server(target)):
                self._forward(server)
            elif target.endswith(protocol.GIT_GREETING if self.command == "GET" else "/git-upload-pack"):
                self._git(target.removesuffix(protocol.GIT_GREETING).removesuffix("/git-upload-pack"))
            else:
                self._download(target)
        except ValueError as error:
            self.send_error(400, explain=str(error))

    def _relay(self, path: str) -> None:
        if self.command not in ("GET", "HEAD"):
            self.send_error(405)
            return
        service, _, subject = path.removeprefix("/").partition("/")
        with relay.ask(service, subject) as (head, body):
            self._send(head["status"], head["headers"], body, head["size"])

    def _download(self, url: str) -> None:
        method = "GET" if self.command == "HEAD" else self.command
        with ExitStack() as stack:
            with self._signs_of_life():
                head, body = stack.enter_context(relay.ask("download", f"{method}/{url}"))
            if head["status"] == _NO_ANSWER:
                self._fail()
            else:
                self._send_part(head, body)

    def _git(self, url: str) -> None:
        with tempfile.TemporaryFile(dir=paths.CALL) as body:
            try:
                if self.command == "GET":
                    git_server.advertise(url, body)
                else:
                    git_server.upload(url, self._request_body(), body)
            except git_server.Refused:
                self.send_error(_NO_ANSWER)
                return
            kind, size = "advertisement" if self.command == "GET" else "result", body.seek(0, os.SEEK_END)
            body.seek(0)
            self._send(200, {"Content-Type": f"application/x-git-upload-pack-{kind}"}, body, size)

    def _request_body(self) -> bytes:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "chunked" in self.headers.get("Transfer-Encoding", ""):
            body += self.rfile.read(size := int(self.rfile.readline(), 16))
            self.rfile.readline()
            if not size:
                break
        return gzip.decompress(body) if "gzip" in self.headers.get("Content-Encoding", "") else body

    @contextmanager
    def _signs_of_life(self) -> Iterator[None]:
        """No byte can come before the host has checked the last, and clients give up on a silent server."""

        def keep_alive() -> None:
            with suppress(OSError):
                for _ in range(_MOST_SIGNS if self.request_version == "HTTP/1.1" else 0):
                    if done.wait(_SECONDS_BETWEEN_SIGNS):
                        return
                    self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")

        done = threading.Event()
        (thread := threading.Thread(target=keep_alive, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _fail(self) -> None:
        """So that each client fails as it does without a network.

        urllib raises URLError only for a status, and requests raises ConnectionError only for none. curl ignores a
        status unless it has -f, so the body breaks off.
        """
        self.close_connection = True
        if not self.headers.get("User-Agent", "").startswith("python-requests"):
            self.send_response(_NO_ANSWER, "Not downloaded by truewheel")
            self.send_header("Content-Length", "1")
            self.send_header("Connection", "close")
            self.end_headers()

    def _send_part(self, head: protocol.AnswerHead, body: IO[bytes]) -> None:
        status, size, headers = head["status"], head["size"], {**head["headers"], "Accept-Ranges": "bytes"}
        wanted = re.fullmatch(r"bytes=(?:(\d+)-(\d*)|-(\d+))", self.headers.get("Range", ""))
        if not wanted or status != 200:
            self._send(status, headers, body, size)
            return
        start = body.seek(int(wanted[1]) if wanted[1] else max(size - int(wanted[3]), 0))
        end = body.truncate(min(int(wanted[2] or size) + 1, size))
        if start < end:
            self._send(206, {**headers, "Content-Range": f"bytes {start}-{end - 1}/{size}"}, body, end - start)
        else:
            self._send(416, {"Content-Range": f"bytes */{size}"}, body, 0)

    def _send(self, status: int, headers: Mapping[str, str], body: IO[bytes], size: int) -> None:
        self.send_response(status)
        # The host must see every request, to know which pins are in use.
        for name, value in {**headers, "Cache-Control": "no-store", "Content-Length": str(size)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            shutil.copyfileobj(body, self.wfile)

    def _forward(self, server: socket.socket) -> None:
        """The connection ends with this request, since the next may be for another server."""
        closing = "" if "Upgrade" in self.headers else "Connection: close\r\n"
        dropped = ("proxy-connection", "expect", "connection" if closing else "")
        headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items() if name.lower() not in dropped)
        path = re.sub(r"^\w+://[^/?]*/?", "/", self.path)
        server.sendall(f"{self.command} {path} {self.request_version}\r\n{headers}{closing}\r\n".encode("latin-1"))
        self.close_connection = True
        self._join(server, closing.encode())

    def _join(self, server: socket.socket, header: bytes) -> None:
        """Until the server has no more to say. `header` is added to its response."""

        def pump() -> None:
            with suppress(OSError, ValueError):
                while chunk := cast("Any", self.rfile).read1():
                    server.sendall(chunk)
                server.shutdown(socket.SHUT_WR)

        threading.Thread(target=pump, daemon=True).start()
        with server, server.makefile("rb") as answer:
            try:
                if header:
                    self.wfile.write((line := answer.readline()) and line + header)
                while chunk := answer.read1():
                    self.wfile.write(chunk)
            finally:
                self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, format: str, *args: object) -> None:
        pass
