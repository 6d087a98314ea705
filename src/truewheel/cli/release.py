"""`truewheel release` and `truewheel verify`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from truewheel.audit.findings import Finding
from truewheel.ci.cells import plan_cells
from truewheel.ci.matrix import Matrix, open_matrix
from truewheel.ci.run import Choice, plan_of
from truewheel.cli import flags
from truewheel.cli.build import show_plan
from truewheel.cli.output import say, show_failure, show_failures, show_findings, show_wheels
from truewheel.cli.status import watching
from truewheel.pipeline.context import RunPlan
from truewheel.pipeline.options import Options
from truewheel.plan.jobs import plan_jobs
from truewheel.results import Run
from truewheel.source.project import Project, peek_at


@click.command(epilog="Example: truewheel release --out dist && truewheel publish dist")
@flags.source
@flags.config
@flags.python
@flags.matrix
@click.option("--out", metavar="DIR", type=flags.FOLDER, default="dist", help="A new or empty folder. Default: dist")
@click.option(
    "--reports",
    metavar="DIR",
    type=flags.FOLDER,
    callback=flags.only_reports,
    help="For the reports, also of a release that fails.",
)
@click.option("--policy", "file", type=flags.FILE, help="Default: the one in release/.")
@click.option("--nightly", is_flag=True, help="Add .devYYYYMMDD, the commit's date, to the version. It needs no tag.")
@flags.building
@flags.driver
def release(
    source: Path,
    reference: str | None,
    out: Path,
    reports: Path | None,
    file: Path | None,
    nightly: bool,
    dry_run: bool,
    **given: Any,
) -> int:
    """Make an sdist and its wheels, and write them only if every gate passes.

    SOURCE is a project's folder with all its changes committed, or an sdist. It covers the `python` setting or else
    all Pythons.
    """
    from truewheel.release.make import Request, check_source, make_release
    from truewheel.release.policy import find_policy

    if reference and given["configs"]:
        raise click.UsageError("--matrix names the configs, so --config cannot be given too")
    with ExitStack() as stack:
        matrix = (
            stack.enter_context(open_matrix(reference, None if source == Path() else source)) if reference else None
        )
        policy = find_policy(matrix.source if matrix else source, file)
        if policy.matrix and not matrix and not given["configs"]:
            matrix = stack.enter_context(open_matrix(policy.matrix, policy.source))
        options = flags.options(source=policy.source, **given)
        request = Request(options, policy, partial(_plan, matrix, options), out, reports, nightly)
        if dry_run:
            project = stack.enter_context(peek_at(options.source))
            check_source(request, project)
            show_plan(project, request.plan(project).jobs, options, out)
            return 0
        with watching() as observer:
            made = make_release(request, observer)
    if made.described:
        show_wheels(made.run)
    if made.findings:
        say("")
        show_findings(_once_each(made.findings))
    if not made.described:
        return _failed(made.run, f"{out} was not written.")
    count, name = len(made.described.builds), f"{made.described.project} {made.described.project_version}"
    say("")
    say(
        (f"Released {name}", "bold"),
        f" to {out}: an sdist and {count} {'wheel' if count == 1 else 'wheels'}, each built twice alike.",
    )
    return 0


def _plan(matrix: Matrix | None, options: Options, project: Project) -> RunPlan:
    tests, above = options.tests, options.layers
    if matrix:
        return plan_of(Choice(pythons=options.pythons).apply(plan_cells(matrix, project, tests=tests, above=above)))
    return RunPlan(plan_jobs(project, options.configs, options.pythons, tests=tests, default_all=True, above=above))


def _once_each(findings: Sequence[Finding]) -> list[Finding]:
    """What holds for one wheel mostly holds for all."""
    files: dict[Finding, list[str]] = {}
    for finding in findings:
        files.setdefault(replace(finding, file="", subject=""), []).append(finding.file)
    return [replace(finding, file="\n".join(names)) for finding, names in files.items()]


def _ask(name: str) -> str:
    return str(click.prompt(f"The value of {name}", "", hide_input=True, show_default=False, err=True))


def _failed(run: Run, verdict: str) -> int:
    show_failures(run.jobs, run.advice)
    if run.failure:
        say("", stderr=True)
        show_failure(run.failure)
    say(f"{verdict} Reports: {run.reports}", stderr=True)
    return run.exit_status


@click.command(epilog="Example: truewheel verify dist --rebuild")
@click.argument("folder", metavar="DIR", type=flags.FOLDER)
@click.option("--rebuild", "rebuilds", is_flag=True, help="Also build the wheels again, with an empty store.")
@click.option("--only", metavar="GLOB", multiple=True, help="Rebuild only the jobs with such a name.")
@click.option(
    "--environment-pass",
    "names",
    metavar="NAME",
    multiple=True,
    callback=flags.joined,
    help="Pass this variable to the rebuild, as to the release.",
)
@flags.sandbox
@flags.jobs
def verify(folder: Path, rebuilds: bool, only: Sequence[str], names: Sequence[str], **given: Any) -> int:
    """Check that a release is whole and unchanged.

    Without --rebuild it needs no network and runs nothing of the project.
    """
    from truewheel.release.verify import verify

    if (only or names) and not rebuilds:
        raise click.UsageError(f"{'--only' if only else '--environment-pass'} needs --rebuild")
    manifest = verify(folder)
    name = f"{manifest.project} {manifest.project_version}"
    say(
        (f"{name} is whole", "bold"), f": {len(manifest.files) + 1} files have their hashes, and each wheel its RECORD."
    )
    if not rebuilds:
        return 0
    from truewheel.release.rebuild import not_passed, other_version, rebuild, withheld_values

    values = withheld_values(manifest, only, _ask if os.isatty(0) else None)
    with watching() as observer:
        for advice in filter(None, [other_version(manifest), not_passed(manifest, only, names)]):
            observer.note(advice)
        run = rebuild(
            folder, manifest, only, values, names, flags.options(source=folder / manifest.sdist, **given), observer
        )
    if run.exit_status:
        return _failed(run, f"{name} was not reproduced.")
    say(
        (f"{name} is reproduced", "bold"),
        f": {len(run.jobs)} of {len(manifest.builds)} wheels rebuilt to the same bytes.",
    )
    return 0
