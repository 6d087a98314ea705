"""Turning a run into a trace: a process for truewheel and for each job, and a lane for whatever ran at once."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from truewheel.guest.protocol import Compile
from truewheel.profile.critical import call_name, critical_path
from truewheel.profile.model import MICROSECONDS, VERSION, Event, Trace
from truewheel.results import JobResult, Run, Usage
from truewheel.text import clean

_MEGABYTE = 1_000_000
_STRETCH = 0.2


class _Process:
    def __init__(self, events: list[Event], pid: int, name: str, origin: float) -> None:
        self._events = events
        self._pid = pid
        self._origin = origin
        self._lanes: dict[str, int] = {}
        events.append(Event("process_name", "M", pid, 0, 0, args={"name": clean(name)}))

    def _time(self, moment: float) -> int:
        return max(round((moment - self._origin) * MICROSECONDS), 0)

    def span(self, lane: str, category: str, name: str, start: float, end: float, **args: Any) -> None:
        if lane not in self._lanes:
            self._lanes[lane] = len(self._lanes) + 1
            self._events.append(Event("thread_name", "M", self._pid, self._lanes[lane], 0, args={"name": clean(lane)}))
        first, last = self._time(start), self._time(max(start, end))
        self._events.append(Event(clean(name), "X", self._pid, self._lanes[lane], first, last - first, category, args))

    def counter(self, name: str, moment: float, **values: float) -> None:
        self._events.append(Event(name, "C", self._pid, 0, self._time(moment), args=values))


def record(run: Run) -> Trace:
    events: list[Event] = []
    own = _Process(events, 1, "truewheel", run.start)
    for name, start, end in run.steps:
        own.span("run", "run", name, start, end)
    for link in critical_path(run):
        own.span("critical path", "critical", link.name, link.start, link.end, job=clean(link.job))
    for moment, cores, memory in _load([run.usage, *(it for job in run.jobs for it in job.all(Usage))], run.start):
        own.counter("CPU", moment, cores=round(cores, 2))
        own.counter("memory", moment, megabytes=round(memory / _MEGABYTE))
    for pid, result in enumerate(run.jobs, 2):
        _record_job(_Process(events, pid, result.job.name, run.start), result)
    return Trace(VERSION, events, run.cores)


def _load(usages: Iterable[Usage], start: float) -> list[tuple[float, float, int]]:
    """For each stretch of time: its start, the cores that were busy, and the bytes that were held."""
    cores: Counter[int] = Counter()
    held: Counter[int] = Counter()
    for usage in usages:
        most, own = usage.samples[0][1] if usage.samples else 0.0, dict[int, int]()
        for (first, _, _), (last, cpu, memory) in pairwise(usage.samples):
            # A process that has just ended may be missing from one sample.
            used, most = max(cpu - most, 0), max(cpu, most)
            for number in range(max(int((first - start) / _STRETCH), 0), int((last - start) / _STRETCH) + 1):
                overlap = min(last, start + (number + 1) * _STRETCH) - max(first, start + number * _STRETCH)
                cores[number] += round(1e6 * used * max(overlap, 0) / max(last - first, 1e-6) / _STRETCH)
                own[number] = memory
        held.update(own)
    return [(start + number * _STRETCH, cores[number] / 1e6, held[number]) for number in sorted(held)]


def _record_job(process: _Process, result: JobResult) -> None:
    for name, start, end in result.steps:
        process.span("phases", "phase", name, start, end)

    busy_until: list[float] = []
    for call in sorted(result.all(Compile), key=lambda call: call.start):
        number = next((number for number, end in enumerate(busy_until) if end <= call.start), len(busy_until))
        busy_until[number : number + 1] = [call.end]
        lane = f"compiler {number + 1}"
        category = "generator" if call.generator else "probe" if call.probe else "compile" if call.sources else "link"
        args: dict[str, Any] = {"cpu_seconds": round(call.cpu_seconds, 3), "peak_bytes": call.peak_memory}
        if category in ("compile", "probe") or call.cached or call.miss:
            args |= {"cache": "hit" if call.cached else "miss"} | ({"cause": clean(call.miss)} if call.miss else {})
        process.span(lane, category, call_name(call), call.start, call.end, failed=call.failed, **args)
        for kind, name, start, end in call.inside:
            process.span(lane, kind, name, min(call.start + start, call.end), min(call.start + end, call.end))

    for check in result.pythons:
        for worker, name, start, end in check.timings:
            process.span(f"tests {worker}".strip(), "test", name, start, end)
