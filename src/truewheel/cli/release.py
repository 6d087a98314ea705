"""`truewheel release` and `truewheel verify`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from truewheel.audit.findings import Finding, apply_waivers, errors
from truewheel.ci.matrix import open_matrix
from truewheel.cli import flags
from truewheel.cli.build import show_plan
from truewheel.cli.output import say, show_failure, show_failures, show_findings, show_table, show_wheels
from truewheel.cli.status import watching
from truewheel.errors import JobError
from truewheel.release.manifest import Manifest
from truewheel.results import Run
from truewheel.source.project import peek_at

if TYPE_CHECKING:
    from truewheel.release.request import Request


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
@click.option(
    "--gather",
    metavar="DIR",
    type=flags.FOLDER,
    multiple=True,
    help="Take in the wheels and the parts below this folder, which other machines built. Repeat it.",
)
@click.option("--sdist-only", is_flag=True, help="Write a part that holds only the sdist.")
@click.option(
    "--only", metavar="GLOB", multiple=True, help="Write a part that holds the hermetic cells with such a name."
)
@click.option("--sdist", metavar="DIR", type=flags.PATH, help="Take the sdist of this part, and make none.")
@flags.building
@flags.driver
def release(
    source: Path,
    reference: str | None,
    out: Path,
    reports: Path | None,
    file: Path | None,
    nightly: bool,
    gather: tuple[Path, ...],
    sdist_only: bool,
    only: tuple[str, ...],
    sdist: Path | None,
    dry_run: bool,
    **given: Any,
) -> int:
    """Make an sdist and its wheels, and write them only if every gate passes.

    SOURCE is a project's folder with all its changes committed, or an sdist. It covers the `python` setting or else
    all Pythons. A release can also be made in parts, on several machines, which --gather then puts together.
    """
    from truewheel.release.make import make_release
    from truewheel.release.policy import find_policy
    from truewheel.release.request import Request

    if reference and given["configs"]:
        raise click.UsageError("--matrix names the configs, so --config cannot be given too")
    if sdist_only and (only or sdist or gather):
        raise click.UsageError("--sdist-only cannot be given with --only, --sdist or --gather")
    if only and gather:
        raise click.UsageError("--only makes a part and --gather a whole release, so they cannot be given together")
    with ExitStack() as stack:
        matrix = (
            stack.enter_context(open_matrix(reference, None if source == Path() else source)) if reference else None
        )
        policy = find_policy(matrix.source if matrix else source, file)
        if policy.matrix and not matrix and not given["configs"]:
            matrix = stack.enter_context(open_matrix(policy.matrix, policy.source))
        options = flags.options(source=policy.source, **given)
        request = Request(options, policy, matrix, out, reports, nightly, sdist_only, only, sdist, gather)
        if dry_run:
            return _rehearse(request)
        with watching() as observer:
            made = make_release(request, observer)
    if made.described:
        show_wheels(made.run)
    if made.described and made.described.gathered:
        say("")
        show_table(
            ["Gathered, not hermetic", "Cells"], [[it.wheel, " ".join(it.cells)] for it in made.described.gathered]
        )
    _show_findings(made.findings)
    if not made.described:
        return _failed(made.run, f"{out} was not written.")
    name, built, gathered = _name(made.described), len(made.described.builds), len(made.described.gathered)
    held = f"an sdist and {_wheels(built)}, each built twice alike" if built else "an sdist"
    held += f", and {_wheels(gathered)} that {'was' if gathered == 1 else 'were'} only gathered" if gathered else ""
    say("")
    say((f"Wrote a part of {name}" if request.is_part else f"Released {name}", "bold"), f" to {out}: {held}.")
    return 0


def _rehearse(request: "Request") -> int:
    from truewheel.release.gathering.intake import survey
    from truewheel.release.make import check_source
    from truewheel.release.request import plan_release

    with peek_at(request.options.source) as project:
        commit = check_source(request, project)
        intake = survey(request, plan_release(request, project), commit.id if commit else "")
        for note in intake.notes:
            say(("note: ", "yellow"), note, stderr=True)
        show_plan(project, intake.left, request.options, request.out)
    for path in (*(it.part.folder / it.build.wheel for it in intake.taken), *intake.wheels):
        say(("gather ", "bold"), str(path))
    _show_findings(findings := apply_waivers(intake.findings, request.policy.waive))
    # Without --gather, this shows the plan of a matrix whose other wheels do not exist yet.
    return JobError.exit_status if request.inputs and errors(findings) else 0


def _name(manifest: Manifest) -> str:
    return f"{manifest.project} {manifest.project_version}"


def _wheels(count: int) -> str:
    return f"{count} {'wheel' if count == 1 else 'wheels'}"


def _show_findings(findings: Sequence[Finding]) -> None:
    """What holds for one wheel mostly holds for all, and is told once."""
    files: dict[Finding, dict[str, None]] = {}
    for finding in findings:
        files.setdefault(replace(finding, file="", subject=""), {})[finding.file] = None
    if files:
        say("")
        show_findings([replace(finding, file="\n".join(names)) for finding, names in files.items()])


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
    name = _name(manifest)
    say(
        (f"{name} is whole", "bold"), f": {len(manifest.files) + 1} files have their hashes, and each wheel its RECORD."
    )
    if manifest.gathered:
        say(f"Hermetic: {_wheels(len(manifest.builds))}. Only gathered: {_wheels(len(manifest.gathered))}.")
    if manifest.loans:
        say(f"Its hermetic builds saw the sdist and the files of the checkout in {', '.join(manifest.loans)}.")
    if not rebuilds:
        return 0
    for wheel in manifest.gathered:
        say(("  not rebuilt, since it was only gathered: ", "yellow"), wheel.wheel)
    if not manifest.builds:
        say(("Nothing was rebuilt", "bold"), f": {name} has no hermetic wheel.")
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
        (f"The hermetic wheels of {name} are reproduced" if manifest.gathered else f"{name} is reproduced", "bold"),
        f": {len(run.jobs)} of {len(manifest.wheels)} wheels rebuilt to the same bytes.",
    )
    return 0
