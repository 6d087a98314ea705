"""`truewheel profile`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import click
from rich.filesize import decimal

from truewheel.cli import flags
from truewheel.cli.output import say, show_table
from truewheel.profile.advice import advise
from truewheel.profile.model import Trace, read_trace
from truewheel.profile.summary import Summary, changes, summarise, tally

_LONGEST_NAME = 100
_SMALLEST_CHANGE = 0.005


@click.command(epilog="Example: truewheel profile wheelhouse/.reports/profile.json.gz --against before.json.gz")
@click.argument("trace", type=flags.PATH)
@click.option("--against", metavar="TRACE", type=flags.PATH, help="An earlier trace to compare with.")
@click.option(
    "--fail-above",
    metavar="PERCENT",
    type=click.FloatRange(min=0),
    help="With --against: exit with status 1 if the run took more than this much longer.",
)
@click.option("--top", metavar="N", type=click.IntRange(min=1), default=8, help="Rows in each table. Default: 8")
def profile(trace: Path, against: Path | None, fail_above: float | None, top: int) -> int:
    """Show where a build's time went.

    TRACE is a run's profile.json.gz, its folder of reports, or its output folder. It may also be a program's own trace
    in the same format, whose spans are then added up by category and name.
    """
    if fail_above is not None and not against:
        raise click.UsageError("--fail-above needs --against")
    now = read_trace(trace)
    if not against:
        (_show_build if now.is_of_a_build else _show_spans)(now, top)
        return 0
    before = read_trace(against)
    if now.is_of_a_build != before.is_of_a_build:
        raise click.UsageError(f"only one of {trace} and {against} is the trace of a build")
    (_compare_builds if now.is_of_a_build else _compare_spans)(now, before, top)
    if fail_above is not None and now.seconds > before.seconds * (1 + fail_above / 100):
        say("")
        say(("error: ", "bold red"), f"the run is more than {fail_above:g}% slower", stderr=True)
        return 1
    return 0


def _time(seconds: float) -> str:
    return f"{seconds:7.2f} s"


def _fine_time(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:7.2f} {unit}"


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


def _show_build(trace: Trace, top: int) -> None:
    def ranking(heading: str, totals: Mapping[str, float], most: int | None = top) -> None:
        _section([heading, "Time"], ([name, _time(seconds)] for name, seconds in totals.items()), most)

    summary = summarise(trace)
    say((_headline(summary), "bold"))
    ranking(_summed("Phase", summary), summary.phases, None)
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
    rows = ([name, _time(seconds), str(summary.test_runs[name])] for name, seconds in summary.tests.items())
    _section(["Slowest test", "Longest run", "Runs"], rows, top)
    if advice := advise(trace):
        say("")
        say(("What would save the most time", "bold"))
        for number, it in enumerate(advice, 1):
            say(f"{number}. {it}")


def _summed(heading: str, *summaries: Summary) -> str:
    return f"{heading}, summed over the jobs" if any(it.jobs > 1 for it in summaries) else heading


def _verdict(before: float, now: float, time: Callable[[float], str] = _time) -> str:
    if now == before:
        return "No change"
    percent = f" ({abs(now - before) / before:.0%})" if before else ""
    return f"{time(abs(now - before)).strip()} {'slower' if now > before else 'faster'}{percent}"


def _compare_builds(new_trace: Trace, old_trace: Trace, top: int) -> None:
    now, before = summarise(new_trace), summarise(old_trace)
    say("Before: ", _headline(before))
    say("Now:    ", _headline(now))
    say((_verdict(before.seconds, now.seconds), "bold"))
    for heading, totals, earlier in (
        (_summed("Phase", now, before), now.phases, before.phases),
        (_summed("File", now, before), now.seconds_by_file, before.seconds_by_file),
        ("Header", now.headers, before.headers),
        ("Test", now.tests, before.tests),
    ):
        changed = (row for row in changes(totals, earlier) if abs(row[2] - row[1]) >= _SMALLEST_CHANGE)
        rows = ([name, _time(old), _time(new), _verdict(old, new)] for name, old, new in changed)
        _section([heading, "Before", "Now", "Change"], rows, top)


def _spans_headline(trace: Trace) -> str:
    lanes = [(event.pid, event.tid) for event in trace.trace_events if event.ph == "X"]
    return f"{_fine_time(trace.seconds).strip()}. Spans: {len(lanes):,}. Threads: {len(set(lanes))}."


def _show_spans(trace: Trace, top: int) -> None:
    say((_spans_headline(trace), "bold"))
    for category, spans in tally(trace).items():
        rows = (
            [name, f"{spans.calls[name]:,}", _fine_time(seconds), _fine_time(seconds / spans.calls[name])]
            for name, seconds in spans.seconds.items()
        )
        _section([f"Slowest {category}", "Calls", "Time", "Mean"], rows, top)


def _compare_spans(now: Trace, before: Trace, top: int) -> None:
    say("Before: ", _spans_headline(before))
    say("Now:    ", _spans_headline(now))
    say((_verdict(before.seconds, now.seconds, _fine_time), "bold"))
    totals, earlier = ({category: spans.seconds for category, spans in tally(it).items()} for it in (now, before))
    for category in sorted({*totals, *earlier}):
        rows = (
            [name, _fine_time(old), _fine_time(new), _verdict(old, new, _fine_time)]
            for name, old, new in changes(totals.get(category, {}), earlier.get(category, {}))
        )
        _section([category.capitalize(), "Before", "Now", "Change"], rows, top)
