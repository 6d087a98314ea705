"""`truewheel lock`."""

from typing import Any

import click

from truewheel.cli import flags
from truewheel.cli.output import say, show_failures
from truewheel.cli.status import watching
from truewheel.pipeline.lock import lock_project
from truewheel.pipeline.options import Options


@click.command(epilog="Example: truewheel lock && truewheel build --locked")
@flags.source
@flags.config
@flags.python
@flags.sandbox
@flags.jobs
@flags.offline
@flags.refresh
def lock(**given: Any) -> int:
    """Pin toolchains, packages and requirements in truewheel.lock.

    It covers the `python` setting or else all Pythons, and keeps existing pins unless --refresh is given.
    The lock of an sdist goes in the current folder.
    """
    options = Options(**given)
    flags.check_network_flags(offline=options.offline, refresh=options.refresh)
    with watching() as observer:
        path, written, failed = lock_project(options, observer)
    if failed:
        show_failures(failed)
        say(f"\n{path} was not written", stderr=True)
        return max(result.failure.exit_status for result in failed if result.failure)
    files = {pin for resolution in written.resolutions for pin in resolution.files}
    packages = {pin for part in written.packages for pin in part.packages}
    say(
        f"Wrote {path}: {len(written.toolchains)} toolchains, {len(packages)} conda packages, {len(files)} Python files"
    )
    return 0
