"""Running a program of the host that a cancellation can stop."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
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
                while chunk := process.stdout.read(1 << 16):
                    output(chunk)
                return process.wait()
        finally:
            stop()
