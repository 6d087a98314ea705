"""`truewheel verify --rebuild`: building a release's wheels again from nothing but its folder and its pins."""

import os
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from truewheel import __version__
from truewheel.commands.sdist import snapshot_of_sdist
from truewheel.errors import JobError, SettingsError, suggest
from truewheel.files import digest, sha256_of
from truewheel.locks.model import ProjectLock, read_record
from truewheel.observer import Observer
from truewheel.pipeline.context import RunPlan, new_context
from truewheel.pipeline.delivery import Delivery
from truewheel.pipeline.options import Options
from truewheel.pipeline.run import recording, run_jobs
from truewheel.release.difference import differences
from truewheel.release.loan import add_loan
from truewheel.release.manifest import MANIFEST, Build, Manifest, job_of
from truewheel.release.secrets import ask_for
from truewheel.results import Run
from truewheel.settings.passed import take_variables
from truewheel.settings.private import Withheld, guard_secrets
from truewheel.source.times import backdate
from truewheel.store.disk import Store


def withheld_values(
    manifest: Manifest, only: Collection[str], prompt: Callable[[str], str] | None
) -> dict[Withheld, str]:
    return ask_for([it for build in _chosen(manifest, only) for it in build.withheld], prompt)


def not_passed(manifest: Manifest, only: Collection[str], names: Collection[str]) -> str:
    """Advice on the variables that the release was passed, and that a rebuild with these `names` will lack."""
    had = {name for build in _chosen(manifest, only) for name in build.passed}
    if not (lacking := sorted(name for name in had if name not in names or name not in os.environ)):
        return ""
    return (
        f"the release was built with {', '.join(lacking)} set, and holds no values; if they shape the wheels, "
        f"set them as they were and add --environment-pass {','.join(lacking)}"
    )


def rebuild(
    folder: Path,
    manifest: Manifest,
    only: Collection[str],
    given: Mapping[Withheld, str],
    names: Collection[str],
    options: Options,
    observer: Observer,
) -> Run:
    """The run fails if any wheel is not the same bytes.

    A release may be a stranger's, so of the variables that it was passed it gets only those in `names`.
    """
    builds = _chosen(manifest, only)
    try:
        jobs = [job_of(build, manifest.project, given) for build in builds]
    except (msgspec.ValidationError, LookupError, TypeError) as error:
        raise JobError(f"{folder / MANIFEST} is damaged: {error}", hint=other_version(manifest)) from None
    jobs = [
        replace(job, passed=take_variables([it for it in build.passed if it in names], os.environ, job.name))
        for job, build in zip(jobs, builds, strict=True)
    ]
    for job in jobs:
        guard_secrets(job.settings, job.private_variables)
    locks = {build.lock: read_record(folder / build.lock, ProjectLock) for build in builds}
    options = replace(options, tests=False, cache=False, locked=True, keeps_failures=False, driver=manifest.driver)
    store, name = Store(observer), f"rebuild-{digest(ascii(folder.resolve()))}"
    with ExitStack() as stack:
        stack.enter_context(store.lock(name, f"waiting for another rebuild of {folder}"))
        store.remove(store.path("logs", name))
        scratch, reports = stack.enter_context(store.scratch()), store.folder("logs", name)
        run = stack.enter_context(recording(options, reports))
        empty = Store(observer, scratch / "store")
        with empty.scratch() as inner:
            delivery, inputs = Delivery(reports / "wheels"), [(it.lock, it.checkout, it.outdated) for it in builds]
            for number, (path, lent, outdated) in enumerate(dict.fromkeys(inputs)):
                plan = RunPlan([job for job, it in zip(jobs, inputs, strict=True) if it == (path, lent, outdated)])
                (own := inner / f"group{number}").mkdir()
                source = snapshot_of_sdist(folder / manifest.sdist, jobs[0].package_path, own / "sdist", observer)
                if lent:
                    add_loan(folder / lent, source, own / "lent")
                backdate(source.folder, outdated)
                sources = {job.settings.include_ignored: source for job in jobs}
                context = new_context(
                    plan, options, locks[path], sources, empty, own, logs=reports / "logs", delivery=delivery
                )
                run_jobs(group := replace(run, jobs=[]), context)
                run.jobs, run.sandbox = [*run.jobs, *group.jobs], group.sandbox
        made = {result.job.name: result.wheel.path for result in run.jobs if result.wheel}
        lines = [
            line for it in builds if it.job in made for line in _differences(it.wheel, folder / it.wheel, made[it.job])
        ]
        if lines:
            hint = other_version(manifest) or not_passed(manifest, only, names)
            hint = hint or f"the new wheels are in {reports / 'wheels'}"
            raise JobError("the rebuilt wheels are not the same bytes", excerpt="\n".join(lines), hint=hint)
        shutil.rmtree(reports / "wheels", ignore_errors=True)
    return run


def other_version(manifest: Manifest) -> str:
    if manifest.truewheel == __version__:
        return ""
    return (
        f"truewheel {manifest.truewheel} made this release, and {__version__} may build other bytes; "
        f"use version {manifest.truewheel}, from where you got this one"
    )


def _chosen(manifest: Manifest, globs: Collection[str]) -> list[Build]:
    names = [build.job for build in manifest.builds]
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in names):
            if any(fnmatchcase(cell, glob) for it in manifest.gathered for cell in it.cells):
                raise SettingsError(f"the wheels of '{glob}' were only gathered, so they cannot be rebuilt")
            raise SettingsError(f"no job of the release matches '{glob}'", hint=suggest(glob, names))
    return [it for it in manifest.builds if not globs or any(fnmatchcase(it.job, glob) for glob in globs)]


def _differences(name: str, original: Path, wheel: Path) -> list[str]:
    is_same = sha256_of(wheel) == sha256_of(original)
    return [] if is_same else [f"{name}:", *(f"  {line}" for line in differences(original, wheel))]
