"""The changes that would save a run the most time.

Each estimate supposes that the change works fully and is the only one. Work that could be spread counts only as far as
cores were idle meanwhile, so a stretch that other jobs filled promises nothing.
"""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truewheel.profile.model import MICROSECONDS, Event, Trace
from truewheel.profile.summary import busy_cores

_MOST = 3
_LEAST_SECONDS = 0.01
_LONGEST_PAUSE = MICROSECONDS // 4
_CALLS = ("compile", "link", "generator")
_NEVER_BUILT = "it was never built here"
_OTHER_FLAGS = "its flags changed"
_FOR_CAUSES = {
    "": "build with the compiler cache",
    _NEVER_BUILT: "keep the store between runs, in CI too",
    _OTHER_FLAGS: "keep the flags the same, and give a value that varies only to the files that use it",
    "its flags rule the cache out": "compile without plugins, and without `native`",
}


class Advice(NamedTuple):
    seconds: float
    finding: str
    change: str

    def __str__(self) -> str:
        return f"About {self.seconds:.{1 if self.seconds >= 0.1 else 2}f} s: {self.change}. {self.finding}."


def advise(trace: Trace) -> list[Advice]:
    found = [*_cache_misses(trace), *_slow_tests(trace), *_provisioning(trace)]
    for phase in (it for it in trace.spans("phase") if it.name not in ("provision", "restore", "deliver")):
        calls = [it for it in trace.spans(*_CALLS) if it.pid == phase.pid and phase.ts <= it.ts < phase.end]
        found += _within(trace, phase, sorted(calls, key=lambda it: it.ts))
    # Jobs that are alike give the same advice.
    best = {it.change: it for it in sorted(found)}
    return [it for it in sorted(best.values(), reverse=True) if it.seconds >= _LEAST_SECONDS][:_MOST]


def _idle_seconds(trace: Trace, start: float, end: float, most_cores: int = 1 << 16) -> float:
    """What the stretch would save if it kept the cores busy."""
    cores = min(trace.cores, most_cores)
    return (end - start) / MICROSECONDS * max(1 - max(busy_cores(trace, start, end), 1) / cores, 0)


def _within(trace: Trace, phase: Event, calls: Sequence[Event]) -> Iterator[Advice]:
    if not calls:
        if phase.name in ("before-all", "before-build", "before-test"):
            change = f"have '{phase.name}' do less, or use every core"
            yield Advice(_idle_seconds(trace, phase.ts, phase.end), f"It took {phase.seconds:.1f} s", change)
        return
    compiles = [it for it in calls if it.cat == "compile"]
    if compiles:
        last = max(compiles, key=lambda it: it.end)
        alone = max([last.ts, *(it.end for it in compiles if it is not last)])
        finding = f"It ran alone for the last {(last.end - alone) / MICROSECONDS:.1f} s of compiling"
        yield Advice(_idle_seconds(trace, alone, last.end), finding, f"split {last.name}, or have it start earlier")
    first = (compiles or calls)[0]
    finding = f"Step '{phase.name}' took {(first.ts - phase.ts) / MICROSECONDS:.1f} s to reach its first compile"
    change = "shorten what the backend does before it compiles, such as probes and generators"
    yield Advice(_idle_seconds(trace, phase.ts, first.ts), finding, change)
    for row in (it for it in _in_turn(calls) if len(it) > 1 and sum(call.cat != "link" for call in it) > 1):
        start, end = row[0].ts, row[-1].end
        finding = f"{len(row)} calls ran one after another for {(end - start) / MICROSECONDS:.1f} s"
        longest = max(it.seconds for it in row)
        saved = min(_idle_seconds(trace, start, end, len(row)), (end - start) / MICROSECONDS - longest)
        yield Advice(saved, finding, f"build in parallel from {row[0].name} to {row[-1].name}")
    for link in (it for it in calls if it.cat == "link" and it.args.get("cache") != "hit"):
        change = f"link {link.name} in parallel, as with -flto=auto, or without link-time optimisation"
        if link.seconds >= 1:
            yield Advice(_idle_seconds(trace, link.ts, link.end), f"The link took {link.seconds:.1f} s", change)


