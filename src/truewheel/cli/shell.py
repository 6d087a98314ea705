"""`truewheel shell`."""

import os
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from truewheel.cli import flags
from truewheel.cli.status import watching


class _WithCommand(click.Command):
    """What follows `--` is the command, also when SOURCE is left out."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["words"] = tuple(args[end + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command(cls=_WithCommand, epilog="Example: truewheel shell --config avx2 --python 3.12 -- ls build")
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
    is_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    size = tuple(reversed(os.get_terminal_size())) if is_terminal else ()
    with (
        watching("lines") as observer,
        open_shell(flags.options(**given), observer, fresh=fresh) as opened,
        _raw(is_terminal),
    ):
        return opened.run(words, size, sys.stdin.fileno(), _write)


def _write(chunk: bytes) -> None:
    """Past `sys.stdout`, so that the command stops when its reader has left."""
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(chunk)


@contextmanager
def _raw(is_terminal: bool) -> Iterator[None]:
    """Every key, Ctrl-C included, goes to the sandbox's terminal."""
    if not is_terminal:
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
