"""Runs when a build's Python starts, and leads it to the sandbox's proxy where a script ignores the usual variables.

A script may name a bundle of its own, such as certifi's. That stays as it is, since a build may copy it into the wheel.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(authority: str, relay: "tuple[str, int]", direct: "tuple[str, int]") -> None:
    def is_listed(url: str) -> bool:
        import socket

        with socket.create_connection(relay) as connection, connection.makefile("rb") as answer:
            connection.sendall(f"GET /download/listed/{url} HTTP/1.0\r\n\r\n".encode())
            return b" 200 " in answer.readline()

    def trust(ssl: "Any") -> None:
        load = ssl.SSLContext.load_verify_locations

        def load_verify_locations(context: object, *args: object, **options: object) -> None:
            load(context, *args, **options)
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

    patches = {"ssl": trust, "socket": reroute, "urllib.request": retry}

    class Finder:
        """It waits for their import, which is too slow to cause at every start."""

        @staticmethod
        def find_spec(name: str, path: "Any" = None, target: object = None) -> "ModuleSpec | None":
            if name not in patches or not os.path.exists(authority) or not (spec := PathFinder.find_spec(name, path)):
                return None
            loader: Any = spec.loader
            run = loader.exec_module

            def run_and_patch(module: "Any") -> None:
                run(module)
                # A project may have a module of that name.
                if module.__file__ == os.path.join(os.path.dirname(os.__file__), *name.split(".")) + ".py":
                    patches[name](module)

            loader.exec_module = run_and_patch
            return spec

    sys.meta_path.insert(0, Finder)
