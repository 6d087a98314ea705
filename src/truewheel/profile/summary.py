"""What a trace says, and how two differ."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from truewheel.profile.model import MICROSECONDS, Event, Trace


@dataclass(frozen=True)
class File:
    """One call of a compiler, the linker or a generator."""

    name: str
    job: str
    kind: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    cache: str


@dataclass(frozen=True)
class Summary:
    seconds: float
    cores: int
    jobs: int
    # The mean over the run, of truewheel and its sandboxes.
    busy_cores: float
    # Seconds by name, the longest first. Jobs that ran at once each count.
    phases: dict[str, float]
    critical_path: dict[tuple[str, str], float]
    headers: dict[str, float]
    templates: dict[str, float]
    # A test has the time of its longest run, and these are how many runs each had.
    tests: dict[str, float]
    test_runs: Counter[str]
    # The slowest first.
    files: list[File]

    @property
    def cache_hits(self) -> tuple[int, int]:
        outcomes = [file.cache for file in self.files if file.kind == "compile"]
        return outcomes.count("hit"), len(outcomes)

    @property
    def seconds_by_file(self) -> dict[str, float]:
        return _totals((file.name, file.seconds) for file in self.files)


@dataclass(frozen=True)
class Tally:
    """The spans of one category, by name. A span's time includes that of any within it."""

    calls: Counter[str]
    # The longest first.
    seconds: dict[str, float]


def _totals(items: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for name, seconds in items:
        totals[name] = totals.get(name, 0.0) + seconds
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def summarise(trace: Trace) -> Summary:
    def totals(events: Iterable[Event]) -> dict[str, float]:
        return _totals((event.name, event.seconds) for event in events)

    jobs = trace.process_names()
    files = [
        File(
            event.name,
            jobs.get(event.pid, ""),
            event.cat,
            event.seconds,
            event.args.get("cpu_seconds", 0.0),
            event.args.get("peak_bytes", 0),
            event.args.get("cache", ""),
        )
        for event in trace.spans("compile", "link", "generator")
    ]
    path: Counter[tuple[str, str]] = Counter()
    for event in trace.spans("critical"):
        path[event.name, event.args.get("job", "")] += round(event.dur or 0)
    return Summary(
        seconds=trace.seconds,
        cores=trace.cores,
        jobs=len({event.pid for event in trace.spans("phase")}),
        busy_cores=busy_cores(trace, 0, trace.seconds * MICROSECONDS),
        # The run's own step `jobs` is the sum of the others.
        phases=totals(event for event in trace.spans("run", "phase") if (event.cat, event.name) != ("run", "jobs")),
        critical_path={key: length / MICROSECONDS for key, length in path.most_common()},
        headers=totals(trace.spans("header")),
        templates=totals(trace.spans("template")),
        tests=_totals({it.name: it.seconds for it in sorted(trace.spans("test"), key=lambda it: it.seconds)}.items()),
        test_runs=Counter(event.name for event in trace.spans("test")),
        files=sorted(files, key=lambda file: -file.seconds),
    )


def busy_cores(trace: Trace, start: float, end: float) -> float:
    """The mean between two of its times."""
    load = [(it.ts, it.args.get("cores", 0.0)) for it in trace.trace_events if (it.ph, it.name) == ("C", "CPU")]
    start = max(start, load[0][0]) if load else end
    stretches = pairwise([*load, (end, 0.0)])
    busy = sum(max(min(later, end) - max(moment, start), 0) * cores for (moment, cores), (later, _) in stretches)
    return float(busy / (end - start)) if end > start else 0.0


def tally(trace: Trace) -> dict[str, Tally]:
    """For each category, whatever it means."""
    categories = sorted({event.cat for event in trace.trace_events if event.ph == "X"})
    return {
        category: Tally(Counter(span.name for span in spans), _totals((span.name, span.seconds) for span in spans))
        for category, spans in ((category, trace.spans(category)) for category in categories)
    }


def changes(now: Mapping[str, float], before: Mapping[str, float]) -> list[tuple[str, float, float]]:
    """Names with their seconds before and now, the largest change first."""
    rows = [(name, before.get(name, 0.0), now.get(name, 0.0)) for name in {**before, **now}]
    return sorted(rows, key=lambda row: -abs(row[2] - row[1]))
