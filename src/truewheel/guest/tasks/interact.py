"""A shell, or one command, for a person."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
from collections.abc import Mapping, Sequence

from .. import protocol
from ..shell import evaluate


def run(request: protocol.Interact) -> int:
    # The input is the person's, so no answer of the host can arrive.
    env = evaluate(request.shell) | {"PIP_NO_INDEX": "1"}
    os.chdir(request.shell["folder"])
    # One word is a command line, as for ssh.
    words = ["-c", *request.command] if len(request.command) < 2 else ["-c", '"$@"', "bash", *request.command]
    argv = ["/bin/bash", *(words if request.command else [])]
    if request.terminal:
        status = _in_terminal(argv, env | {"TERM": "xterm", "PS1": r"(truewheel) \w \$ "}, request.terminal)
    else:
        status = subprocess.run(argv, env=env).returncode
    return status if status >= 0 else 128 - status


def _in_terminal(argv: list[str], env: Mapping[str, str], size: Sequence[int]) -> int:
    """The terminal is the sandbox's own, so that nothing in it can type into the host's."""
    child, terminal = pty.fork()
    if not child:
        fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execve(argv[0], argv, env)
    sources = {0: terminal, terminal: 1}
    while True:
        ready = select.select(list(sources), [], [], 0.1)[0]
        # A program in the background may keep the terminal open after the shell has ended.
        if terminal not in ready and (ended := os.waitpid(child, os.WNOHANG))[0]:
            return os.waitstatus_to_exitcode(ended[1])
        for source in ready:
            try:
                data = os.read(source, 4096)
            except OSError:
                data = b""
            if data:
                os.write(sources[source], data)
            else:
                del sources[source]
