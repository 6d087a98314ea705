"""A container's input and output."""

import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from docker.utils.socket import frames_iter

from truewheel.sandbox.engine import Engine


@contextmanager
def attached(engine: Engine, container: str) -> Iterator[tuple[Iterable[bytes], Callable[[int], None]]]:
    """Yields its output, and a function that has its input read from a descriptor.

    The engine removes no container whose output waits to be read, so leave this first.
    """
    with ExitStack() as stack:
        # Podman stalls a container for a connection that takes only input, while TLS cannot end a connection's input
        # alone. Podman also looks in any input, such as a wheel's bytes, for the keys that detach a terminal.
        more = {"stdout": 1, "stderr": 1, "detachKeys": ""} if engine.is_podman else {}
        connection = stack.enter_context(closing(engine.api.attach_socket(container, {"stdin": 1, "stream": 1} | more)))
        # The SDK hands out a plain socket wrapped in a file, and an encrypted one bare.
        channel: Any = getattr(connection, "_sock", connection)
        if engine.is_podman:
            stack.callback(_shut, channel, socket.SHUT_RDWR)
            output: Iterable[bytes] = (data for _, data in frames_iter(connection, tty=False))
        else:
            output = stack.enter_context(closing(engine.api.attach(container, stream=True)))
        yield output, lambda stdin: threading.Thread(target=_feed, args=(os.dup(stdin), channel), daemon=True).start()


def _feed(descriptor: int, channel: socket.socket) -> None:
    with suppress(OSError), open(descriptor, "rb", buffering=0) as source:
        while data := source.read(1 << 16):
            channel.sendall(data)
    _shut(channel, socket.SHUT_WR)


def _shut(channel: socket.socket, how: int) -> None:
    with suppress(OSError):
        channel.shutdown(how)
