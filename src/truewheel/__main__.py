"""The program. What happens before the command line has been imported is handled here."""

import os
import signal
import sys

from truewheel.guest.garbage import collect_seldom


def run() -> None:
    if os.name != "posix":
        sys.stderr.write("error: truewheel builds on x86-64 Linux, and this is Windows\n  hint: run it in WSL 2\n")
        sys.exit(3)
    # If the caller ignores it, every program that truewheel starts would seem to succeed.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    collect_seldom()
    try:
        from truewheel import cli
    except KeyboardInterrupt:
        sys.exit(130)
    cli.run()


if __name__ == "__main__":
    run()
