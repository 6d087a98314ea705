"""What the jobs of one command share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from truewheel.cancellation import CancelToken
from truewheel.fetch.pins import Pins
from truewheel.files import digest
from truewheel.locks.model import ProjectLock
from truewheel.observer import Observer
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.guests import Guests
from truewheel.pipeline.options import Options
from truewheel.pipeline.sharing import Sharing
from truewheel.plan.jobs import Job
from truewheel.results import JobResult
from truewheel.sandbox.cores import Cores
from truewheel.sandbox.interface import Sandbox
from truewheel.source.contents import Memory
from truewheel.source.project import Project
from truewheel.source.snapshot import Snapshot, Survey, take_snapshot
from truewheel.store.disk import Store
from truewheel.store.records import read_cached, write_cached

# By the value of `include-ignored`, which stacks may differ in.
Snapshots = Mapping[tuple[str, ...], Snapshot]


@dataclass(frozen=True)
class RunPlan:
    jobs: Sequence[Job]
    # The names of the jobs whose failure does not fail the run.
    may_fail: Collection[str] = ()
    not_run: Sequence[str] = ()
    # The commands to show for a job that failed, by what each is for.
    advice: Callable[[JobResult], dict[str, str]] = lambda _result: {}


@dataclass(frozen=True)
class RunContext:
    plan: RunPlan
    options: Options
    snapshots: Snapshots
    store: Store
    scratch: Path
    logs: Path
    delivery: Delivery
    pins: Pins
    # It opens one when first called, which must be before the jobs' threads start.
    sandbox: Callable[[], Sandbox]
    sharing: Sharing
    cores: Cores
    # Cancelling it stops the jobs, but not the command.
    token: CancelToken
    guests: Guests
    # For `truewheel test`, whose arguments may name its files.
    project: Project | None = None

    @property
    def observer(self) -> Observer:
        return self.store.observer

    def snapshot(self, job: Job) -> Snapshot:
        return self.snapshots[job.settings.include_ignored].filled()

    def log(self, job: Job) -> Path:
        return self.logs / f"{job.name}.log"


def new_context(
    plan: RunPlan,
    options: Options,
    lock: ProjectLock | None,
    snapshots: Snapshots,
    store: Store,
    scratch: Path,
    *,
    logs: Path | None = None,
    delivery: Delivery | None = None,
) -> RunContext:
    """By default the logs are left in `scratch`, and the wheels in its folder `out`."""
    for note in dict.fromkeys(note for job in plan.jobs for note in job.notes):
        store.observer.note(note)
    effects, offline = options.effects, options.offline
    pins = Pins(
        store,
        lock,
        locked=options.locked,
        offline=offline,
        refresh=options.refresh,
        notes_gaps=options.notes_lock_gaps,
        conda=effects.conda,
        pypi=effects.pypi,
    )
    return RunContext(
        plan,
        options,
        snapshots,
        store,
        scratch,
        logs or scratch,
        delivery or Delivery(scratch / "out"),
        pins,
        cache(partial(effects.sandbox, options.sandbox, store, offline=offline, gpus=options.gpus)),
        Sharing(plan.jobs),
        Cores(scratch / "cores", options.cores),
        CancelToken(store.observer.token),
        Guests(store),
    )


def take_snapshots(
    project: Project,
    jobs: Sequence[Job],
    store: Store,
    scratch: Path,
    outputs: Sequence[Path] = (),
    never: Sequence[Path] = (),
) -> Snapshots:
    take = partial(take_snapshot, project, never=[store.top, *never], outputs=outputs, observer=store.observer)
    includes = dict.fromkeys(job.settings.include_ignored for job in jobs)
    return {include: take(scratch / f"source{number}", include=include) for number, include in enumerate(includes)}


def survey_source(
    project: Project, jobs: Sequence[Job], store: Store, scratch: Path, outputs: Sequence[Path]
) -> Snapshots:
    """As `take_snapshots`, but nothing is copied until a job has to run."""
    snapshots = {}
    for number, include in enumerate(dict.fromkeys(job.settings.include_ignored for job in jobs)):
        place = None if project.archive else store.mark("history", digest(ascii(project.tree), include))
        earlier = read_cached(place, Memory) if place else None
        survey = Survey(
            project, never=[store.top], outputs=outputs, include=include, observer=store.observer, memory=earlier
        )
        survey.describe()
        if place and survey.contents.memory != earlier:
            write_cached(place, survey.contents.memory)
        snapshots[include] = Snapshot(scratch / f"source{number}", survey.git_objects, survey.left_out, survey=survey)
    return snapshots
