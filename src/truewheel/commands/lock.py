"""Writing `truewheel.lock`, and locking the toolchains."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel.commands.sdist import make_sdist, sdist_job
from truewheel.errors import LockError, StaleLock
from truewheel.fetch.pins import STALE, PinSet
from truewheel.guest import messages
from truewheel.locks.earlier import Earlier, key_of, pinned_versions, upgradable
from truewheel.locks.model import (
    PROJECT_VERSION,
    VERSION,
    ProjectLock,
    read_record,
    write_record,
)
from truewheel.observer import Observer
from truewheel.pipeline.attempt import JobContext, attempt
from truewheel.pipeline.backend import open_tree, pin_sdists_needs, resolve, resolves_crates_late, run_backend
from truewheel.pipeline.context import RunContext, RunPlan, new_context, take_snapshots
from truewheel.pipeline.job import build_in
from truewheel.pipeline.options import Options
from truewheel.pipeline.replay import replaying
from truewheel.pipeline.staleness import declared_mark, gaps
from truewheel.pipeline.testing import pin_runtimes, pin_tests
from truewheel.plan.jobs import Job
from truewheel.plan.lock import FILE, find_lock, lock_path
from truewheel.plan.requirements import add_requirements
from truewheel.results import JobResult
from truewheel.source.project import Project, open_project
from truewheel.stages.build import BuiltWheel
from truewheel.store.disk import Store

_MAY_INSTALL = re.compile(r"\b(pip3?|pipx|uvx?|yum|(micro)?dnf|apt|apk|curl|wget|git|make|nox|tox|(ba)?sh)\b")
# Among what a job uses: it was locked with --build, and so it will be again.
_BUILT = "--build"
_Plan = Callable[[Project], list[Job]] | None


@dataclass(frozen=True)
class Locked:
    path: Path
    lock: ProjectLock
    # Empty where there was none.
    earlier: ProjectLock
    jobs: list[str]
    failed: list[JobResult]


def lock_project(
    options: Options, observer: Observer, plan: _Plan = None, *, builds: bool = False, upgrades: Sequence[str] = ()
) -> Locked:
    """Unless all jobs succeed, nothing is written."""
    with _opened(options, observer, plan) as (store, scratch, project, jobs):
        path = lock_path(project)
        if project.archive and path.exists() and (other := read_record(path, ProjectLock).project) != project.name:
            raise LockError(f"the {FILE} in this folder is {other}'s", hint="lock the sdist from another folder")
        lock = find_lock(project) or ProjectLock(VERSION, project.name)
        earlier = Earlier(lock, upgradable(lock, upgrades))
        made = _pin_all(project, jobs, options, earlier, store, scratch, builds=builds)
    if not made.failed:
        write_record(path, made.lock, "truewheel lock")
    return made


def check_lock(
    options: Options, observer: Observer, plan: _Plan = None, *, builds: bool = False
) -> tuple[list[str], list[JobResult]]:
    """Returns what is stale or missing, and the jobs that failed for another reason. It resolves nothing."""
    with _opened(options, observer, plan) as (store, scratch, project, jobs):
        if not (lock := find_lock(project)):
            return [f"there is no {FILE} for {project.name}"], []
        if found := gaps(lock, jobs, for_loading=True):
            return [f"{STALE} {gap}" for gap in found], []
        made = _pin_all(project, jobs, replace(options, locked=True), Earlier(lock), store, scratch, builds=builds)
    problems = [it.failure.message for it in made.failed if it.failure and it.failure.kind is StaleLock]
    if not made.failed and (needless := sorted(pinned_versions(lock).keys() - pinned_versions(made.lock).keys())):
        problems.append(f"{FILE} has pins for requirements that have changed or gone: {', '.join(needless)}")
    return list(dict.fromkeys(problems)), [it for it in made.failed if not _is_stale(it)]


def _is_stale(result: JobResult) -> bool:
    return result.failure is not None and result.failure.kind is StaleLock


@contextmanager
def _opened(options: Options, observer: Observer, plan: _Plan) -> Iterator[tuple[Store, Path, Project, list[Job]]]:
    with (store := Store(observer)).scratch() as scratch:
        project = open_project(options.source, scratch / "sdist")
        yield store, scratch, project, plan(project) if plan else options.plan_jobs(project, default_all=True)


def _pin_all(
    project: Project, jobs: list[Job], options: Options, earlier: Earlier, store: Store, scratch: Path, *, builds: bool
) -> Locked:
    is_afresh = options.refresh
    # What the store remembers may hold the very version that is to be upgraded.
    options = replace(options, notes_lock_gaps=False, keeps_failures=False, refresh=is_afresh or bool(earlier.upgraded))
    snapshots, logs = take_snapshots(project, jobs, store, scratch), store.folder("logs", project.identity)
    run = new_context(RunPlan(jobs), options, None, snapshots, store, scratch, logs=logs)
    run = run if is_afresh else replace(run, pins=run.pins.succeeding(earlier))
    run.observer.note(f"asking the backend for its requirements, in {run.sandbox().name}")
    marked = {name for name, keys in earlier.lock.jobs.items() if _BUILT in keys.split()}
    whole = {job.name for job in jobs if builds or job.name in marked}
    with ThreadPoolExecutor(options.cores) as pool:
        results = list(pool.map(lambda job: pin_job(job, run, is_whole=job.name in whole), jobs))
    if whole and not project.archive and not any(result.failure for result in results):
        # For a release. A project whose sdist cannot be made can still be built with a lock.
        result, made = make_sdist(sdist_job(jobs), run, {})
        run.observer.token.check()
        results += [result] if made or _is_stale(result) else []
    pins = {result.job.name: result.pins.to_lock() for result in results if not result.failure}
    lock = merged_lock(earlier.lock, project.name, pins)
    for job in (job for job in jobs if job.name in pins):
        lock.jobs[job.name] += f" {declared_mark(job)}"
        lock.jobs[job.name] += f" {_BUILT}" if job.name in whole else ""
    return Locked(lock_path(project), lock, earlier.lock, list(pins), [it for it in results if it.failure])


def merged_lock(earlier: ProjectLock, project: str, pins: Mapping[str, PinSet]) -> ProjectLock:
    """The pins of these jobs, and of the earlier lock's other jobs."""
    jobs = dict(earlier.jobs)
    resolutions = {entry.key: entry for entry in earlier.resolutions}
    packages = {part.key: part for part in earlier.packages}
    embedded = {part.name: part for part in earlier.toolchains}
    served = {key_of(record): record for record in earlier.served}
    for name, told in pins.items():
        own = {key_of(record): record for record in told.served.values()}
        jobs[name] = " ".join([*sorted(told.toolchains), *sorted([*told.packages, *told.resolutions, *own])])
        resolutions |= told.resolutions
        packages |= told.packages
        embedded |= told.toolchains
        served |= own
    used = {key for keys in jobs.values() for key in keys.split()}
    records = tuple(sorted((it for key, it in served.items() if key in used), key=repr))
    parts = tuple(part for name, part in sorted(embedded.items()) if name in used)
    return ProjectLock(
        PROJECT_VERSION if records or any(part.spec.recipe for part in parts) else VERSION,
        project,
        dict(sorted(jobs.items())),
        tuple(sorted((it for key, it in resolutions.items() if key in used), key=lambda entry: repr(entry.wanted))),
        tuple(sorted((it for key, it in packages.items() if key in used), key=lambda it: (it.name, repr(it.spec)))),
        parts,
        records,
    )


