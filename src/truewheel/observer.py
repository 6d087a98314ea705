"""How work reports its progress, and how it is told to stop."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from truewheel.errors import Interrupted

_T = TypeVar("_T")


class Observer:
    """Ignores every event; the command line overrides what it shows. Any thread may call it."""

    def __init__(self) -> None:
        self.cancelled = False
        self._stoppers: list[Callable[[], object]] = []
        self._stoppers_lock = threading.Lock()

    def cancel(self) -> None:
        self.cancelled = True
        with self._stoppers_lock:
            for stop in self._stoppers:
                stop()

    def check(self) -> None:
        if self.cancelled:
            raise Interrupted

    @contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        """Within this block, a cancellation calls `stop` to end whatever the block waits for."""
        with self._stoppers_lock:
            self._stoppers.append(stop)
        try:
            if self.cancelled:
                stop()
            yield
        finally:
            with self._stoppers_lock:
                self._stoppers.remove(stop)
        self.check()

    def wait_for(self, work: Callable[[], _T]) -> _T:
        """For work that nothing can stop, such as a read from a silent server. A cancellation leaves it behind."""
        outcome: Future[_T] = Future()
        over = threading.Event()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)
            finally:
                over.set()

        threading.Thread(target=run, daemon=True).start()
        with self.stopping(over.set):
            over.wait()
        return outcome.result()

    def note(self, text: str) -> None:
        """Something that the person should know, and that does not stop the run."""

    def step(self, job: str, step: str) -> None:
        """A job has begun a step."""

    def ended(self, job: str, outcome: str) -> None:
        """A job needs no more work."""

    def transfer(self, label: str, done: int, total: int) -> None:
        """Bytes of a download or an image load. It is over when `done` reaches `total`."""


class Scope(Observer):
    """A part of the work that can be cancelled alone. Its events go to the observer of the whole."""

    def __init__(self, whole: Observer) -> None:
        super().__init__()
        self.whole = whole

    def check(self) -> None:
        self.whole.check()
        super().check()

    @contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        with self.whole.stopping(stop), super().stopping(stop):
            yield

    def note(self, text: str) -> None:
        self.whole.note(text)

    def step(self, job: str, step: str) -> None:
        self.whole.step(job, step)

    def ended(self, job: str, outcome: str) -> None:
        self.whole.ended(job, outcome)

    def transfer(self, label: str, done: int, total: int) -> None:
        self.whole.transfer(label, done, total)
