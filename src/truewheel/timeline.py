"""What happens in one job, as typed events. Its log and the terminal only show them."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeVar

from truewheel.guest.protocol import Step
from truewheel.observer import Observer
from truewheel.redaction import hide_values
from truewheel.results import Event, Note, Span
from truewheel.sandbox.log import Log

SECONDS_OF_SILENCE = 60.0
_E = TypeVar("_E")


class Timeline:
    def __init__(self, job: str, log: Log, observer: Observer) -> None:
        self.log = log
        self._job = job
        self._observer = observer
        self._starts: list[tuple[Step, float]] = []
        self._events: list[Event] = []
        self._end: float | None = None

    @property
    def step(self) -> Step:
        return self._starts[-1][0] if self._starts else "start"

    def begin(self, step: Step) -> None:
        self.log.begin(step)
        if step != self.step:
            self._starts.append((step, time.time()))
            self._observer.step(self._job, step)

    def record(self, *events: Event) -> None:
        self._events += events

    def note(self, text: str) -> None:
        self.record(Note(hide_values(text)))
        self.log.say(f"note: {text}")
        self._observer.note(f"{self._job}: {text}")

    @contextmanager
    def noting_silence(self) -> Iterator[None]:
        """Within the block, a step that prints nothing for long says so, and again at twice the time."""
        over = threading.Event()

        def watch() -> None:
            since, patience = self.log.written, SECONDS_OF_SILENCE
            while not over.wait(SECONDS_OF_SILENCE / 20):
                if since != self.log.written:
                    since, patience = self.log.written, SECONDS_OF_SILENCE
                elif time.monotonic() - since >= patience:
                    silent = f"step '{self.step}' has printed nothing for {patience:g} s"
                    self._observer.note(f"{self._job}: {silent}. Its last line: {self.log.last_line()[-200:]}")
                    patience *= 2

        self.log.written = time.monotonic()
        (thread := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def recorded(self, kind: type[_E]) -> list[_E]:
        return [event for event in self._events if isinstance(event, kind)]

    def end(self) -> None:
        self._end = time.time()

    def events(self) -> tuple[Event, ...]:
        moments = [*self._starts, (self.step, self._end or time.time())]
        return (*(Span(step, start, end) for (step, start), (_, end) in pairwise(moments)), *self._events)
