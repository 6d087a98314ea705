"""`truewheel lock`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import click
from packaging.utils import canonicalize_name

from truewheel.ci.expansion import plan_cells
from truewheel.ci.matrix import Matrix, open_matrix
from truewheel.cli import flags
from truewheel.cli.output import say, show_failures
from truewheel.cli.status import watching
from truewheel.commands.lock import Locked, check_lock, lock_project
from truewheel.locks.earlier import pinned_versions
from truewheel.plan.jobs import Job
from truewheel.plan.lock import FILE
from truewheel.results import JobResult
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
@click.option("--check", is_flag=True, help="Change nothing, and exit with status 1 if the lock is stale or missing.")
@click.option(
    "--upgrade-package",
    "upgrades",
    metavar="NAME",
    multiple=True,
    callback=flags.joined,
    help="Move this package or crate to its newest version, and others only if they must. May be repeated.",
)
def lock(reference: str | None, builds: bool, check: bool, upgrades: Sequence[str], **given: Any) -> int:
    """Pin toolchains, packages and requirements in truewheel.lock.

    It covers the `python` setting or else all Pythons, and keeps existing pins unless --refresh is given.
    The lock of an sdist goes in the current folder.
    """
    options = flags.options(**given)
    modes = {"--check": check, "--refresh": options.refresh, "--upgrade-package": upgrades}
    if len(chosen := [flag for flag, is_given in modes.items() if is_given]) > 1:
        raise click.UsageError(f"{' and '.join(chosen)} cannot be given together")
    if upgrades and options.offline:
        raise click.UsageError("--upgrade-package needs the network, which --offline forbids")
    with ExitStack() as stack:
        plan = None
        if reference:
            matrix = stack.enter_context(open_matrix(reference, options.source))
            options = replace(options, source=matrix.source)
            plan = partial(_jobs_of, matrix)
        observer = stack.enter_context(watching())
        if check:
            problems, failed = check_lock(options, observer, plan, builds=builds)
        else:
            made = lock_project(options, observer, plan, builds=builds, upgrades=upgrades)
    return _show_check(problems, failed) if check else _show_lock(made, upgrades)


def _show_check(problems: Sequence[str], failed: Sequence[JobResult]) -> int:
    for problem in problems:
        say(("error: ", "bold red"), problem, stderr=True)
    if problems:
        say(("  hint: ", "bold cyan"), "run the same command without --check", stderr=True)
    if failed:
        return _show_failed(failed, f"{FILE} could not be checked")
    if not problems:
        say(f"{FILE} is up to date")
    return 1 if problems else 0


def _show_failed(failed: Sequence[JobResult], verdict: str) -> int:
    show_failures(failed, {})
    say(f"\n{verdict}", stderr=True)
    return max(result.failure.exit_status for result in failed if result.failure)


def _show_lock(made: Locked, upgrades: Sequence[str]) -> int:
    if made.failed:
        return _show_failed(made.failed, f"{made.path} was not written")
    written = made.lock
    _show_changes(made, set(map(canonicalize_name, upgrades)))
    files = {pin for resolution in written.resolutions for pin in resolution.files}
    packages = {pin for part in written.packages for pin in part.packages}
    counts = f"{len(written.toolchains)} toolchains, {len(packages)} further conda packages, {len(files)} Python files"
    if served := {pin for record in written.served for pin in record.pins if pin.sha256}:
        counts += f", {len(served)} files that its commands ask for"
    say(f"Wrote {made.path}: {counts}")
    return 0


def _show_changes(made: Locked, upgraded: set[str]) -> None:
    old, new = pinned_versions(made.earlier, made.jobs), pinned_versions(made.lock, made.jobs)
    for name in sorted(old.keys() & new.keys()):
        before, after = (", ".join(sorted(it[name])) for it in (old, new))
        if before != after:
            say(f"{name} {before} -> {after}")
        elif name in upgraded:
            say(f"{name} stays at {after}: nothing newer fits")
    others = {job: pinned_versions(made.lock, [job]) for job in made.lock.jobs if upgraded and job not in made.jobs}
    for name in sorted(upgraded):
        if left := [job for job, pins in others.items() if pins.get(name, set()) - new.get(name, set())]:
            advice = "give the --config, --python or --matrix that locked them"
            say(("note: ", "yellow"), f"{name} was not upgraded for {', '.join(left)}; {advice}", stderr=True)


def _jobs_of(matrix: Matrix, project: Project) -> list[Job]:
    return [cell.job for cell in plan_cells(matrix, project) if cell.job]
