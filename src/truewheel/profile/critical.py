"""The critical path: what the run was waiting for at each moment, found by walking back from its end."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from truewheel.guest.protocol import Compile
from truewheel.results import JobResult, Run

_SHORTEST = 0.001


@dataclass(frozen=True)
class Link:
    name: str
    job: str
    start: float
    end: float


def call_name(call: Compile) -> str:
    return " ".join([call.generator, *call.sources]).strip() or call.output.rpartition("/")[2] or "a.out"


def critical_path(run: Run) -> list[Link]:
    """The links cover the run without a gap, in order."""
    links: list[Link] = []
    jobs = sorted((result for result in run.jobs if result.steps), key=lambda result: result.steps[-1][2])
    now = run.start + run.seconds
    while jobs:
        # A job that started late was waiting for the core of the one that ended just before.
        if (result := jobs.pop()).steps[-1][2] <= now:
            links += _own_work(run, result.steps[-1][2], now)
            links += _within(result)
            now = result.steps[0][1]
    links += _own_work(run, run.start, now)
    return [link for link in reversed(links) if link.end - link.start >= _SHORTEST]


def _own_work(run: Run, start: float, end: float) -> list[Link]:
    clipped = (Link(name, "truewheel", max(first, start), min(last, end)) for name, first, last in reversed(run.steps))
    return [link for link in clipped if link.start < link.end]


def _within(result: JobResult) -> Iterator[Link]:
    """The latest first. A step's time between compilers is the backend's, and keeps the step's name."""
    calls = sorted((call for call in result.all(Compile) if not call.probe), key=lambda call: call.end)
    ends = [call.end for call in calls]
    for step, start, now in reversed(result.steps):
        place = len(calls)
        while (place := bisect_right(ends, now, hi=place) - 1) >= 0 and (call := calls[place]).end > start:
            yield Link(step, result.job.name, call.end, now)
            now = max(call.start, start)
            yield Link(call_name(call), result.job.name, now, call.end)
        yield Link(step, result.job.name, start, now)
