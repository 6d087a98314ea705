"""`truewheel lock`."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import click

from truewheel.ci.cells import plan_cells
from truewheel.ci.matrix import Matrix, open_matrix
from truewheel.cli import flags
from truewheel.cli.output import say, show_failures
from truewheel.cli.status import watching
from truewheel.commands.lock import lock_project
from truewheel.plan.jobs import Job
from truewheel.source.project import Project


@click.command(epilog="Example: truewheel lock && truewheel build --locked")
@flags.source
@flags.config
@flags.python
@flags.sandbox
@flags.jobs
@flags.offline
@flags.refresh
@flags.matrix
@click.option("--build", "builds", is_flag=True, help="Also build and test, to pin what is asked for only then.")
def lock(reference: str | None, builds: bool, **given: Any) -> int:
    """Pin toolchains, packages and requirements in truewheel.lock.

    It covers the `python` setting or else all Pythons, and keeps existing pins unless --refresh is given.
    The lock of an sdist goes in the current folder.
    """
    options = flags.options(**given)
    with ExitStack() as stack:
        plan = None
        if reference:
            matrix = stack.enter_context(open_matrix(reference, options.source))
            options = replace(options, source=matrix.source)
            plan = partial(_jobs_of, matrix)
        path, written, failed = lock_project(options, stack.enter_context(watching()), plan, builds=builds)
    if failed:
        show_failures(failed, {})
        say(f"\n{path} was not written", stderr=True)
        return max(result.failure.exit_status for result in failed if result.failure)
    files = {pin for resolution in written.resolutions for pin in resolution.files}
    packages = {pin for part in written.packages for pin in part.packages}
    counts = f"{len(written.toolchains)} toolchains, {len(packages)} further conda packages, {len(files)} Python files"
    if served := {pin for record in written.served for pin in record.pins if pin.sha256}:
        counts += f", {len(served)} files that its commands ask for"
    say(f"Wrote {path}: {counts}")
    return 0


def _jobs_of(matrix: Matrix, project: Project) -> list[Job]:
    return [cell.job for cell in plan_cells(matrix, project) if cell.job]
