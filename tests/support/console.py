"""The real command on a terminal of its own, for a test to read and type into."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

from support.command import TRUEWHEEL
from truewheel.text import clean


class Console:
    def __init__(self, *args, cwd):
        self._terminal, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 160, 0, 0))
        argv = ["setsid", "--ctty", *TRUEWHEEL, *map(str, args)]
        self.process = subprocess.Popen(argv, cwd=cwd, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self._unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.process.terminate()
        os.close(self._terminal)
        self.process.wait()

    def expect(self, text, seconds=400):
        """Returns all that it has shown since the last call, up to that text."""
        deadline = time.monotonic() + seconds
        while text not in (shown := clean(self._unread.decode(errors="replace"))):
            assert select.select([self._terminal], [], [], max(deadline - time.monotonic(), 0))[0], shown
            try:
                self._unread += os.read(self._terminal, 4096)
            except OSError:
                raise AssertionError(shown) from None
        before, _, after = shown.partition(text)
        self._unread = after.encode()
        return before + text

    def type(self, text):
        os.write(self._terminal, text.encode())
