"""The builds of a release: the sdist, the wheels from it, and both a second time."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from truewheel.audit.findings import Finding
from truewheel.commands.sdist import SDIST, make_sdist, sdist_job, snapshot_of_sdist, strangeness
from truewheel.errors import JobError
from truewheel.fetch.pins import PinSet
from truewheel.files import sha256_of
from truewheel.locks.model import ProjectLock
from truewheel.pipeline.context import RunContext, RunPlan, Snapshots, new_context
from truewheel.pipeline.options import Options
from truewheel.pipeline.run import run_jobs
from truewheel.plan.jobs import Job
from truewheel.release import gates, nightly
from truewheel.release.loan import Loan, add_loan, take_loan
from truewheel.release.locks import lock_of
from truewheel.results import Run
from truewheel.source.project import Project
from truewheel.source.times import backdate
from truewheel.store.disk import Store

_SECOND = "second-build"


@dataclass
class Pass:
    """One build of everything. Its files, and the pins that each took, are by the name of their job."""

    run: Run
    context: RunContext
    files: dict[str, Path] = field(default_factory=dict)
    pins: dict[str, PinSet] = field(default_factory=dict)


@dataclass(frozen=True)
class Builder:
    project: Project
    options: Options
    lock: ProjectLock | None
    # One copy serves both builds, since the checkout may be edited while they run.
    sources: Snapshots
    # The job whose settings make the sdist, and the date of a nightly one.
    plainest: Job
    date: str
    store: Store
    scratch: Path

    @property
    def outdated(self) -> tuple[str, ...]:
        """The checkout's generated files that make has to remake. An sdist has one time for all."""
        return self.sources[self.plainest.settings.include_ignored].outdated

    def first(self, run: Run, plan: RunPlan) -> Pass:
        # What an earlier build resolved may be long out of date.
        return self._begin(run, plan, replace(self.options, refresh=True), self.lock, "first")

    def _begin(self, run: Run, plan: RunPlan, options: Options, lock: ProjectLock | None, name: str) -> Pass:
        scratch, logs = self.scratch / name, run.reports / "logs"
        context = new_context(plan, options, lock, self.sources, self.store, scratch, logs=logs)
        for folder in (context.delivery.out, logs):
            folder.mkdir(parents=True, exist_ok=True)
        return Pass(run, context)

    def _comparing(self, run: Run, jobs: Sequence[Job], pins: dict[str, PinSet], name: str, *, again: bool) -> Pass:
        """For a build that only serves a comparison, with the pins of the one that it is compared with."""
        options = replace(self.options, refresh=True, keeps_failures=False, notes_lock_gaps=False)
        options = replace(options, cache=False, locked=False, is_second_build=True) if again else options
        plan = RunPlan([replace(job, runs_tests=False, may_share_wheel=False, notes=()) for job in jobs])
        lock = lock_of(self.project.name, pins)
        lock = lock.before(self.lock) if self.lock else lock
        return self._begin(Run(run.source, run.reports / name), plan, options, lock, name)

    def make_sdist(self, current: Pass) -> Path:
        run, context = current.run, current.context
        run.sandbox = context.sandbox().name
        arguments = nightly.sdist_arguments(self.project, self.date) if self.date else {}
        result, made = make_sdist(sdist_job([self.plainest]), context, arguments)
        if not made:
            run.jobs.append(result)
            self.store.observer.token.check()
            raise JobError("there is no release without an sdist")
        current.files[SDIST], current.pins[SDIST] = made, result.pins
        run.finish("sdist")
        return made

    def borrow(self, first: Pass, sdist: Path, jobs: Sequence[Job]) -> Loan | None:
        """`jobs` are those of the whole release, so that each part decides as a single run would."""
        if self.project.archive or not first.context.plan.jobs:
            return None
        return take_loan(sdist, self.sources[self.plainest.settings.include_ignored], jobs)

    def make_wheels(self, current: Pass, sdist: Path, loan: Loan | None) -> None:
        run, context, observer = current.run, current.context, self.store.observer
        if not context.plan.jobs:
            return
        source = snapshot_of_sdist(sdist, context.plan.jobs[0].package_path, context.scratch / "sdist", observer)
        if loan:
            add_loan(loan.archive, source, context.scratch / "lent")
        backdate(source.folder, self.outdated)
        sources = {
            key: replace(source, checkout=None if self.project.archive else it) for key, it in self.sources.items()
        }
        run_jobs(run, replace(context, snapshots=sources))
        observer.token.check()
        if run.exit_status:
            raise JobError("there is no release unless every job passes")
        for result in run.jobs:
            if result.wheel:
                current.files[result.job.name], current.pins[result.job.name] = result.wheel.path, result.pins

    def build_again(self, first: Pass, sdist: Path, loan: Loan | None) -> list[Finding]:
        """What `first` built, and no more. It gains the pins that only a build without caches asks for."""
        if not first.files:
            return []
        run = first.run
        self.store.observer.note("building everything again, without caches and at a later date")
        jobs = [result.job for result in run.jobs if result.job.name in first.files]
        second = self._comparing(run, jobs, first.pins, _SECOND, again=True)
        try:
            if SDIST in first.files:
                self.make_sdist(second)
            self.make_wheels(second, sdist, loan)
        finally:
            failed = (result for result in second.run.jobs if result.failure)
            run.jobs += [replace(it, job=replace(it.job, name=f"{it.job.name}-again")) for it in failed]
        run.finish("second build")
        for name, file in second.files.items():
            first.pins[name].add(second.pins[name])
            if sha256_of(file) != sha256_of(first.files[name]):
                for kept, folder in ((first.files[name], "first-build"), (file, _SECOND)):
                    (run.reports / folder).mkdir(exist_ok=True)
                    shutil.copy(kept, run.reports / folder)
        return list(gates.compare_builds(first.files, second.files))

    def build_checkout(self, run: Run) -> tuple[Path, Path] | None:
        """A wheel of the run, and the same from the checkout; or nothing, if there is none or that does not build."""
        if not (wheels := [(it, it.wheel.path) for it in run.jobs if it.wheel]):
            return None
        result, released = min(wheels, key=lambda it: strangeness(it[0].job))
        self.store.observer.note("the sdist leaves files out, so the checkout is built too, for comparison")
        other = self._comparing(run, [result.job], {result.job.name: result.pins}, "checkout-build", again=False)
        run_jobs(other.run, other.context)
        self.store.observer.token.check()
        return next(((released, it.wheel.path) for it in other.run.jobs if it.wheel), None)
