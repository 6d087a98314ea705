"""What the jobs of one command share."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from truewheel import __version__
from truewheel.errors import Interrupted, explained
from truewheel.locks.model import ProjectLock
from truewheel.pipeline.options import Options
from truewheel.pipeline.supply import Supply
from truewheel.plan.jobs import Job
from truewheel.reports.diagnosis import diagnose
from truewheel.results import JobResult
from truewheel.sandbox.choose import open_sandbox
from truewheel.sandbox.cores import Cores
from truewheel.sandbox.interface import Sandbox
from truewheel.sandbox.session import Session
from truewheel.source.project import Project
from truewheel.source.snapshot import Snapshot, take_snapshot
from truewheel.stages.provision import Provisioner
from truewheel.store.disk import Store
from truewheel.store.pins import Pins


@dataclass(frozen=True)
class Workshop:
    options: Options
    provisioner: Provisioner
    snapshot: Snapshot
    cores: Cores
    workers: int

    @cached_property
    def sandbox(self) -> Sandbox:
        """Opened when first needed, which must be before the jobs' threads start."""
        return open_sandbox(self.options.sandbox, self.provisioner.store, offline=self.options.offline)

    @contextmanager
    def attempt(self, result: JobResult) -> Iterator[Supply]:
        """Work on a job. Whatever goes wrong in the block ends up in `result`, and does not reach other jobs."""
        job, store = result.job, self.provisioner.store
        result.log.parent.mkdir(parents=True, exist_ok=True)
        with store.scratch() as scratch, result.log.open("w+b", buffering=0) as log:
            session = Session(job.name, self.sandbox, scratch, log, store.observer)
            session.write(f"truewheel {__version__}: {job.name} of {job.project}, in {self.sandbox.name}")
            if result.reuse:
                session.write(result.reuse)
                store.observer.step(job.name, result.reuse)
            for note in job.notes:
                session.write(f"note: {note}")
            for path, reason in self.snapshot.left_out.items():
                session.write(f"left out {path}: {reason}")
            try:
                with self.cores.holding_one(store.observer):
                    yield Supply(job, session, self.provisioner.for_one_job(), self.cores, self.options.cache)
            except Exception as caught:
                step = session.steps[-1][0] if session.steps else "start"
                error = Interrupted() if store.observer.cancelled else explained(caught)
                # An audit judges what the build did.
                output = session.output_of("build" if step == "audit" else step)
                result.failure = diagnose(error, step, output, session.compiles, job, self.snapshot)
                session.write(f"\nfailed in step '{step}': {error.message}")
            ends = [*(start for _, start in session.steps[1:]), time.time()]
            result.steps = [(name, start, end) for (name, start), end in zip(session.steps, ends, strict=False)]
            result.notes = [*job.notes, *session.notes]


def open_workshop(
    project: Project,
    jobs: Sequence[Job],
    options: Options,
    lock: ProjectLock | None,
    store: Store,
    scratch: Path,
    outputs: Sequence[Path] = (),
) -> Workshop:
    pins = Pins(store, lock, locked=options.locked, offline=options.offline, refresh=options.refresh)
    include = jobs[0].settings.include_ignored
    never = [store.top, *outputs]
    snapshot = take_snapshot(project, scratch / "source", never=never, include=include, observer=store.observer)
    provisioner = Provisioner(store, pins, offline=options.offline)
    return Workshop(
        options,
        provisioner,
        snapshot,
        Cores(scratch / "cores", options.cores),
        workers=min(options.cores, len(jobs)),
    )
