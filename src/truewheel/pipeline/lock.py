"""Finding and writing `truewheel.lock`, and locking the toolchains."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from truewheel.errors import LockError
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.pins import Answers
from truewheel.fetch.pypi import Need, PyPI
from truewheel.locks import toolchains
from truewheel.locks.model import VERSION, PartLock, ProjectLock, PythonPin, Wanted, read_record, write_record
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.pipeline.workshop import Workshop, open_workshop
from truewheel.plan import parts
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.plan.requirements import add_requirements, add_wheel_requirements
from truewheel.pythons import PYTHONS
from truewheel.results import JobResult
from truewheel.source.project import Project, open_project
from truewheel.store.disk import Store
from truewheel.targets import BUILD_MACHINE, GLIBCS

FILE = "truewheel.lock"


def _lock_path(project: Project) -> Path:
    """An sdist cannot be written to, so its lock is in the current folder."""
    return Path(FILE) if project.archive else project.folder / FILE


def find_lock(project: Project, *, required: bool = False) -> ProjectLock | None:
    if (
        project.archive
        and Path(FILE).exists()
        and (lock := read_record(Path(FILE), ProjectLock)).project == project.name
    ):
        return lock
    if path := project.find(FILE):
        return read_record(path, ProjectLock)
    if required:
        raise LockError(f"--locked needs a {FILE} for {project.name}, and there is none", hint="run: truewheel lock")
    return None


def lock_project(
    options: Options, observer: Observer, plan: Callable[[Project], list[Job]] | None = None
) -> tuple[Path, ProjectLock, list[JobResult]]:
    """Returns the lock, its path, and the jobs that failed. Unless all succeed, nothing is written."""
    store = Store(observer)
    with store.scratch() as scratch:
        project = open_project(options.source, scratch / "sdist")
        jobs = plan(project) if plan else plan_jobs(project, options.configs, options.pythons, default_all=True)
        for note in dict.fromkeys(note for job in jobs for note in job.notes):
            observer.note(note)
        path = _lock_path(project)
        if project.archive and path.exists() and (other := read_record(path, ProjectLock).project) != project.name:
            raise LockError(f"the {FILE} in this folder is {other}'s", hint="lock the sdist from another folder")
        earlier = find_lock(project)
        workshop = open_workshop(project, jobs, options, None if options.refresh else earlier, store, scratch)
        workshop.provisioner.pins.is_relocking = True
        observer.note(f"asking the backend for its requirements, in {workshop.sandbox.name}")
        answers: dict[str, Answers] = {}
        with ThreadPoolExecutor(options.cores) as pool:
            results = list(pool.map(lambda job: _discover(job, workshop, answers), jobs))
    lock = merged_lock(earlier or ProjectLock(VERSION, project.name), project.name, answers)
    if not (failed := [result for result in results if result.failure]):
        write_record(path, lock, "truewheel lock")
    return path, lock, failed


def merged_lock(earlier: ProjectLock, project: str, answers: dict[str, Answers]) -> ProjectLock:
    """The pins of these jobs, and of the earlier lock's other jobs."""
    jobs = dict(earlier.jobs)
    resolutions = {entry.key: entry for entry in earlier.resolutions}
    packages = {part.key: part for part in earlier.packages}
    embedded = {part.name: part for part in earlier.toolchains}
    for name, told in answers.items():
        jobs[name] = " ".join([*sorted(told.toolchains), *sorted([*told.packages, *told.resolutions])])
        resolutions |= told.resolutions
        packages |= told.packages
        embedded |= told.toolchains
    used = {key for keys in jobs.values() for key in keys.split()}
    return ProjectLock(
        VERSION,
        project,
        dict(sorted(jobs.items())),
        tuple(sorted((it for key, it in resolutions.items() if key in used), key=lambda entry: repr(entry.wanted))),
        tuple(sorted((it for key, it in packages.items() if key in used), key=lambda it: (it.name, repr(it.spec)))),
        tuple(part for name, part in sorted(embedded.items()) if name in used),
    )


def _discover(job: Job, workshop: Workshop, answers: dict[str, Answers]) -> JobResult:
    """Ask for all that a build would. Only the backend knows its own needs and the wheel's, so it has to run."""
    store = workshop.provisioner.store
    result = JobResult(job, store.folder("logs", job.identity) / f"lock-{job.name}.log")
    with workshop.attempt(result) as supply:
        pins = supply.provisioner.pins
        reply = supply.run_backend(supply.new_build(workshop.snapshot(job)), "metadata")
        # A project's own repair command may give any tag, and the wheel is loaded on that glibc.
        for glibc in GLIBCS if job.settings.repair_wheel_command else GLIBCS[GLIBCS.index(job.settings.glibc) :]:
            pins.toolchain(parts.sysroot(job, glibc))
        if job.runs_tests:
            supply.session.step("provision")
            supply.pins(add_wheel_requirements(job.test_needs, reply.metadata, job.settings.test_extras))
            for name, spec in parts.test_packages(job).items():
                pins.packages(name, spec)
        # For a release, which makes an sdist first.
        supply.pins(add_requirements(job.build_needs, reply.sdist_requires))
        supply.discover_sdists()
        answers[job.name] = pins.answers
    store.observer.ended(job.name, result.outcome if result.failure else "locked")
    return result


def lock_toolchain(name: str, observer: Observer) -> Path:
    def refuse_sdist(pin: PythonPin) -> Path:
        raise LockError(f"the toolchain '{name}' needs {pin.name}, which has no wheel")

    store, spec = Store(observer), toolchains.read_spec(name)
    packages = CondaForge(store).resolve((name, spec)).packages if spec.packages else ()
    wheels: tuple[PythonPin, ...] = ()
    if spec.requirements:
        wanted = Wanted(str(PYTHONS[0]), BUILD_MACHINE.name, spec.requirements, only_binary=(":all:",))
        wheels = PyPI(store).resolve(Need(wanted, f"{PYTHONS[0]}.99", refuse_sdist)).files
    return toolchains.write_lock(PartLock(VERSION, name, spec, packages, wheels))
