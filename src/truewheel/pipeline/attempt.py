"""One job's work in the sandbox, and what becomes of an error in it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from truewheel import __version__
from truewheel.cancellation import TimeLimit
from truewheel.errors import Interrupted, JobError, explained
from truewheel.fetch.pins import Pins
from truewheel.files import replacing
from truewheel.guest.protocol import Compile
from truewheel.pipeline.context import RunContext
from truewheel.pipeline.failed import FailedSandboxes
from truewheel.plan.jobs import Job
from truewheel.reports.diagnosis import diagnose, full_disk
from truewheel.results import Cancelled, Failure, JobResult, PythonResult, Rebuilt, Shared, Usage, Wheel
from truewheel.roots.installer import Installer
from truewheel.sandbox.answers import Answerer
from truewheel.sandbox.client import GuestClient
from truewheel.sandbox.log import Echo, Log
from truewheel.timeline import Timeline

_OF_TESTS = ("before-test", "test", "after-test", "nox")


@dataclass(frozen=True)
class JobContext:
    job: Job
    run: RunContext
    timeline: Timeline
    guest: GuestClient
    pins: Pins
    # The sdists of requirements whose builds led here.
    chain: tuple[str, ...] = ()
    # For what the project's commands ask of the host. `replaying` sets it.
    answerer: Answerer | None = None

    @property
    def installer(self) -> Installer:
        return Installer(self.run.store, self.pins, self.guest)

    def result(self, wheel: Wheel | None = None) -> JobResult:
        job = self.job
        # No cell that shares a failed wheel gets it, so all of them must be able to do without.
        names = [job.name, *(name for shared in self.timeline.recorded(Shared) for name in shared.jobs)]
        may_fail = all(name in self.run.plan.may_fail for name in names)
        return JobResult(job, self.run.log(job), self.timeline.events(), wheel, self.pins.asked, may_fail)


@contextmanager
def attempt(job: Job, run: RunContext, reason: str = "") -> Iterator[JobContext]:
    """Whatever goes wrong in the block becomes an event of the job. `reason` is why no stored result would do."""
    # A new file, since another run may be writing to the one of this name.
    with replacing(run.log(job)) as partial:
        file = partial.open("w+b", buffering=0)
    with file, run.guests.open(job.name, run.sandbox()) as guest:
        timeline = Timeline(job.name, Log(file), run.observer)
        _connect(guest, job, run, timeline)
        context = JobContext(job, run, timeline, guest, run.pins.for_one_job(job))
        try:
            with run.cores.holding_one(run.token):
                _introduce(context, reason)
                yield context
        except Exception as caught:
            timeline.record(ending := _ending(context, caught))
            is_projects_fault = isinstance(ending, Failure) and ending.exit_status == JobError.exit_status
            if is_projects_fault and guest.state and run.options.keeps_failures:
                for name in FailedSandboxes(run.store, run.options.source).keep(job, guest.state, guest.scratch):
                    timeline.note(f"its sandbox holds the value of {name}, so it is not kept for `truewheel shell`")
        timeline.end()


def _connect(guest: GuestClient, job: Job, run: RunContext, timeline: Timeline) -> None:
    trial, echo = run.options.trial, Echo(run.observer.output)

    def receive(chunk: bytes) -> None:
        timeline.log.receive(chunk)
        if trial and timeline.step in _OF_TESTS:
            echo.receive(chunk)

    @contextmanager
    def watching() -> Iterator[None]:
        with nullcontext() if trial and trial.is_interactive else timeline.noting_silence():
            try:
                yield
            finally:
                echo.flush()

    guest.output, guest.on_step, guest.watching = receive, timeline.begin, watching
    guest.on_usage = lambda samples: timeline.record(Usage(tuple(samples)))
    guest.time_limit = TimeLimit(job.settings.timeout, run.token)
    guest.memory_limit, guest.gpus = job.settings.memory_limit, run.options.gpus


def _introduce(context: JobContext, reason: str) -> None:
    job, run, log = context.job, context.run, context.timeline.log
    log.say(f"truewheel {__version__}: {job.name} of {job.project}, in {context.guest.sandbox.name}")
    context.timeline.record(Rebuilt(reason))
    if reason and not run.token.cancelled:
        log.say(f"built because {reason}")
        run.observer.started(job.name, f"built because {reason}")
    for note in job.notes:
        log.say(f"note: {note}")
    for path, why in run.snapshot(job).left_out.items():
        log.say(f"left out {path}: {why}")


def _ending(context: JobContext, caught: Exception) -> Failure | Cancelled:
    run, step, log = context.run, context.timeline.step, context.timeline.log
    if isinstance(caught, Interrupted) and not run.observer.token.cancelled:
        log.say(f"\ncancelled, because {'a file changed' if run.options.trial else 'another job failed'}")
        return Cancelled()
    error = Interrupted() if run.observer.token.cancelled else explained(caught)
    # An audit judges what the build did.
    output = log.output_of("build" if step == "audit" else step)
    error = full_disk(error, step, output, run.store.top) or error
    with suppress(OSError):
        log.say(f"\nfailed in step '{step}': {error.message}")
    compiles = [call for call in context.timeline.recorded(Compile) if not call.generator]
    tests = next(reversed(context.timeline.recorded(PythonResult)), None)
    return diagnose(
        error, step, output, compiles, context.job, run.snapshots[context.job.settings.include_ignored], tests
    )
