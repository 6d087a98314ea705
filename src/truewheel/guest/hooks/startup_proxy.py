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
    def trust(ssl: "Any") -> None:
        load = ssl.SSLContext.load_verify_locations

        def load_verify_locations(context: object, *args: object, **options: object) -> None:
            load(context, *args, **options)
            load(context, authority)

        ssl.SSLContext.load_verify_locations = load_verify_locations

    def reroute(socket: "Any") -> None:
        look_up = socket.getaddrinfo

        def is_listed(host: object, port: object) -> bool:
            with socket.create_connection(relay) as connection, connection.makefile("rb") as answer:
                connection.sendall(f"GET /download/host/{host}:{port} HTTP/1.0\r\n\r\n".encode())
                return b" 200 " in answer.readline()

        def getaddrinfo(host: object, port: object, *args: object, **options: object) -> object:
            try:
                return look_up(host, port, *args, **options)
            except socket.gaierror:
                if not (isinstance(host, str) and port and is_listed(host, port)):
                    raise
            return look_up(*direct, *args, **options)

        socket.getaddrinfo = getaddrinfo

    patches = {"ssl": trust, "socket": reroute}

    class Finder:
        """It waits for their import, which is too slow to cause at every start."""

        @staticmethod
        def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
            if name not in patches or not os.path.exists(authority) or not (spec := PathFinder.find_spec(name)):
                return None
            loader: Any = spec.loader
            run = loader.exec_module

            def run_and_patch(module: "Any") -> None:
                run(module)
                # A project may have a module of that name.
                if os.path.dirname(module.__file__) == os.path.dirname(os.__file__):
                    patches[name](module)

            loader.exec_module = run_and_patch
            return spec

    sys.meta_path.insert(0, Finder)
