"""`truewheel profile`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import click
from rich.filesize import decimal

from truewheel.cli.output import say, show_table
from truewheel.profile.model import read_trace
from truewheel.profile.summary import Summary, changes, summarise

_LONGEST_NAME = 100
_SMALLEST_CHANGE = 0.005


@click.command(epilog="Example: truewheel profile wheelhouse/.reports/profile.json.gz --against before.json.gz")
@click.argument("trace", type=click.Path(path_type=Path))
@click.option("--against", metavar="TRACE", type=click.Path(path_type=Path), help="An earlier trace to compare with.")
@click.option(
    "--fail-above",
    metavar="PERCENT",
    type=click.FloatRange(min=0),
    help="With --against: exit with status 1 if the run took more than this much longer.",
)
@click.option("--top", metavar="N", type=click.IntRange(min=1), default=8, help="Rows in each table. Default: 8")
def profile(trace: Path, against: Path | None, fail_above: float | None, top: int) -> int:
    """Show where a build's time went.

    TRACE is a run's profile.json.gz, its folder of reports, or its output folder.
    """
    if fail_above is not None and not against:
        raise click.UsageError("--fail-above needs --against")
    now = summarise(read_trace(trace))
    if not against:
        _show(now, top)
        return 0
    before = summarise(read_trace(against))
    _compare(now, before, top)
    if fail_above is not None and now.seconds > before.seconds * (1 + fail_above / 100):
        say("")
        say(("error: ", "bold red"), f"the run is more than {fail_above:g}% slower", stderr=True)
        return 1
    return 0


def _time(seconds: float) -> str:
    return f"{seconds:7.2f} s"


def _section(headings: Sequence[str], rows: Iterable[Sequence[str]], top: int | None) -> None:
    if shown := [
        [name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}...", *rest]
        for name, *rest in islice(rows, top)
    ]:
        say("")
        show_table(headings, shown)


def _headline(summary: Summary) -> str:
    hits, compiles = summary.cache_hits
    cache = f"{hits} of {compiles} compiles ({hits / compiles:.0%})" if compiles else "nothing was compiled"
    return f"{summary.seconds:.2f} s. Cores in use: {summary.busy_cores:.1f} of {summary.cores}. Cache hits: {cache}."


def _show(summary: Summary, top: int) -> None:
    def ranking(heading: str, totals: Mapping[str, float], most: int | None = top) -> None:
        _section([heading, "Time"], ([name, _time(seconds)] for name, seconds in totals.items()), most)

    say((_headline(summary), "bold"))
    ranking("Phase", summary.phases, None)
    path = summary.critical_path.items()
    rows = ([name, job, _time(seconds), f"{seconds / summary.seconds:4.0%}"] for (name, job), seconds in path)
    _section(["Critical path", "Job", "Time", "Share"], rows, top)
    rows = ([it.name, it.job, _time(it.seconds), _time(it.cpu_seconds), it.cache or it.kind] for it in summary.files)
    _section(["Slowest file", "Job", "Time", "CPU", "Cache"], rows, top)
    hungriest = sorted(summary.files, key=lambda file: -file.peak_bytes)
    _section(
        ["Hungriest file", "Job", "Peak memory"], ([it.name, it.job, decimal(it.peak_bytes)] for it in hungriest), top
    )
    ranking("Slowest header", summary.headers)
    ranking("Slowest template", summary.templates)
    ranking("Slowest test", summary.tests)


def _verdict(before: float, now: float) -> str:
    percent = f" ({abs(now - before) / before:.0%})" if before else ""
    return f"{abs(now - before):.2f} s {'slower' if now > before else 'faster'}{percent}"


def _compare(now: Summary, before: Summary, top: int) -> None:
    say("Before: ", _headline(before))
    say("Now:    ", _headline(now))
    say(("No change" if now.seconds == before.seconds else _verdict(before.seconds, now.seconds), "bold"))
    for heading, totals, earlier in (
        ("Phase", now.phases, before.phases),
        ("File", now.seconds_by_file, before.seconds_by_file),
        ("Header", now.headers, before.headers),
        ("Test", now.tests, before.tests),
    ):
        changed = (row for row in changes(totals, earlier) if abs(row[2] - row[1]) >= _SMALLEST_CHANGE)
        rows = ([name, _time(old), _time(new), _verdict(old, new)] for name, old, new in changed)
        _section([heading, "Before", "Now", "Change"], rows, top)
