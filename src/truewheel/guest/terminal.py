"""A command whose input and output may be a person's."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

_MOST_BUFFERED = 1 << 17


class Command:
    """It starts at once. With a `size`, in rows and columns, it has a terminal.

    That is the sandbox's own, so that nothing in it can type into the host's.
    """

    def __init__(
        self, argv: Sequence[str], folder: str, env: Mapping[str, str], size: Sequence[int], *, takes_input: bool
    ) -> None:
        self.env, self._terminal, self._input = dict(env), -1, -1
        if not size:
            stdin, self._input = os.pipe() if takes_input else (os.dup(0), -1)
            self._process = subprocess.Popen(argv, cwd=folder, env=env, stdin=stdin)
            os.close(stdin)
            return
        self._terminal, theirs = pty.openpty()
        self._input = self._terminal
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
        self._process = subprocess.Popen(
            argv,
            cwd=folder,
            env={"TERM": "xterm", **env},
            stdin=theirs if takes_input else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            # Only a session's own terminal gives it Ctrl-C.
            preexec_fn=partial(fcntl.ioctl, 1, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)

    def kill(self) -> None:
        self._process.send_signal(signal.SIGKILL)
        self._process.wait()

    def wait(self, typed: Callable[[], bytes]) -> int:
        """Returns its status, as `subprocess` gives one. `typed` waits for input, and gives none at its end."""
        if self._input >= 0:
            threading.Thread(target=self._feed, args=(typed,), daemon=True).start()
        # A program in the background may keep the terminal open, and write to it, after the command has ended.
        left = _MOST_BUFFERED
        while self._terminal >= 0 and left > 0:
            has_ended = self._process.poll() is not None
            try:
                is_ready = select.select([self._terminal], [], [], 0 if has_ended else 0.1)[0]
                data = os.read(self._terminal, 4096) if is_ready else b""
            except OSError:
                break
            os.write(1, data)
            left -= (len(data) or left) if has_ended else 0
        return self._process.wait()

    def _feed(self, typed: Callable[[], bytes]) -> None:
        with suppress(OSError), open(self._input, "wb", closefd=self._terminal < 0) as file:
            while data := typed():
                file.write(data)
                file.flush()
