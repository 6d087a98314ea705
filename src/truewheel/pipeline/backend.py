"""Running a backend with all that it asks for, which may take builds of requirements that have no wheel."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from truewheel.errors import JobError, TruewheelError
from truewheel.fetch.pypi import Need
from truewheel.files import digest
from truewheel.guest import messages
from truewheel.languages.compilers import DEFAULT_COMPILER
from truewheel.locks.model import PythonPin, Requirements, Resolution
from truewheel.pipeline.attempt import JobContext
from truewheel.pipeline.replay import replaying
from truewheel.plan.jobs import Job, plan_job
from truewheel.plan.requirements import add_requirements
from truewheel.plan.stack import default_settings
from truewheel.platforms import NEWEST
from truewheel.roots.layouts import build_layout
from truewheel.sandbox.interface import GuestRoot
from truewheel.services.cargo_files import CargoFiles
from truewheel.source.project import open_project
from truewheel.source.snapshot import Snapshot, take_snapshot
from truewheel.stages.build import BuildTree

_Reply = TypeVar("_Reply", bound=messages.BackendReply)


def open_tree(context: JobContext, snapshot: Snapshot | None = None) -> BuildTree:
    """By default, of the job's own source."""
    job, run, is_own = context.job, context.run, not context.chain
    run.token.check()
    context.timeline.begin("provision")
    root = context.installer.root(build_layout(job), shifts_clock=is_own and run.options.is_second_build)
    cache = run.store.folder("compiler-cache", job.identity) if is_own and run.options.cache and job.identity else None
    return BuildTree(job, snapshot or run.snapshot(job), root, context.guest, run.cores, cache)


def run_backend(context: JobContext, tree: BuildTree, request: messages.BackendRequest[_Reply]) -> _Reply:
    try:
        venv = environment(context, tree.root, tree.needs)
        context.timeline.begin("prepare")
        reply = tree.call(request, venv, context.answerer)
        if reply.requires and not isinstance(request, messages.GetRequires):
            context.timeline.begin("provision")
            tree.needs = add_requirements(tree.needs, reply.requires)
            reply = tree.call(request, environment(context, tree.root, tree.needs), context.answerer)
    except JobError:
        # They tell why it failed.
        context.timeline.record(*tree.left.compiles())
        raise
    return reply


def environment(context: JobContext, root: GuestRoot, needs: Requirements) -> Path:
    pins, built = provide(context, needs)
    for file in (*(pin.file for pin in pins), *(wheel.name for wheel in built)):
        context.timeline.log.say(f"using {file}")
    return context.installer.environment(context.job, root.root, NEWEST[needs.target], pins, built)


def provide(context: JobContext, needs: Requirements) -> tuple[Sequence[PythonPin], Sequence[Path]]:
    """The pins that are wheels, and a wheel for each of the others."""
    pins = resolve(context, needs)
    built = [_wheel_of(context, needs.target, pin) for pin in pins if not pin.is_wheel]
    return [pin for pin in pins if pin.is_wheel], built


def resolve(context: JobContext, needs: Requirements) -> tuple[PythonPin, ...]:
    def afresh() -> Resolution:
        version = context.pins.toolchain(NEWEST[needs.target].part(context.job.python.part)).python_version
        # Only a build tells what an sdist requires.
        build, preferred = partial(_wheel_of, context, needs.target), context.pins.earlier.python(needs)
        resolution = context.pins.pypi.resolve(Need(needs, version, build, preferred))
        if context.timeline.step != "provision":
            # That of an sdist which failed, and was passed over.
            context.timeline.begin("provision")
        return resolution

    return context.pins.requirements(needs, afresh)


def pin_sdists_needs(context: JobContext) -> None:
    """Requirements that are sdists have build requirements of their own, which a stored wheel would hide."""
    seen: set[tuple[PythonPin, str]] = set()
    resolutions = context.pins.asked.resolutions.values()
    while sdists := {(pin, it.wanted.target) for it in resolutions for pin in it.files if not pin.is_wheel} - seen:
        for pin, target in sdists:
            _build_requirement(context, target, pin, only_metadata=True)
        seen |= sdists


def resolves_crates_late(job: Job, source: Snapshot) -> bool:
    """Only maturin runs cargo for a wheel's metadata."""
    return job.uses_rust and job.backend != "maturin" and not CargoFiles(source.folder).packages


def _wheel_of(context: JobContext, target: str, pin: PythonPin) -> Path:
    def fill(folder: Path) -> None:
        shutil.copy(_build_requirement(context, target, pin, only_metadata=False).left.wheel(), folder)

    if pin.file in context.chain:
        raise JobError(f"{pin.file} is needed to build itself: {' -> '.join((*context.chain, pin.file))}")
    parts = map(NEWEST[target].part, (context.job.python.part, DEFAULT_COMPILER.name))
    name = digest(pin, *map(context.pins.toolchain, parts), context.pins.scope)
    return next(context.run.store.ensure("built", name, fill).glob("*.whl"))


def _build_requirement(context: JobContext, target: str, pin: PythonPin, *, only_metadata: bool) -> BuildTree:
    """With the default settings."""

    def build(source: Snapshot, inner: JobContext) -> BuildTree:
        tree = open_tree(inner, source)
        if only_metadata and not resolves_crates_late(inner.job, source):
            run_backend(inner, tree, messages.ReadMetadata(tree.shell, tree.backend))
        else:
            run_backend(inner, tree, messages.BuildWheel(tree.shell, tree.backend, repair=None))
        return tree

    scratch, log = context.guest.folder(), context.timeline.log
    os.link(context.pins.pypi.fetch(pin), scratch / pin.file)
    log.say(f"building the requirement {pin.file}")
    try:
        project = open_project(scratch / pin.file, context.guest.folder())
        job = plan_job(project, context.job.configs, context.job.python, default_settings(target), tests=False)
        inner = replace(context, job=job, chain=(*context.chain, pin.file))
        source = take_snapshot(project, scratch / "source", observer=context.run.observer)
        tree = replaying(inner, "build", partial(build, source), source)
    except TruewheelError as error:
        error.message = f"the requirement {pin.file} has no wheel, and building one failed: {error.message}"
        raise
    context.timeline.begin("provision")
    return tree
