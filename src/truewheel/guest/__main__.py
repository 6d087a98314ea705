"""Carry out the one request in `paths.CALL`, and leave a reply beside it."""

import importlib
import json
import os
import signal
import sys
from dataclasses import asdict
from pathlib import Path

from . import paths, protocol
from .memory import watch_memory
from .shell import StepFailed


def main(task: str, memory_limit: int) -> int:
    # Each engine adds variables of its own, and none may reach a build.
    os.environ.clear()
    os.environ["PATH"] = "/usr/bin"
    os.umask(0o022)
    # What the caller ignores or blocks, as nohup and a shell's `&` do, would reach every program of the build.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    request = getattr(protocol, task)(**json.loads(Path(paths.CALL, protocol.REQUEST_FILE).read_bytes()))
    reply = protocol.Reply()

    def exceeded(name: str) -> None:
        error = (
            f"it ran out of memory: it was stopped at its limit of {memory_limit >> 20:,} MiB, most of that in {name}"
        )
        _write(protocol.Reply(error, "raise 'memory-limit', or try fewer --jobs"))
        # The sandbox ends with this process.
        os._exit(0)

    watch_memory(memory_limit, exceeded)
    try:
        importlib.import_module(f".{task.lower()}", __package__).run(request, reply)
    except StepFailed as failure:
        reply.error, reply.hint = failure.message, failure.hint
    _write(reply)
    return 0


def _write(reply: protocol.Reply) -> None:
    Path(paths.CALL, protocol.REPLY_FILE).write_text(json.dumps(asdict(reply)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2])))
