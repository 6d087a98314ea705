"""What every service does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

from truewheel.errors import JobError
from truewheel.fetch.pins import Pins
from truewheel.files import digest
from truewheel.plan.jobs import Job
from truewheel.sandbox.answers import Answer
from truewheel.source.snapshot import Snapshot
from truewheel.store.disk import Store

Phase = Literal["build", "test"]


@dataclass(frozen=True)
class Scope:
    """One phase of one job, which may take several attempts."""

    job: Job
    phase: Phase
    source: Snapshot
    pins: Pins
    store: Store
    # It writes a line to the job's log.
    say: Callable[[str], None]
    # It returns a function that gives what the job has printed since.
    listen: Callable[[], Callable[[], str]] = lambda: str
    # It writes a line that the person sees too.
    note: Callable[[str], object] = str
    # The job builds the sdist of another job's requirement.
    is_requirement: bool = False

    @property
    def name(self) -> str:
        return scope_name(self.job, self.phase)

    @property
    def name_with_commands(self) -> str:
        return scope_name_with_commands(self.job, self.phase)


def scope_name(job: Job, phase: Phase) -> str:
    """The same for all jobs that have the same Python and target, so that they share their pins."""
    return f"{phase} of {job.project} on {job.python} for {job.target.name}"


def scope_name_with_commands(job: Job, phase: Phase) -> str:
    """For pins that an edit of the commands is to drop."""
    return f"{scope_name(job, phase)}, {digest(commands_of(job, phase))[:8]}"


def commands_of(job: Job, phase: Phase) -> tuple[str | tuple[str, ...], ...]:
    it = job.settings
    of_tests = (it.before_test, it.test_command, it.after_test, it.nox_sessions)
    return of_tests if phase == "test" else (it.before_all, it.before_build)


class Replay(Exception):
    """The phase must begin again from a clean copy, for the reason that this holds."""


class Service(ABC):
    """One lasts for all the attempts at a phase. Making one must cost nothing, since most jobs ask for nothing."""

    # The first word of what is asked of it, and the type of its pins' package URLs.
    name: ClassVar[str]

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def begin(self, job: Job) -> Job:
        """Before each attempt. It returns the job as that attempt is to run it."""
        return job

    @abstractmethod
    def answer(self, subject: str) -> Answer:
        """The subject is the project's own text. It may raise `Replay`, or an error that ends the job."""

    def review(self, error: JobError | None) -> None:  # noqa: B027
        """After an attempt that ran to its end or failed. It may raise `Replay`, or an error that explains more."""

    def finish(self) -> None:  # noqa: B027
        """After the attempt that counts, if it succeeded: the time to record what was used, with `Pins.keep`."""
