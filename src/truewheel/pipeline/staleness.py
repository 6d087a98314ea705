"""What a lock lacks for some jobs, as far as their plans tell. Nothing is resolved, fetched or run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec
from packaging.requirements import Requirement

from truewheel.errors import SettingsError, StaleLock
from truewheel.fetch.pins import LOCK_AGAIN, STALE, describe_packages, describe_requirements
from truewheel.files import digest
from truewheel.guest import paths
from truewheel.locks.model import ProjectLock, Requirements, Resolution
from truewheel.plan.jobs import Job
from truewheel.plan.lock import find_lock
from truewheel.plan.requirements import add_wheel_requirements
from truewheel.roots.layouts import Layout, build_layout, runtime_layout
from truewheel.source.project import Project

_DECLARED = "needs:"


def checked_lock(project: Project, jobs: Sequence[Job], *, locked: bool) -> ProjectLock | None:
    """The project's lock. Under `locked`, it must exist and have no gaps."""
    lock = find_lock(project, required=locked)
    if lock and locked and (found := gaps(lock, jobs)):
        raise StaleLock(f"{STALE} {found[0]}", excerpt="\n".join(f"nor {it}" for it in found[1:]), hint=LOCK_AGAIN)
    return lock


def notes_on_plan(project: Project, jobs: Sequence[Job], *, locked: bool) -> list[str]:
    """For a dry run, which refuses what a real one would."""
    lock = checked_lock(project, jobs, locked=locked)
    lacking = [f"{STALE} {gap}; run `truewheel lock`" for gap in gaps(lock, jobs)] if lock else []
    return [*dict.fromkeys(note for job in jobs for note in job.notes), *lacking]


def gaps(lock: ProjectLock, jobs: Sequence[Job], *, for_loading: bool = False) -> list[str]:
    """`for_loading` counts the requirements of a wheel that has no tests, although few need them to be loaded."""
    found = [gap for job in jobs for gap in _gaps(lock, job)]
    changed = (_declared(job) for job in jobs if for_loading and not job.runs_tests and _has_other_mark(lock, job))
    return list(dict.fromkeys([*found, *(describe_requirements(it) for it in changed if it.requirements)]))


def declared_mark(job: Job) -> str:
    """For the job's entry in a lock. Its pins alone do not tell the project's requirements from the backend's."""
    needs = _declared(job)
    return _DECLARED + digest(needs.python, needs.target, needs.requirements)[:16]


def pins_tests_for_sure(lock: ProjectLock, job: Job) -> bool:
    """Otherwise only the wheel's metadata tells."""
    needs = _declared(job)
    return bool(job.stated_metadata) and (not needs.requirements or any(it.meets(needs) for it in lock.resolutions))


def _gaps(lock: ProjectLock, job: Job) -> Iterator[str]:
    from truewheel.services.python_index import has_outdated_pins
    from truewheel.stages.test import system_for

    yield from _of_root(lock, build_layout(job))
    if job.build_needs.requirements and not any(it.meets(job.build_needs) for it in lock.resolutions):
        yield describe_requirements(job.build_needs)
    yield from _of_root(lock, runtime_layout(job, job.target))
    if has_outdated_pins(lock, job, "build"):
        yield f"what the edited hooks install on Python {job.python}"
    if not job.runs_tests:
        return
    layout = runtime_layout(job, system_for(job, job.target, ()), for_tests=True)
    # The build's hooks may add to those.
    known = {name: spec for name, spec in layout.packages.items() if name != paths.TEST_PROGRAMS}
    yield from _of_root(lock, replace(layout, packages=known))
    if not _may_pin_tests(lock, job):
        yield describe_requirements(_declared(job))
    if has_outdated_pins(lock, job, "test"):
        yield f"what the edited commands of the tests install on Python {job.python}"


def _of_root(lock: ProjectLock, layout: Layout) -> Iterator[str]:
    pinned, embedded = {(it.name, it.spec) for it in lock.packages}, {it.name: it for it in lock.toolchains}
    for name, spec in layout.packages.items():
        if (name, spec) not in pinned:
            yield describe_packages(name, spec)
    chosen = layout.job.chosen_toolchains
    for name in layout.toolchains:
        if not (own := chosen.get(name)):
            yield from () if name in embedded else [f"the toolchain '{name}'"]
        elif (name, own) not in pinned and not (name in embedded and embedded[name].meets(own)):
            yield describe_packages(name, own)


def _declared(job: Job) -> Requirements:
    """The tests' requirements, with those of the wheel where the project's file states them."""
    # Some backends have a syntax of their own for requirements.
    with suppress(SettingsError):
        metadata = job.stated_metadata or f"Name: {job.project}\n"
        return add_wheel_requirements(job.test_needs, metadata, job.settings.test_extras)
    return job.test_needs


def _has_other_mark(lock: ProjectLock, job: Job) -> bool:
    mark = declared_mark(job)
    return _DECLARED in lock.jobs.get(job.name, "") and not any(mark in keys for keys in lock.jobs.values())


def _may_pin_tests(lock: ProjectLock, job: Job) -> bool:
    """A backend may spell the wheel's requirements otherwise than the project does, so those are not compared."""
    if not _declared(job).requirements or pins_tests_for_sure(lock, job):
        return True
    if _has_other_mark(lock, job):
        return False
    needs = job.test_needs
    own = {it for it in needs.requirements if Requirement(it).name not in (job.project, needs.provided)}

    def covers(entry: Resolution) -> bool:
        had = entry.wanted
        is_whole = all(it in had.requirements or Requirement(it).name == had.provided for it in own)
        widened = msgspec.structs.replace(needs, requirements=had.requirements, provided=had.provided)
        return is_whole and bool(had.provided) and entry.meets(widened)

    return not own or any(map(covers, lock.resolutions))
