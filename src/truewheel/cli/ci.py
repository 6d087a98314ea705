"""`truewheel ci`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from truewheel.ci.cells import Cell, matching, with_providers
from truewheel.ci.expansion import plan_cells
from truewheel.ci.matrix import Matrix, matrices_of, open_matrix, read_matrix
from truewheel.ci.run import Choice, last_results, run_matrix
from truewheel.cli import completion, flags
from truewheel.cli.build import show_plan
from truewheel.cli.lazy import LazyCommands
from truewheel.cli.output import say, show_grid, show_run, show_table
from truewheel.cli.status import watching
from truewheel.errors import SettingsError
from truewheel.pipeline.options import Options
from truewheel.plan.arguments import shown
from truewheel.source.project import peek_at


def _shard(_context: click.Context, _parameter: click.Parameter, value: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", value)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("it must be I/N, with I from 1 to N")
    return int(match[1]), int(match[2])


matrix_argument = click.argument(
    "reference", metavar="[MATRIX]", required=False, callback=flags.not_empty, shell_complete=completion.matrices
)
_only = click.option("--only", metavar="GLOB", multiple=True, help="Only the cells with such a name. May be repeated.")
_sharding = click.option("--shard", metavar="I/N", default="1/1", callback=_shard, help="The I-th of N parts, from 1.")


def _cells(matrix: Matrix, options: Options | None = None) -> list[Cell]:
    options = options or Options(matrix.source)
    with peek_at(matrix.source) as project:
        return plan_cells(matrix, project, tests=options.tests, above=options.layers)


def _where(source: Path | None) -> list[str]:
    return ["--source", shown(source)] if source else []


def _again(options: Options) -> list[str]:
    """The flags that decide whether a cell fails."""
    switches = {"--no-test": not options.tests, "--locked": options.locked, "--offline": options.offline}
    values = {"--timeout": options.timeout, "--gpus": options.gpus}
    values["--sandbox"] = "" if options.sandbox == "auto" else options.sandbox
    return [*(flag for flag, on in switches.items() if on), *(f"{flag}={it}" for flag, it in values.items() if it)]


@click.group(
    commands=LazyCommands(dict.fromkeys(("export", "check-tag", "stage", "cache-key"), "export")),
    epilog="Example: truewheel ci run presubmit",
)
def ci() -> None:
    """Run a matrix of builds here, or hand it to a CI service.

    MATRIX is the name of a file in the project's ci/ folder, or a path. The default is the only one, or presubmit.
    """


@ci.command("list", epilog="Example: truewheel ci list presubmit --shard 1/2")
@matrix_argument
@flags.source_option
@_only
@_sharding
def list_(reference: str | None, source: Path | None, only: Sequence[str], shard: tuple[int, int]) -> None:
    """List the cells of a matrix with the wheels that each gives or, without one, the matrices."""
    if not reference and not only and shard == (1, 1):
        with matrices_of(source) as found:
            matrices = [read_matrix(path, name, source) for name, path in found.items()]
            if rows := [[it.reference, str(len(_cells(it))), it.description] for it in matrices]:
                show_table(["Matrix", "Cells", "Purpose"], rows)
                return
    with open_matrix(reference, source) as matrix:
        cells = Choice(only, shard=shard).apply(whole := _cells(matrix))
    providers, width = with_providers(whole), max((len(cell.name) for cell in cells), default=0)
    for cell in cells:
        provider = providers[cell.name][0]
        facts = {
            "may fail": cell.may_fail,
            f"unless the wheel of {provider.python} is abi3": provider is not cell,
            "not hermetic; not run here": not cell.job,
        }
        remarks = "; ".join(remark for remark, holds in facts.items() if holds)
        say(f"{cell.name:{width}}  {' '.join(cell.wheels)}", (f"  ({remarks})" if remarks else "", "dim"))
    for note in dict.fromkeys(note for cell in cells if cell.handover for note in cell.handover.notes):
        say(("note: ", "yellow"), note, stderr=True)


@ci.command(epilog="Example: truewheel ci run presubmit --only '*avx2' --fail-fast")
@matrix_argument
@flags.source_option
@flags.out
@flags.reports
@_only
@flags.python
@_sharding
@click.option("--fail-fast", is_flag=True, help="Stop the other cells when one fails.")
@click.option("--rerun-failed", is_flag=True, help="Only the cells that did not pass last time, by its reports.")
@flags.building
def run(
    reference: str | None,
    source: Path | None,
    out: Path,
    reports: Path | None,
    only: Sequence[str],
    pythons: Sequence[str],
    shard: tuple[int, int],
    rerun_failed: bool,
    dry_run: bool,
    **given: Any,
) -> int:
    """Build, audit and test each cell of a matrix."""
    reports = reports or out / ".reports"
    with open_matrix(reference, source) as matrix:
        options = flags.options(source=matrix.source, **given)
        choice = Choice(only, pythons, shard)
        if rerun_failed:
            last, chosen = last_results(reports, matrix), {it.name for it in choice.to_run(_cells(matrix))}
            if last is None or chosen.isdisjoint([*last.cells, *last.passed]):
                message = f"--rerun-failed needs an earlier run of these cells, and {reports} has none"
                raise SettingsError(message, hint="give the same --out or --reports as that run had")
            if chosen.isdisjoint(last.cells):
                is_whole = not last.cells and chosen.issubset(last.passed)
                verdict = "Every cell passed" if is_whole else "None of the chosen cells failed"
                say(f"{verdict} last time, so there is nothing to rerun.")
                return 0
            choice = replace(choice, among=frozenset(last.cells))
        if dry_run:
            jobs = [cell.job for cell in choice.to_run(_cells(matrix, options)) if cell.job]
            with peek_at(matrix.source) as project:
                show_plan(project, jobs, options, out)
            return 0
        with watching("grid") as observer:
            done = run_matrix(matrix, choice, options, out, reports, observer, [*_where(source), *_again(options)])
    show_grid(done.outcomes())
    show_run(done)
    return done.exit_status


@ci.command(epilog="Example: truewheel ci bisect presubmit --only cp312-x86_64-release --good v1.0")
@matrix_argument
@flags.source_option
@_only
@click.option("--good", metavar="COMMIT", required=True, help="A commit at which the cell passes.")
@click.option("--bad", metavar="COMMIT", default="HEAD", help="A commit at which it fails. Default: HEAD")
@flags.sandbox
@flags.no_test
@flags.offline
@flags.timeout
def bisect(reference: str | None, source: Path | None, only: Sequence[str], good: str, bad: str, **given: Any) -> None:
    """Find the first commit at which a cell fails.

    It works in a clone, so your checkout stays as it is, and changes that are not committed play no part.
    """
    from truewheel.ci.bisect import bisect

    with open_matrix(reference, source) as matrix:
        cells = _cells(matrix)
        chosen = [cell for cell in matching(cells, only) if cell.job]
        names = [cell.name for cell in chosen]
        if not chosen or chosen not in ([chosen[-1]], with_providers(cells)[chosen[-1].name]):
            raise SettingsError("a search is for one cell", hint=f"choose it with --only: {', '.join(names)}")
        with watching("lines") as observer:
            commit = bisect(matrix, names, good, bad, _again(flags.options(source=matrix.source, **given)), observer)
    say(f"The first commit at which {names[-1]} fails: ", (commit, "bold"))


@ci.command("bisect-step", hidden=True)
@click.argument("path", type=Path)
@click.argument("cells", nargs=-1)
@click.option("--source", type=Path)
@click.option("--origin", type=Path)
@click.option("--out", type=Path)
@flags.sandbox
@flags.no_test
@flags.offline
@flags.timeout
def bisect_step(path: Path, cells: Sequence[str], source: Path, origin: Path, out: Path, **given: Any) -> int:
    from truewheel.ci.bisect import judge

    with watching("nothing") as observer:
        options = flags.options(source=source, keeps_failures=False, **given)
        status, line = judge(path, cells, options, origin, out, observer)
    say(line, stderr=True)
    return status
