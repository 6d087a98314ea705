"""Turning a run into a trace: a process for truewheel and for each job, and a lane for whatever ran at once."""

from typing import Any

from truewheel.profile.critical import call_name, critical_path
from truewheel.profile.model import MICROSECONDS, VERSION, Event, Trace
from truewheel.results import JobResult, Run
from truewheel.text import clean

_MEGABYTE = 1_000_000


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
    for sample in run.samples:
        own.counter("CPU", sample.time, cores=round(sample.busy_cores, 2))
        own.counter("memory", sample.time, megabytes=round(sample.memory / _MEGABYTE))
    for pid, result in enumerate(run.jobs, 2):
        _record_job(_Process(events, pid, result.job.name, run.start), result)
    return Trace(VERSION, events, run.cores)


def _record_job(process: _Process, result: JobResult) -> None:
    for name, start, end in result.steps:
        process.span("phases", "phase", name, start, end)

    busy_until: list[float] = []
    for call in sorted(result.compiles, key=lambda call: call.start):
        number = next((number for number, end in enumerate(busy_until) if end <= call.start), len(busy_until))
        busy_until[number : number + 1] = [call.end]
        lane = f"compiler {number + 1}"
        category = "probe" if call.probe else "compile" if call.sources else "link"
        args: dict[str, Any] = {"cpu_seconds": round(call.cpu_seconds, 3), "peak_bytes": call.peak_memory}
        if call.sources:
            args["cache"] = "hit" if call.cached else "miss"
        process.span(lane, category, call_name(call), call.start, call.end, failed=call.failed, **args)
        for kind, name, start, end in call.inside:
            process.span(lane, kind, name, min(call.start + start, call.end), min(call.start + end, call.end))

    for check in result.pythons:
        for worker, name, start, end in check.timings:
            process.span(f"tests {worker}".strip(), "test", name, start, end)
