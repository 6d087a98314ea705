"""`truewheel shell`."""

import sys
from typing import Any

import click

from truewheel.cli import flags
from truewheel.cli.status import watching
from truewheel.cli.terminal import keyboard, terminal_size, with_words


@click.command(cls=with_words("COMMAND"), epilog="Example: truewheel shell --config avx2 --python 3.12 -- ls build")
@flags.source
@flags.config
@flags.python
@flags.sandbox
@flags.offline
@flags.locked
@flags.gpus
@click.option("--command", "-c", metavar="LINE", help="Run this command line in place of a shell.")
@click.option("--fresh", is_flag=True, help="Start from the source, even if the job has failed.")
def shell(words: tuple[str, ...], command: str | None, fresh: bool, **given: Any) -> int:
    """Open a job's sandbox, or run one command there.

    If the job's last run failed, the sandbox is as that left it, with its build tree or its installed wheel.
    Nothing that you change there reaches the project.
    """
    from truewheel.commands.shell import open_shell

    words = (command,) if command else words
    size = terminal_size()
    with (
        watching("lines") as observer,
        open_shell(flags.options(**given), observer, fresh=fresh) as opened,
        keyboard(size, passes_signals=True),
    ):
        return opened.run(words, size, sys.stdin.fileno(), _write)


def _write(chunk: bytes) -> None:
    """Past `sys.stdout`, so that the command stops when its reader has left."""
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(chunk)
