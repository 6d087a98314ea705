"""Carry out the one request in `paths.CALL`, and leave a reply beside it."""

import importlib
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from . import paths, protocol
from .shell import StepFailed


def main(task: str) -> int:
    # Each engine adds variables of its own, and none may reach a build.
    os.environ.clear()
    os.environ["PATH"] = "/usr/bin"
    os.umask(0o022)
    request = getattr(protocol, task)(**json.loads(Path(paths.CALL, protocol.REQUEST_FILE).read_bytes()))
    reply = protocol.Reply()
    try:
        importlib.import_module(f".{task.lower()}", __package__).run(request, reply)
    except StepFailed as failure:
        reply.error, reply.hint = failure.message, failure.hint
    Path(paths.CALL, protocol.REPLY_FILE).write_text(json.dumps(asdict(reply)))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
