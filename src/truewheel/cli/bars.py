"""Showing work as it happens, on a terminal."""

from rich import progress
from rich.console import Group
from rich.live import Live

from truewheel.cli.output import console, grid
from truewheel.cli.status import Lines


class Bars(Lines):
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


class Grid(Bars):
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
