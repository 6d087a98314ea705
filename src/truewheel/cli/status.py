"""Showing work as it happens, and turning signals into an orderly stop."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from rich import progress
from rich.console import Group
from rich.filesize import decimal
from rich.live import Live

from truewheel.cli.output import STYLES, console, grid, say
from truewheel.errors import Interrupted
from truewheel.observer import Observer

_SMALLEST_SHOWN = 1_000_000
_SECONDS_OF_PATIENCE = 5


class _Lines(Observer):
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


class _Bars(_Lines):
    """For a terminal: a live line for each job, and a bar for each transfer."""

    def __init__(self) -> None:
        super().__init__()
        name = progress.TextColumn("{task.description}", markup=False)
        step = progress.TextColumn("{task.fields[step]}", style="cyan", markup=False)
        self._jobs = progress.Progress(progress.SpinnerColumn(), name, step, progress.TimeElapsedColumn())
        self._bytes = progress.Progress(name, progress.BarColumn(), progress.DownloadColumn())
        self._steps = progress.Progress(name, progress.BarColumn(), progress.TaskProgressColumn())
        self._bars = Group(self._bytes, self._steps)
        self._tasks: dict[str, progress.TaskID] = {}
        self.live = Live(Group(self._jobs, self._bars), console=console(stderr=True), transient=True)

    def step(self, job: str, step: str) -> None:
        with self._lock:
            if job not in self._tasks:
                self._tasks[job] = self._jobs.add_task(job, start=False, total=None, step=step)
            if step != "waiting":
                self._jobs.start_task(self._tasks[job])
            self._jobs.update(self._tasks[job], step=step)

    def ended(self, job: str, outcome: str) -> None:
        with self._lock:
            if job in self._tasks:
                self._jobs.remove_task(self._tasks.pop(job))
        super().ended(job, outcome)

    def transfer(self, label: str, done: int, total: int) -> None:
        self._move(self._bytes, label, done, total)

    def work(self, label: str, done: int, total: int) -> None:
        self._move(self._steps, label, done, total)

    def _move(self, bars: progress.Progress, label: str, done: int, total: int) -> None:
        with self._lock:
            if done < total:
                if label not in self._tasks:
                    self._tasks[label] = bars.add_task(label, total=total)
                bars.update(self._tasks[label], completed=done)
            elif label in self._tasks:
                bars.remove_task(self._tasks.pop(label))


class _Grid(_Bars):
    """For a matrix on a terminal: each cell's step or outcome in its place."""

    def __init__(self) -> None:
        super().__init__()
        self._states: dict[str, str] = {}

    def started(self, job: str, reason: str) -> None:
        self.step(job, "starting")

    def step(self, job: str, step: str) -> None:
        with self._lock:
            self._states[job] = step
            self.live.update(Group(grid(self._states), self._bars))

    def ended(self, job: str, outcome: str) -> None:
        self.step(job, outcome if len(outcome) < 20 else "done")


@contextmanager
def watching(style: Literal["bars", "grid", "lines", "nothing"] = "bars") -> Iterator[Observer]:
    if style in ("bars", "grid") and not console(stderr=True).is_interactive:
        style = "lines"
    observer = {"bars": _Bars, "grid": _Grid, "lines": _Lines, "nothing": Observer}[style]()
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
    if isinstance(observer, _Bars):
        with observer.live:
            yield observer
    else:
        yield observer