def pin_job(job: Job, run: RunContext, *, is_whole: bool = False) -> JobResult:
    """Only the backend knows its own needs and the wheel's, so it has to run. It need not compile to tell them."""
    tests = is_whole or _asks_late(job)
    # CMake and Meson download while they build.
    builds = tests or bool(job.settings.download_hosts) or resolves_crates_late(job, run.snapshot(job))

    def read(context: JobContext) -> tuple[Job, messages.MetadataReply, BuiltWheel | None]:
        tree = open_tree(context)
        reply = run_backend(context, tree, messages.ReadMetadata(tree.shell, tree.backend))
        return tree.job, reply, build_in(context, tree) if builds else None

    with attempt(job, run) as context:
        as_built, reply, built = replaying(context, "build", read)
        for_tests = replace(context, job=job.installing(as_built.installs))
        pin_runtimes(for_tests, reply.metadata)
        if built and tests and job.runs_tests:
            pin_tests(for_tests, built, reply.metadata)
        # For --driver cibuildwheel.
        context.pins.toolchain(job.python.frontend)
        # For a release, which makes an sdist first.
        resolve(context, add_requirements(job.build_needs, reply.sdist_requires))
        pin_sdists_needs(context)
    result = context.result()
    run.observer.ended(job.name, "stale" if _is_stale(result) else result.outcome if result.failure else "locked")
    return result


def _asks_late(job: Job) -> bool:
    """It may ask the host for something while it tests, which only a whole run would show."""
    settings = job.settings
    of_tests = (settings.before_test, settings.test_command, settings.after_test) if job.runs_tests else ()
    may_download = job.runs_tests and settings.download_hosts and settings.before_test
    return bool(may_download or (job.runs_tests and settings.nox_sessions) or _MAY_INSTALL.search(" ".join(of_tests)))
