"""Finding and writing `truewheel.lock`, and locking the toolchains."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from truewheel.errors import LockError
from truewheel.files import digest
from truewheel.locks import toolchains
from truewheel.locks.model import VERSION, PartLock, ProjectLock, PythonPin, Wanted, read_record, write_record
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.pipeline.supply import Supply
from truewheel.pipeline.workshop import Workshop, open_workshop
from truewheel.plan import parts
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.plan.requirements import add_wheel_requirements
from truewheel.pythons import PYTHONS
from truewheel.results import JobResult
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store
from truewheel.store.downloads import Downloads
from truewheel.targets import BUILD_MACHINE, GLIBCS, TARGETS

_FILE = "truewheel.lock"


def _lock_path(project: Project) -> Path:
    """An sdist cannot be written to, so its lock is in the current folder."""
    return Path(_FILE) if project.archive else project.folder / _FILE


def find_lock(project: Project, *, required: bool = False) -> ProjectLock | None:
    if (
        project.archive
        and Path(_FILE).exists()
        and (lock := read_record(Path(_FILE), ProjectLock)).project == project.name
    ):
        return lock
    if path := project.find(_FILE):
        return read_record(path, ProjectLock)
    if required:
        raise LockError(f"--locked needs a {_FILE} for {project.name}, and there is none", hint="run: truewheel lock")
    return None


def lock_project(options: Options, observer: Observer) -> tuple[Path, ProjectLock, list[JobResult]]:
    """Returns the lock, its path, and the jobs that failed. Unless all succeed, nothing is written."""
    store = Store(observer)
    with store.scratch() as scratch:
        project = open_project(options.source, scratch / "sdist")
        jobs = plan_jobs(project, options.configs, options.pythons, default_all=True)
        path = _lock_path(project)
        if project.archive and path.exists() and (other := read_record(path, ProjectLock).project) != project.name:
            raise LockError(f"the {_FILE} in this folder is {other}'s", hint="lock the sdist from another folder")
        earlier = None if options.refresh else find_lock(project)
        workshop = open_workshop(project, jobs, options, earlier, store, scratch)
        workshop.provisioner.pins.is_relocking = True
        observer.note(f"asking the backend for its requirements, in {workshop.sandbox.name}")
        with ThreadPoolExecutor(workshop.workers) as pool:
            failed = [result for result in pool.map(lambda job: _discover(job, workshop), jobs) if result.failure]
        lock = workshop.provisioner.pins.used(project.name)
    if not failed:
        write_record(path, lock, "truewheel lock")
    return path, lock, failed


def _discover(job: Job, workshop: Workshop) -> JobResult:
    """Ask for all that a build would. Only the backend knows its own needs and the wheel's, so it has to run."""
    store, pins = workshop.provisioner.store, workshop.provisioner.pins
    result = JobResult(job, store.folder("logs", digest(job.project)) / f"lock-{job.name}.log")
    with workshop.attempt(result) as supply:
        reply = supply.run_backend(supply.new_build(workshop.snapshot), "metadata")
        for glibc in GLIBCS[GLIBCS.index(job.settings.glibc) :]:
            pins.toolchain(parts.sysroot(job, glibc))
        if job.runs_tests:
            supply.session.step("provision")
            supply.pins(add_wheel_requirements(job.test_needs, reply.metadata, job.settings.test_extras))
            for name, spec in parts.test_packages(job).items():
                pins.packages(name, spec)
        _discover_sdists(supply)
    store.observer.ended(job.name, result.outcome)
    return result


def _discover_sdists(supply: Supply) -> None:
    """Requirements that are sdists have build requirements of their own, which a stored wheel would hide."""
    seen: set[tuple[PythonPin, str]] = set()
    while True:
        used = supply.provisioner.pins.used(supply.job.project).resolutions
        mine = [entry for entry in used if entry.wanted.python == str(supply.job.python)]
        if not (sdists := {(pin, it.wanted.target) for it in mine for pin in it.files if not pin.is_wheel} - seen):
            return
        for pin, target in sdists:
            supply.build_requirement(pin, TARGETS[target], "metadata")
        seen |= sdists


def lock_toolchain(name: str, observer: Observer) -> Path:
    from truewheel.store import conda
    from truewheel.store.resolver import Resolver

    def refuse_sdist(pin: PythonPin) -> Path:
        raise LockError(f"the toolchain '{name}' needs {pin.name}, which has no wheel")

    store, spec = Store(observer), toolchains.read_spec(name)
    packages = conda.solve(name, spec, store) if spec.packages else ()
    wheels: tuple[PythonPin, ...] = ()
    if spec.requirements:
        wanted = Wanted(str(PYTHONS[0]), BUILD_MACHINE.name, spec.requirements)
        with store.scratch() as scratch:
            resolver = Resolver(wanted, store, Downloads(store, offline=False), scratch)
            wheels = resolver.resolve(f"{PYTHONS[0]}.99", None, refuse_sdist)
    return toolchains.write_lock(PartLock(VERSION, name, spec, packages, wheels))
