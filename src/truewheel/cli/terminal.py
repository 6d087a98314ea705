"""For the commands that lend a person's terminal to the sandbox."""

import os
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click


def with_words(name: str) -> type[click.Command]:
    class WithWords(click.Command):
        """What follows `--` is the parameter `words`, also when SOURCE is left out."""

        def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
            end = args.index("--") if "--" in args else len(args)
            rest = super().parse_args(ctx, args[:end])
            ctx.params["words"] = tuple(args[end + 1 :])
            return rest

        def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
            return [*super().collect_usage_pieces(ctx), f"[-- {name}...]"]

    return WithWords


def terminal_size() -> tuple[int, ...]:
    """Its rows and columns. Empty without a terminal, and in the background, where a change to it would stop us."""
    is_ours = sys.stdin.isatty() and sys.stdout.isatty()
    try:
        return tuple(reversed(os.get_terminal_size())) if is_ours and os.tcgetpgrp(0) == os.getpgrp() else ()
    except OSError:
        # It is not this session's own.
        return tuple(reversed(os.get_terminal_size()))


@contextmanager
def keyboard(size: Sequence[int], *, passes_signals: bool) -> Iterator[None]:
    """Each key goes to the sandbox's terminal as it is pressed, and with `passes_signals` Ctrl-C too."""
    if not size:
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    (tty.setraw if passes_signals else tty.setcbreak)(sys.stdin, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
