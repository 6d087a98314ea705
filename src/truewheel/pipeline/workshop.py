"""What the jobs of one command share."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from truewheel import __version__
from truewheel.errors import Interrupted, JobError, explained
from truewheel.fetch.pins import Pins
from truewheel.files import replacing
from truewheel.locks.model import ProjectLock
from truewheel.observer import Scope
from truewheel.pipeline.options import Options
from truewheel.pipeline.scenes import Scenes
from truewheel.pipeline.supply import Supply
from truewheel.plan.jobs import Job
from truewheel.reports.diagnosis import diagnose, full_disk
from truewheel.results import JobResult
from truewheel.sandbox.choose import open_sandbox
from truewheel.sandbox.cores import Cores
from truewheel.sandbox.interface import Sandbox
from truewheel.sandbox.session import Session
from truewheel.source.project import Project
from truewheel.source.snapshot import Snapshot, take_snapshot
from truewheel.stages.provision import Provisioner
from truewheel.store.disk import Store


@dataclass(frozen=True)
class Workshop:
    options: Options
    provisioner: Provisioner
    # By the value of `include-ignored`, which stacks may differ in.
    snapshots: Mapping[tuple[str, ...], Snapshot]
    cores: Cores
    # Cancelling it stops the jobs, but not the run.
    scope: Scope
    scratch: Path

    def snapshot(self, job: Job) -> Snapshot:
        return self.snapshots[job.settings.include_ignored]

    @cached_property
    def sandbox(self) -> Sandbox:
        """Opened when first needed, which must be before the jobs' threads start."""
        options = self.options
        return open_sandbox(options.sandbox, self.provisioner.store, offline=options.offline, gpus=options.gpus)

    @contextmanager
    def attempt(self, result: JobResult, *, timed: bool = True, scenes: Scenes | None = None) -> Iterator[Supply]:
        """Work on a job. Whatever goes wrong in the block ends up in `result`, and does not reach other jobs."""
        job, store = result.job, self.provisioner.store
        # A new file, since another run may be writing to the one of this name.
        with replacing(result.log) as partial:
            log = partial.open("w+b", buffering=0)
        with log, store.scratch() as scratch:
            timeout, memory = job.settings.timeout * timed, job.settings.memory_limit
            session = Session(job.name, self.sandbox, scratch, log, self.scope, timeout, self.options.gpus, memory)
            try:
                with self.cores.holding_one(self.scope):
                    self._introduce(session, result)
                    provisioner = self.provisioner.for_one_job(job)
                    yield Supply(job, session, provisioner, self.cores, self.options.cache, self.options.second_look)
            except Exception as caught:
                self._record_failure(caught, session, result)
            ends = [*(start for _, start in session.steps[1:]), time.time()]
            result.steps = [(name, start, end) for (name, start), end in zip(session.steps, ends, strict=False)]
            result.notes = [*job.notes, *session.notes]
            if (
                scenes
                and self.options.keeps_failures
                and session.scene
                and result.failure
                and result.failure.exit_status == JobError.exit_status
            ):
                scenes.keep(job, session.scene, scratch)

    def _introduce(self, session: Session, result: JobResult) -> None:
        job = result.job
        session.write(f"truewheel {__version__}: {job.name} of {job.project}, in {self.sandbox.name}")
        if result.reuse and not self.scope.cancelled:
            session.write(result.reuse)
            self.scope.step(job.name, result.reuse)
        for note in job.notes:
            session.write(f"note: {note}")
        for path, reason in self.snapshot(job).left_out.items():
            session.write(f"left out {path}: {reason}")

    def _record_failure(self, caught: Exception, session: Session, result: JobResult) -> None:
        if isinstance(caught, Interrupted) and not self.scope.whole.cancelled:
            result.cancelled = True
            session.write("\ncancelled, because another job failed")
            return
        step = session.steps[-1][0] if session.steps else "start"
        error = Interrupted() if self.scope.whole.cancelled else explained(caught)
        # An audit judges what the build did.
        output = session.output_of("build" if step == "audit" else step)
        error = full_disk(error, step, output, self.provisioner.store.top) or error
        result.failure = diagnose(error, step, output, session.compiles, result.job, self.snapshot(result.job))
        with suppress(OSError):
            session.write(f"\nfailed in step '{step}': {error.message}")


def open_workshop(
    project: Project,
    jobs: Sequence[Job],
    options: Options,
    lock: ProjectLock | None,
    store: Store,
    scratch: Path,
    outputs: Sequence[Path] = (),
) -> Workshop:
    return equip_workshop(options, lock, take_snapshots(project, jobs, store, scratch, outputs), store, scratch)


def take_snapshots(
    project: Project,
    jobs: Sequence[Job],
    store: Store,
    scratch: Path,
    outputs: Sequence[Path],
    never: Sequence[Path] = (),
) -> dict[tuple[str, ...], Snapshot]:
    return {
        include: take_snapshot(
            project,
            scratch / f"source{number}",
            never=[store.top, *never],
            outputs=outputs,
            include=include,
            observer=store.observer,
        )
        for number, include in enumerate(dict.fromkeys(job.settings.include_ignored for job in jobs))
    }


def equip_workshop(
    options: Options,
    lock: ProjectLock | None,
    snapshots: Mapping[tuple[str, ...], Snapshot],
    store: Store,
    scratch: Path,
) -> Workshop:
    pins = Pins(store, lock, locked=options.locked, offline=options.offline, refresh=options.refresh)
    pins.is_relocking = options.second_look
    provisioner = Provisioner(store, pins)
    return Workshop(
        options, provisioner, snapshots, Cores(scratch / "cores", options.cores), Scope(store.observer), scratch
    )