def _in_turn(calls: Sequence[Event]) -> list[list[Event]]:
    """The rows of calls that each ran alone."""
    rows: list[list[Event]] = [[]]
    busy_until = 0.0
    for call, following in zip(calls, [*(it.ts for it in calls[1:]), calls[-1].end], strict=True):
        is_alone = busy_until <= call.ts and call.end <= following
        if not is_alone or call.ts - busy_until > _LONGEST_PAUSE:
            rows.append([])
        if is_alone:
            rows[-1].append(call)
        busy_until = max(busy_until, call.end)
    return rows


def _covered(spans: Sequence[Event]) -> float:
    """The seconds in which any of them ran."""
    total, until = 0.0, 0.0
    for span in sorted(spans, key=lambda it: it.ts):
        total, until = total + max(span.end - max(span.ts, until), 0), max(until, span.end)
    return total / MICROSECONDS


def _cache_misses(trace: Trace) -> Iterator[Advice]:
    calls = trace.spans(*_CALLS)
    by_cause: dict[str, list[Event]] = {}
    new = {it.name for it in calls if it.args.get("cause") == _NEVER_BUILT}
    for call in (it for it in calls if it.args.get("cache") == "miss"):
        cause = call.args.get("cause", "")
        # The other flags are those of this very run, as for another Python.
        if cause == _OTHER_FLAGS and call.name in new:
            cause = _NEVER_BUILT
        # What was edited must be compiled, and what is made of it linked.
        if cause.rpartition(" ")[0] not in call.name.split() and (call.cat != "link" or cause in ("", _NEVER_BUILT)):
            by_cause.setdefault(cause, []).append(call)
    for cause, missed in by_cause.items():
        chosen = set(map(id, missed))
        others = [it for it in calls if id(it) not in chosen]
        count = f"{len(missed)} {'call' if len(missed) == 1 else 'calls'}"
        change = f"keep {cause.removesuffix(' changed')} the same, or have fewer files depend on it"
        change = _FOR_CAUSES.get(cause) or (change if cause.endswith(" changed") else f"see to {missed[0].name}")
        yield Advice(
            _covered(calls) - _covered(others), f"{count} missed the cache, as {cause or 'it was off'}", change
        )


def _slow_tests(trace: Trace) -> Iterator[Advice]:
    tests = trace.spans("test")
    if len(tests) < 2:
        return
    usual = statistics.median(it.seconds for it in tests)
    for name in dict.fromkeys(it.name for it in sorted(tests, key=lambda it: -it.seconds)[:_MOST]):
        runs = [it for it in tests if it.name == name]
        longest = max(it.seconds for it in runs)
        finding = f"It took {longest:.1f} s" + (f" in the slowest of its {len(runs)} runs" if len(runs) > 1 else "")
        yield Advice(longest - usual, finding, f"speed up the test {name}")
    for job in {it.pid for it in tests}:
        own = [it for it in tests if it.pid == job]
        if len({it.tid for it in own}) == 1:
            start, end = own[0].ts, own[-1].end
            seconds = (end - start) / MICROSECONDS
            # Workers take about a second to start, and no test is split.
            saved = min(_idle_seconds(trace, start, end, len(own)), seconds - max(it.seconds for it in own)) - 1
            finding = f"{len(own)} tests ran one after another for {seconds:.1f} s"
            yield Advice(saved, finding, "add pytest-xdist, and -n auto to the test command")


def _provisioning(trace: Trace) -> Iterator[Advice]:
    if (seconds := _covered([it for it in trace.spans("phase") if it.name == "provision" and it.seconds > 2])) > 0:
        yield Advice(
            seconds,
            f"Fetching and installing took {seconds:.1f} s",
            "keep the toolchains and environments in the store",
        )
