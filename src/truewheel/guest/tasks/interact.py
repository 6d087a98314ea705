"""A shell, or one command, for a person."""

import os
import subprocess

from .. import messages
from ..shell import evaluate
from ..terminal import Command


def run(request: messages.Interact) -> int:
    # The input is the person's, so no answer of the host can arrive.
    env = evaluate(request.shell) | {"PIP_NO_INDEX": "1"}
    os.chdir(request.shell["folder"])
    # One word is a command line, as for ssh.
    words = ["-c", *request.command] if len(request.command) < 2 else ["-c", '"$@"', "bash", *request.command]
    argv = ["/bin/bash", *(words if request.command else [])]
    if request.terminal:
        env |= {"TERM": "xterm", "PS1": r"(truewheel) \w \$ "}
        status = Command(argv, ".", env, request.terminal, takes_input=True).wait(lambda: os.read(0, 4096))
    else:
        status = subprocess.run(argv, env=env).returncode
    return status if status >= 0 else 128 - status
