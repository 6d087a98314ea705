"""Carry out the one request in `paths.CALL`, and leave a reply beside it."""

import importlib
import json
import os
import signal
import sys
import threading
from dataclasses import asdict
from pathlib import Path

from . import paths, protocol
from .garbage import collect_seldom
from .memory import watch_memory
from .shell import StepFailed


def main(kind: str, memory_limit: int) -> int:
    # Each engine adds variables of its own, and none may reach a build.
    os.environ.clear()
    os.environ["PATH"] = "/usr/bin"
    os.umask(0o022)
    # What the caller ignores or blocks, as nohup and a shell's `&` do, would reach every program of the build.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    file = Path(paths.CALL, protocol.REQUEST_FILE)
    request = getattr(protocol, kind)(**json.loads(file.read_bytes()))
    # It may hold secrets, which a host that is killed would leave on its disk.
    file.unlink()

    def exceeded(name: str) -> None:
        error = (
            f"it ran out of memory: it was stopped at its limit of {memory_limit >> 20:,} MiB, most of that in {name}"
        )
        _write(protocol.Response(error=error, hint="raise 'memory-limit', or try fewer --jobs"))
        # The sandbox ends with this process.
        os._exit(0)

    task = f"{__package__}.tasks.{request.task}"
    if request.runs_project:
        from . import proxy, relay

        # While the host makes a certificate for the proxy.
        threading.Thread(target=importlib.import_module, args=(task,)).start()
        relay.start()
        proxy.start()
    watch_memory(memory_limit, exceeded)
    try:
        _write(protocol.Response(importlib.import_module(task).run(request)))
    except StepFailed as failure:
        _write(protocol.Response(error=failure.message, hint=failure.hint))
    return 0


def _write(response: protocol.Response[object]) -> None:
    Path(paths.CALL, protocol.REPLY_FILE).write_text(json.dumps(asdict(response)))


if __name__ == "__main__":
    collect_seldom()
    sys.exit(main(sys.argv[1], int(sys.argv[2])))
