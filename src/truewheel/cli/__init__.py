"""The `truewheel` command. Only this package prints or exits."""

import sys

import click

from truewheel import __version__
from truewheel.cli import build, configs, lock, toolchain
from truewheel.cli.output import show_error
from truewheel.errors import Interrupted, TruewheelError, explained


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="truewheel")
def truewheel() -> None:
    """Build tested, reproducible manylinux wheels in a locked, offline toolchain."""


for _command in (build.build, configs.configs, lock.lock, toolchain.toolchain):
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
