"""Writing `truewheel.lock`, and locking the toolchains."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from truewheel.commands.sdist import make_sdist, sdist_job
from truewheel.errors import LockError
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.pins import PinSet
from truewheel.fetch.pypi import Need, PyPI
from truewheel.files import digest
from truewheel.guest import protocol
from truewheel.locks import toolchains
from truewheel.locks.model import (
    PROJECT_VERSION,
    VERSION,
    PartLock,
    ProjectLock,
    PythonPin,
    Requirements,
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
from truewheel.pipeline.testing import pin_runtimes, pin_tests
from truewheel.plan.jobs import Job
from truewheel.plan.lock import FILE, find_lock, lock_path
from truewheel.plan.requirements import add_requirements
from truewheel.platforms import BUILD_MACHINE
from truewheel.pythons import OLDEST_GUEST, PYTHONS
from truewheel.results import JobResult
from truewheel.source.project import Project, open_project
from truewheel.stages.build import BuiltWheel
from truewheel.store.disk import Store

_MAY_INSTALL = re.compile(r"\b(pip3?|pipx|uvx?|yum|(micro)?dnf|apt|apk|curl|wget|git|make|nox|tox|(ba)?sh)\b")
# Among what a job uses: it was locked with --build, and so it will be again.
_BUILT = "--build"


def lock_project(
    options: Options,
    observer: Observer,
    plan: Callable[[Project], list[Job]] | None = None,
    *,
    builds: bool = False,
) -> tuple[Path, ProjectLock, list[JobResult]]:
    """Returns the lock, its path, and the jobs that failed. Unless all succeed, nothing is written."""
    store = Store(observer)
    with store.scratch() as scratch:
        project = open_project(options.source, scratch / "sdist")
        jobs = plan(project) if plan else options.plan_jobs(project, default_all=True)
        path = lock_path(project)
        if project.archive and path.exists() and (other := read_record(path, ProjectLock).project) != project.name:
            raise LockError(f"the {FILE} in this folder is {other}'s", hint="lock the sdist from another folder")
        earlier = find_lock(project)
        options = replace(options, notes_lock_gaps=False, keeps_failures=False)
        snapshots, logs = take_snapshots(project, jobs, store, scratch), store.folder("logs", project.identity)
        run = new_context(
            RunPlan(jobs), options, None if options.refresh else earlier, snapshots, store, scratch, logs=logs
        )
        observer.note(f"asking the backend for its requirements, in {run.sandbox().name}")
        marked = {name for name, keys in earlier.jobs.items() if _BUILT in keys.split()} if earlier else set()
        whole = {job.name for job in jobs if builds or job.name in marked}
        with ThreadPoolExecutor(options.cores) as pool:
            results = list(pool.map(lambda job: pin_job(job, run, is_whole=job.name in whole), jobs))
        passed = [result for result in results if not result.failure]
        if whole and len(passed) == len(jobs) and not project.archive:
            # For a release. A project whose sdist cannot be made can still be built with a lock.
            result, made = make_sdist(sdist_job(jobs), run, {})
            observer.token.check()
            passed += [result] if made else []
    pins = {result.job.name: result.pins.to_lock() for result in passed}
    lock = merged_lock(earlier or ProjectLock(VERSION, project.name), project.name, pins)
    lock.jobs.update({name: f"{lock.jobs[name]} {_BUILT}" for name in whole.intersection(pins)})
    if not (failed := [result for result in results if result.failure]):
        write_record(path, lock, "truewheel lock")
    return path, lock, failed


def merged_lock(earlier: ProjectLock, project: str, pins: Mapping[str, PinSet]) -> ProjectLock:
    """The pins of these jobs, and of the earlier lock's other jobs."""
    jobs = dict(earlier.jobs)
    resolutions = {entry.key: entry for entry in earlier.resolutions}
    packages = {part.key: part for part in earlier.packages}
    embedded = {part.name: part for part in earlier.toolchains}
    # Jobs that run the same commands may still ask for different things, so a record goes by its content.
    served = {digest(record): record for record in earlier.served}
    for name, told in pins.items():
        own = {digest(record): record for record in told.served.values()}
        jobs[name] = " ".join([*sorted(told.toolchains), *sorted([*told.packages, *told.resolutions, *own])])
        resolutions |= told.resolutions
        packages |= told.packages
        embedded |= told.toolchains
        served |= own
    used = {key for keys in jobs.values() for key in keys.split()}
    records = tuple(sorted((it for key, it in served.items() if key in used), key=repr))
    return ProjectLock(
        PROJECT_VERSION if records else VERSION,
        project,
        dict(sorted(jobs.items())),
        tuple(sorted((it for key, it in resolutions.items() if key in used), key=lambda entry: repr(entry.wanted))),
        tuple(sorted((it for key, it in packages.items() if key in used), key=lambda it: (it.name, repr(it.spec)))),
        tuple(part for name, part in sorted(embedded.items()) if name in used),
        records,
    )


def pin_job(job: Job, run: RunContext, *, is_whole: bool = False) -> JobResult:
    """Only the backend knows its own needs and the wheel's, so it has to run. It need not compile to tell them."""
    tests = is_whole or _asks_late(job)
    # CMake and Meson download while they build.
    builds = tests or bool(job.settings.download_hosts) or resolves_crates_late(job, run.snapshot(job))

    def read(context: JobContext) -> tuple[Job, protocol.MetadataReply, BuiltWheel | None]:
        tree = open_tree(context)
        reply = run_backend(context, tree, protocol.ReadMetadata(tree.shell, tree.backend))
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
    run.observer.ended(job.name, result.outcome if result.failure else "locked")
    return result


def _asks_late(job: Job) -> bool:
    """It may ask the host for something while it tests, which only a whole run would show."""
    settings = job.settings
    of_tests = (settings.before_test, settings.test_command, settings.after_test) if job.runs_tests else ()
    may_download = job.runs_tests and settings.download_hosts and settings.before_test
    return bool(may_download or _MAY_INSTALL.search(" ".join(of_tests)))


def lock_toolchain(name: str, observer: Observer) -> Path:
    def refuse_sdist(pin: PythonPin) -> Path:
        raise LockError(f"the toolchain '{name}' needs {pin.name}, which has no wheel")

    store, spec = Store(observer), toolchains.read_spec(name)
    packages = CondaForge(store).resolve((name, spec)).packages if spec.packages else ()
    wheels: tuple[PythonPin, ...] = ()
    if spec.requirements:
        python = next((it for it in PYTHONS if it.frontend == name), OLDEST_GUEST)
        wanted = Requirements(str(python), BUILD_MACHINE.arch.name, spec.requirements, only_binary=(":all:",))
        wheels = PyPI(store).resolve(Need(wanted, f"{python}.99", refuse_sdist)).files
    return toolchains.write_lock(PartLock(VERSION, name, spec, packages, wheels))
