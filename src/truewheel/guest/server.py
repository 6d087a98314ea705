"""The server on the sandbox's loopback. It hands `GET /SERVICE/SUBJECT` to that service of the host."""

import shutil
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, cast

from . import relay


def serve(connection: socket.socket, address: tuple[str, int]) -> None:
    with connection, suppress(OSError):
        _Handler(connection, address, cast("Any", None))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # Each body would otherwise wait 40 ms for its head to be acknowledged.
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        service, _, subject = self.path.removeprefix("/").partition("/")
        self._relay(service, subject)

    do_HEAD = do_GET

    def _relay(self, service: str, subject: str) -> None:
        try:
            with relay.ask(service, subject) as (head, body):
                self.send_response(head["status"])
                # The host must see every request, to know which pins are in use.
                for name, value in {**head["headers"], "Cache-Control": "no-store"}.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(head["size"]))
                self.end_headers()
                if self.command != "HEAD":
                    shutil.copyfileobj(body, self.wfile)
        except ValueError as error:
            self.send_error(414, str(error))

    def log_message(self, format: str, *args: object) -> None:
        pass
