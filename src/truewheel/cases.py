"""From what the test runners wrote down to the outcome of each test."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from truewheel.guest.messages import TestEvent
from truewheel.redaction import hide_values
from truewheel.results import TestCase
from truewheel.sandbox.outputs import report_path

_STOPPED = "the process ended during this test"
# A test's worst outcome counts, such as a failed subtest or teardown after a pass.
_OUTCOMES = ("failed", "passed", "skipped")
_EVENT = msgspec.json.Decoder(TestEvent)


@dataclass(frozen=True)
class Attempt:
    """One test in one run of a test runner."""

    name: str
    # Equal for a rerun.
    identity: tuple[str, int]
    case: TestCase
    worker: str
    start: float
    end: float

    @property
    def crashed(self) -> bool:
        return self.case.message == _STOPPED


def read_runs(folder: Path) -> list[list[TestEvent]]:
    """In the order in which they began."""
    return [list(_read(report_path(folder, name))) for name in sorted(path.name for path in folder.glob("*.jsonl"))]


def _read(path: Path) -> Iterator[TestEvent]:
    for line in path.read_bytes().splitlines():
        # A crash may cut the last one short.
        with suppress(msgspec.DecodeError):
            event = _EVENT.decode(line)
            texts = {name: getattr(event, name) for name in ("name", "group", "case", "message", "details")}
            hidden: dict[str, Any] = {name: it for name, text in texts.items() if (it := hide_values(text)) != text}
            yield replace(event, **hidden) if hidden else event


def counted_attempts(runs: Iterable[Sequence[TestEvent]]) -> list[Attempt]:
    """All but the failures that a later run, under the same conditions, passed."""
    counted: list[Attempt] = []
    for run in runs:
        attempts = list(_attempts(run))
        passed = {it.identity for it in attempts if it.case.outcome == "passed"}
        counted = [it for it in counted if it.case.outcome != "failed" or it.identity not in passed] + attempts
    return counted


def _attempts(run: Sequence[TestEvent]) -> Iterator[Attempt]:
    by_test: dict[tuple[str, int], list[TestEvent]] = {}
    # Two tests may have one name.
    starts: Counter[str] = Counter()
    for event in run:
        if event.kind == "started":
            starts[event.key] += 1
        if event.key and (event.kind != "collecting" or event is run[-1]):
            by_test.setdefault((event.key, starts[event.key]), []).append(event)
    has_ended = bool(run) and run[-1].kind == "ended"
    for (key, _), events in by_test.items():
        verdicts = [event for outcome in _OUTCOMES for event in events if event.kind == outcome]
        is_open = events[0].kind in ("started", "collecting") and events[-1].kind != "finished"
        if is_open and not has_ended:
            verdicts.insert(0, replace(events[0], kind="failed", message=_STOPPED))
        if verdicts:
            first, start, end = verdicts[0], events[0].time, events[-1].time
            said = (first.message, first.details, first.name, _selection(first) if first.kind == "failed" else ())
            case = TestCase(first.group, first.case, first.kind, end - start, *said)
            yield Attempt(first.name, (key, first.conditions), case, first.worker, start, end)


def _selection(event: TestEvent) -> tuple[str, ...]:
    """A key of pytest's is two files and the rest of the test's name. unittest's is a file and a name."""
    if event.key.endswith(f" {event.name}") and "::" not in event.name:
        return ("-k", f"*{event.name.removeprefix('__main__')}") if " " not in event.name else ()
    files, colons, rest = event.key.partition("::")
    middle = len(files) // 2
    is_twice = files[:middle] == files[middle + 1 :]
    own, _, other = (files[:middle], "", "") if is_twice else re.sub(r"(?<=\S) (?=/|Z:)", "\0", files).partition("\0")
    # Outside pytest's root folder, a name lacks some or all of its file's path. An inherited test has two files.
    is_inherited = own.endswith(".py") and os.path.basename(own) != os.path.basename(other)
    file = (own if is_inherited else other or own).replace("\\", "/").removeprefix("Z:")
    return (f"{file}{colons}{rest}",) if file.startswith("/") else ()
