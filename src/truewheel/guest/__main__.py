"""Carry out the one request in `paths.CALL`, and leave a reply beside it."""

import importlib
import json
import os
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from . import messages, monitor, paths, protocol
from .garbage import collect_seldom
from .shell import StepFailed


def main(kind: str, memory_limit: int, is_early: bool) -> None:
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
    request = getattr(messages, kind)(**json.loads(file.read_bytes()))
    # It may hold secrets, which a host that is killed would leave on its disk.
    file.unlink()

    def end(response: messages.Response[object]) -> None:
        reply = asdict(response) | {"usage": monitor.usage()}
        Path(paths.CALL, protocol.REPLY_FILE).write_text(json.dumps(reply))
        sys.stdout.flush()
        # The sandbox ends with this process.
        os._exit(0)

    def exceeded(name: str) -> None:
        error = (
            f"it ran out of memory: it was stopped at its limit of {memory_limit >> 20:,} MiB, most of that in {name}"
        )
        end(messages.Response(error=error, hint="raise 'memory-limit', or try fewer --jobs"))

    def timed_out() -> None:
        monitor.show_stacks()
        end(messages.Response(error="its time is up"))

    def load(module: str) -> Any:
        return importlib.import_module(f"{__package__}.{module}")

    try:
        if request.runs_project or is_early:
            load("relay").start(timed_out)
        if request.head_start:
            load(request.head_start).get_ready(request, is_early=is_early)
        task = load(f"tasks.{request.task}")
        if is_early:
            with load("relay").ask(protocol.READY, ""):
                pass
        if request.runs_project:
            load("proxy").start()
        monitor.start(memory_limit, exceeded)
        end(messages.Response(task.run(request)))
    except StepFailed as failure:
        end(messages.Response(error=failure.message, hint=failure.hint))


if __name__ == "__main__":
    collect_seldom()
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "1")
