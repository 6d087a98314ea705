"""Printing results. A project's text is never read as markup."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from truewheel.audit.findings import Finding
from truewheel.errors import TruewheelError
from truewheel.reports import coverage
from truewheel.results import Failure, JobResult, PythonResult, Run
from truewheel.text import clean, first_of

_MOST_DETAILS = 8
STYLES = {"passed": "green", "failed": "red", "allowed failure": "yellow", "waiting": "dim", "not run": "dim"}


@cache
def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        # A log has no right edge.
        made.width = 1000
    return made


def say(*pieces: str | tuple[str, str], stderr: bool = False) -> None:
    """One line, never wrapped, so that paths and commands can be copied. A piece may come with its style."""
    styled = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    console(stderr=stderr).print(Text.assemble(*((clean(text), style) for text, style in styled)), soft_wrap=True)


def _table(headings: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        # A tag or a hash in two pieces could not be read, nor searched for.
        table.add_column(heading, overflow="fold", no_wrap=heading in ("Tag", "SHA-256"))
    return table


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = _table(headings)
    for row in rows:
        table.add_row(*(Text(clean(cell)) for cell in row))
    _print(table)


def _print(table: Table) -> None:
    for line in console().render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console().print(text)


def grid(states: Mapping[str, str]) -> Table:
    """Of cells by name, such as cp312-x86_64-release: a column for each Python, and a row for each stack."""
    cells = {tuple(name.split("-", 1)): state for name, state in states.items()}
    pythons, rows = sorted({python for python, _ in cells}), dict.fromkeys(row for _, row in cells)
    table = _table(["", *pythons])
    for row in rows:
        found = (cells.get((python, row), "") for python in pythons)
        table.add_row(Text(clean(row)), *(Text(state, STYLES.get(state, "cyan")) for state in found))
    return table


def show_grid(states: Mapping[str, str]) -> None:
    if states:
        say("")
        _print(grid(states))


def show_findings(findings: Sequence[Finding]) -> None:
    def describe(finding: Finding) -> str:
        return "\n  ".join([finding.message, *(clean(line)[:400] for line in first_of(finding.details, _MOST_DETAILS))])

    if findings:
        rows = [[it.severity, it.check, it.file, describe(it)] for it in findings]
        show_table(["Severity", "Check", "File", "Finding"], rows)
    for hint in dict.fromkeys(it.hint for it in findings if it.hint and not it.waived_by):
        say(("  hint: ", "bold cyan"), hint)


def show_error(error: TruewheelError) -> None:
    show_failure(Failure.of(error))


def show_failure(failure: Failure, heading: str = "") -> None:
    say(("error: ", "bold red"), (heading, "bold"), failure.message, stderr=True)
    for line in failure.excerpt.splitlines():
        say(f"    {line}", stderr=True)
    if failure.hint:
        say(("  hint: ", "bold cyan"), failure.hint, stderr=True)


def show_failures(results: Iterable[JobResult], advice: Mapping[str, Mapping[str, str]]) -> None:
    """Jobs that failed alike, as a compile error makes them, are told once."""
    alike: dict[Failure, list[JobResult]] = {}
    for result in results:
        if result.failure and result.outcome != "interrupted":
            alike.setdefault(result.failure, []).append(result)
    for failure, group in alike.items():
        say("", stderr=True)
        checks = group[0].pythons
        python = f" on Python {checks[-1].python}" if len(checks) > 1 and not checks[-1].ok else ""
        show_failure(failure, f"{', '.join(r.job.name for r in group)} failed in step '{failure.step}'{python}: ")
        for result in group:
            say(
                ("  log: ", "bold"), str(result.log), " (it is allowed to fail)" if result.may_fail else "", stderr=True
            )
            for heading, command in advice.get(result.job.name, {}).items():
                say((f"  {heading}: ", "bold"), command, stderr=True)


def show_wheels(run: Run) -> None:
    if delivered := [(result, result.wheel) for result in run.jobs if result.wheel]:
        say("")
        show_table(
            ["Tag", "Size", "SHA-256", "Tests", "Time"],
            [
                [wheel.tag, decimal(wheel.size), wheel.sha256[:12], _tests(result.pythons), _time(result)]
                for result, wheel in delivered
            ],
        )
        say("")
        for _, wheel in delivered:
            say(str(wheel.path))
        for target in dict.fromkeys(result.job.target for result, _ in delivered if result.job.target.remark):
            say((f"{target.tag}: ", "bold"), target.remark)
        if findings := [finding for result, _ in delivered for finding in result.findings]:
            say("")
            show_findings(findings)


def show_coverage(run: Run) -> None:
    if totals := coverage.totals(coverage.merged(run)):
        say("")
        show_table(["Language", "Lines", "Reached", "Share"], ([name, *it.cells()] for name, it in totals.items()))
        say(str(run.reports / coverage.PAGE))


def show_run(run: Run) -> None:
    if run.failure:
        show_failure(run.failure)
    show_wheels(run)
    show_coverage(run)
    show_failures(run.jobs, run.advice)
    if not run.failure:
        outcomes = [result.outcome for result in run.jobs] + ["not run" for _ in run.not_run]
        built = sum(1 for result in run.jobs if result.wheel)
        counts = [f"{built} {'wheel' if built == 1 else 'wheels'} built"]
        counts += [f"{outcomes.count(kind)} {kind}" for kind in dict.fromkeys(outcomes) if kind != "passed"]
        say("")
        say(
            (", ".join(counts), "bold"),
            f" in {run.seconds:.1f} s ({run.sandbox or 'no sandbox needed'}). Reports: {run.reports}",
        )


def _tests(checks: Sequence[PythonResult]) -> str:
    return "\n".join(f"{check.python}: {check.describe()}" if len(checks) > 1 else check.describe() for check in checks)


def _time(result: JobResult) -> str:
    if any(step.name == "gather" for step in result.steps):
        return "gathered"
    return "cached" if result.cached else f"{result.seconds:.1f} s"
