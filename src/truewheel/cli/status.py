"""Showing work as it happens, and turning signals into an orderly stop."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Literal

from rich.filesize import decimal

from truewheel.cancellation import CancelToken
from truewheel.cli.output import STYLES, console, say
from truewheel.errors import Interrupted
from truewheel.observer import Observer
from truewheel.processes import reading

_SMALLEST_SHOWN = 1_000_000
_SECONDS_OF_PATIENCE = 5
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Lines(Observer):
    """For a log: one line for each event."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._transfers: set[str] = set()

    def note(self, text: str) -> None:
        with self._lock:
            if text not in self.notes:
                self.notes.append(text)
                say(("note: ", "yellow"), text, stderr=True)

    def started(self, job: str, reason: str) -> None:
        self.step(job, reason)

    def step(self, job: str, step: str) -> None:
        if step != "waiting":
            say(f"{job}: {step}", stderr=True)

    def ended(self, job: str, outcome: str) -> None:
        say(f"{job}: ", (outcome, STYLES.get(outcome, "")), stderr=True)

    def transfer(self, label: str, done: int, total: int) -> None:
        with self._lock:
            if done >= total:
                self._transfers.discard(label)
            elif total >= _SMALLEST_SHOWN and label not in self._transfers:
                self._transfers.add(label)
                say(f"{label} ({decimal(total)})", stderr=True)

    def work(self, label: str, done: int, total: int) -> None:
        with self._lock:
            if done < total and (line := f"{label}: {100 * done // total // 20 * 20}%") not in self._transfers:
                self._transfers.add(line)
                say(line, stderr=True)


class _Tests(Lines):
    """For `truewheel test`: their output, and little else."""

    def step(self, job: str, step: str) -> None:
        if step == "build":
            say((f"{job}: building", "dim"), stderr=True)

    def ended(self, job: str, outcome: str) -> None:
        pass

    def output(self, chunk: bytes) -> None:
        sys.stdout.buffer.write(chunk)
        sys.stdout.flush()


@contextmanager
def watching(style: Literal["bars", "grid", "lines", "tests", "nothing"] = "bars") -> Iterator[Observer]:
    live: AbstractContextManager[object] = nullcontext()
    if style in ("bars", "grid") and console(stderr=True).is_interactive:
        from truewheel.cli.bars import Bars, Grid

        observer: Observer = (bars := Bars() if style == "bars" else Grid())
        live = bars.live
    else:
        observer = {"tests": _Tests, "nothing": Observer}.get(style, Lines)()
    first_signal: list[float] = []

    def stop(_number: int, _frame: object) -> None:
        if not first_signal:
            first_signal.append(time.monotonic())
            observer.token.cancel_soon()
        elif time.monotonic() - first_signal[0] > _SECONDS_OF_PATIENCE:
            # Sandboxes have long been killed; what remains is waiting for a server.
            console(stderr=True).show_cursor()
            os._exit(Interrupted.exit_status)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, stop)
    with live, _woken_by_any_thread(observer.token):
        yield observer


@contextmanager
def _woken_by_any_thread(token: CancelToken) -> Iterator[None]:
    """A signal that reaches another thread does not wake the main one, which alone runs the handlers."""
    numbers, written = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    earlier = signal.set_wakeup_fd(written)
    try:
        with reading(numbers, lambda chunk: None if set(chunk).isdisjoint(_STOPPING) else token.cancel_soon()):
            yield
    finally:
        signal.set_wakeup_fd(earlier)
        os.close(numbers)
        os.close(written)
