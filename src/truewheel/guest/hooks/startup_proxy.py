"""Runs when a build's Python starts, and leads it to the sandbox's proxy where a script ignores the usual variables.

A script may name a bundle of its own, such as certifi's. That stays as it is, since a build may copy it into the wheel.
"""

import os

from _truewheel_patching import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def install(authority: str, relay: "tuple[str, int]", direct: "tuple[str, int]") -> None:
    def is_listed(url: str) -> bool:
        import socket

        # A shell has no host to ask.
        if not os.path.exists(authority):
            return False
        with socket.create_connection(relay) as connection, connection.makefile("rb") as answer:
            connection.sendall(f"GET /download/listed/{url} HTTP/1.0\r\n\r\n".encode())
            return b" 200 " in answer.readline()

    def trust(ssl: "Any") -> None:
        load = ssl.SSLContext.load_verify_locations

        def load_verify_locations(context: object, *args: object, **options: object) -> None:
            load(context, *args, **options)
            if os.path.exists(authority):
                load(context, authority)

        ssl.SSLContext.load_verify_locations = load_verify_locations

    def reroute(socket: "Any") -> None:
        look_up = socket.getaddrinfo

        def getaddrinfo(host: object, port: object, *args: object, **options: object) -> object:
            try:
                return look_up(host, port, *args, **options)
            except socket.gaierror:
                url = f"{'https' if port == 443 else 'http'}://{host}:{port}/"
                if not (isinstance(host, str) and port and is_listed(url)):
                    raise
            return look_up(*direct, *args, **options)

        socket.getaddrinfo = getaddrinfo

    def retry(urllib: "Any") -> None:
        do_open = urllib.AbstractHTTPHandler.do_open

        def open_or_retry(handler: object, kind: object, request: "Any", **options: object) -> object:
            try:
                return do_open(handler, kind, request, **options)
            except urllib.URLError as error:
                if not (isinstance(error.reason, ConnectionRefusedError) and is_listed(request.full_url)):
                    raise
            request.set_proxy("{}:{}".format(*relay), "http")
            return do_open(handler, kind, request, **options)

        urllib.AbstractHTTPHandler.do_open = open_or_retry

    def watch(name: str, patch: "Callable[[Any], object]") -> None:
        # A project may have a module of that name.
        own = os.path.join(os.path.dirname(os.__file__), *name.split(".")) + ".py"
        after_import(name, lambda module: module.__file__ == own and patch(module))

    for name, patch in {"ssl": trust, "socket": reroute, "urllib.request": retry}.items():
        watch(name, patch)
