"""Running a program of the host that a cancellation can stop, and reading a stream meanwhile."""

import os
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from truewheel.cancellation import CancelToken


def run_process(
    argv: Sequence[str],
    token: CancelToken,
    output: Callable[[bytes], object],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    stdin: int | None = None,
    stop_with: signal.Signals = signal.SIGKILL,
    keeps_stderr: bool = False,
) -> int:
    """Returns its exit status. It has a session of its own, so that Ctrl-C reaches truewheel alone."""
    with subprocess.Popen(
        argv,
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL if stdin is None else stdin,
        stdout=subprocess.PIPE,
        stderr=None if keeps_stderr else subprocess.STDOUT,
        bufsize=0,
        start_new_session=True,
    ) as process:

        def stop() -> None:
            with suppress(ProcessLookupError):
                if process.returncode is None:
                    os.killpg(process.pid, stop_with)

        assert process.stdout
        try:
            with token.stopping(stop):
                # A child that has just left the group outlives the kill, and holds the pipe until its input ends.
                while not (token.cancelled and process.poll() is not None):
                    if select.select([process.stdout], [], [], 0.1)[0]:
                        if not (chunk := process.stdout.read(1 << 16)):
                            break
                        output(chunk)
                return process.wait()
        finally:
            stop()


@contextmanager
def reading(descriptor: int, receive: Callable[[bytes], object]) -> Iterator[None]:
    """Within the block, `receive` gets all that arrives, and at its end an empty piece. What comes later is left."""
    woken, wake = os.pipe()

    def read() -> None:
        chunk = b"?"
        while chunk and woken not in select.select([descriptor, woken], [], [])[0]:
            try:
                chunk = os.read(descriptor, 1 << 16)
            except OSError:
                chunk = b""
            receive(chunk)

    (thread := threading.Thread(target=read, daemon=True)).start()
    try:
        yield
    finally:
        os.close(wake)
        thread.join()
        os.close(woken)
