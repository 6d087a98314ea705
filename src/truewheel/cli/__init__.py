"""The `truewheel` command. Only this package prints or exits."""

import io
import os
import signal
import sys

import click

from truewheel import __version__
from truewheel.cli import streams
from truewheel.cli.lazy import LazyCommands
from truewheel.cli.output import show_error
from truewheel.errors import Interrupted, MachineError, TruewheelError, explained
from truewheel.pipeline.effects import Effects
from truewheel.redaction import redact

_COMMANDS = "audit build cache ci completion configs doctor init lock profile publish release shell test toolchain"


@click.group(
    commands=LazyCommands({name: name for name in _COMMANDS.split()}, verify="release"),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: truewheel build --python 3.12,3.13",
)
@click.version_option(__version__, prog_name="truewheel")
def truewheel() -> None:
    """Build tested, reproducible manylinux wheels in a locked, offline toolchain."""


def main(arguments: list[str] | None = None, effects: Effects | None = None) -> None:
    try:
        sys.exit(truewheel.main(arguments, prog_name="truewheel", standalone_mode=False, obj=effects))
    except click.ClickException as usage:
        usage.show(text := io.StringIO())
        sys.stderr.write(redact(text.getvalue()))
        sys.exit(usage.exit_code)
    except click.Abort:
        error: TruewheelError = Interrupted()
    except Exception as caught:
        error = explained(caught)
    show_error(error)
    sys.exit(error.exit_status)


def run() -> None:
    """The program. It skips the interpreter's teardown, during which py-rattler's idle threads can crash it."""
    output = streams.guard()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 0
        sys.stdout.flush()
        # A reader that has left wanted no more. Any other failure has lost output.
        if output.failure and not isinstance(output.failure, BrokenPipeError):
            show_error(MachineError(f"cannot write to standard output: {output.failure.strerror}"))
            status = status or MachineError.exit_status
        sys.stderr.flush()
        os._exit(status)
