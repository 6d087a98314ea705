"""The `truewheel` command. Only this package prints or exits."""

import os
import signal
import sys
from contextlib import suppress

import click

from truewheel import __version__
from truewheel.cli import (
    audit,
    build,
    cache,
    ci,
    completion,
    configs,
    doctor,
    lock,
    profile,
    publish,
    release,
    shell,
    toolchain,
)
from truewheel.cli.output import show_error
from truewheel.errors import Interrupted, TruewheelError, explained


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: truewheel build --python 3.12,3.13",
)
@click.version_option(__version__, prog_name="truewheel")
def truewheel() -> None:
    """Build tested, reproducible manylinux wheels in a locked, offline toolchain."""


for _command in (
    build.build,
    configs.configs,
    lock.lock,
    toolchain.toolchain,
    audit.audit,
    profile.profile,
    ci.ci,
    shell.shell,
    release.release,
    release.verify,
    publish.publish,
    cache.cache,
    doctor.doctor,
    completion.completion,
):
    truewheel.add_command(_command)


def main() -> None:
    try:
        sys.exit(truewheel.main(prog_name="truewheel", standalone_mode=False))
    except click.ClickException as usage:
        usage.show()
        sys.exit(usage.exit_code)
    except click.Abort:
        error: TruewheelError = Interrupted()
    except Exception as caught:
        error = explained(caught)
    show_error(error)
    sys.exit(error.exit_status)


def run() -> None:
    """The program. It skips the interpreter's teardown, during which py-rattler's idle threads can crash it."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except SystemExit as stop:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(stop.code if isinstance(stop.code, int) else 0)
