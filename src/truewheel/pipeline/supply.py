"""Supplying a backend with what it asks for, which may take builds of their own."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from truewheel.errors import JobError, TruewheelError
from truewheel.fetch.pypi import Need
from truewheel.files import digest
from truewheel.guest.protocol import Reply
from truewheel.locks.model import PythonPin, Resolution, Wanted
from truewheel.plan import parts
from truewheel.plan.jobs import Job, plan_job
from truewheel.plan.requirements import add_requirements
from truewheel.plan.stack import default_settings
from truewheel.sandbox.cores import Cores
from truewheel.sandbox.interface import Root
from truewheel.sandbox.session import Session
from truewheel.source.project import open_project
from truewheel.source.snapshot import Snapshot, take_snapshot
from truewheel.stages.build import Build
from truewheel.stages.provision import Provisioner
from truewheel.targets import TARGETS, Target


@dataclass(frozen=True)
class Supply:
    job: Job
    session: Session
    provisioner: Provisioner
    cores: Cores
    cache: bool
    later_clock: bool = False
    # The sdists whose builds led here.
    chain: tuple[str, ...] = ()

    def new_build(self, snapshot: Snapshot) -> Build:
        job, session, store = self.job, self.session, self.provisioner.store
        session.observer.check()
        session.step("provision")
        place = self.provisioner.build_place(session, job)
        if self.later_clock:
            place = self.provisioner.with_later_clock(session, job, place)
        compiler_cache = store.folder("compiler-cache", job.identity) if self.cache and job.identity else None
        return Build(job, snapshot, place, session, cores=self.cores, compiler_cache=compiler_cache)

    def run_backend(self, build: Build, goal: str, sdist: Mapping[str, str] | None = None) -> Reply:
        environment = self.environment(build.place.root, self.job.build_needs)
        self.session.step("prepare")
        reply = build.run(goal, environment, sdist)
        if reply.backend_requires:
            self.session.step("provision")
            needs = add_requirements(self.job.build_needs, reply.backend_requires)
            reply = build.run(goal, self.environment(build.place.root, needs), sdist)
        return reply

    def environment(self, root: Root, wanted: Wanted) -> Path:
        target = TARGETS[wanted.target]
        build = partial(self._wheel_of, target)
        return self.provisioner.environment(self.session, self.job, root, target, self.pins(wanted), build)

    def wheels(self, wanted: Wanted) -> dict[str, Path]:
        """The files that answer it, by name."""
        pins, fetch = self.pins(wanted), self.provisioner.pins.pypi.fetch
        built = [self._wheel_of(TARGETS[wanted.target], pin) for pin in pins if not pin.is_wheel]
        return {pin.file: fetch(pin) for pin in pins if pin.is_wheel} | {wheel.name: wheel for wheel in built}

    def pins(self, wanted: Wanted) -> tuple[PythonPin, ...]:
        def resolve() -> Resolution:
            pins, target = self.provisioner.pins, TARGETS[wanted.target]
            packages = (pin.name_version_build for pin in pins.toolchain(target.part(self.job.python.part)).packages)
            version = next(version for name, version, _ in packages if name == "python")
            resolution = pins.pypi.resolve(Need(wanted, version, partial(self._wheel_of, target)))
            # The build of an sdist that was passed over has left its own step.
            if self.session.steps and self.session.steps[-1][0] != "provision":
                self.session.step("provision")
            return resolution

        return self.provisioner.pins.requirements(wanted, resolve)

    def discover_sdists(self) -> None:
        """Requirements that are sdists have build requirements of their own, which a stored wheel would hide."""
        seen: set[tuple[PythonPin, str]] = set()
        while True:
            mine = self.provisioner.pins.answers.resolutions.values()
            if not (sdists := {(pin, it.wanted.target) for it in mine for pin in it.files if not pin.is_wheel} - seen):
                return
            for pin, target in sdists:
                self.build_requirement(pin, TARGETS[target], "metadata")
            seen |= sdists

    def build_requirement(self, pin: PythonPin, target: Target, goal: str) -> Build:
        """Run the backend of a requirement that exists only as an sdist, with the default settings."""
        scratch = self.session.folder()
        os.link(self.provisioner.pins.pypi.fetch(pin), scratch / pin.file)
        self.session.write(f"building the requirement {pin.file}")
        try:
            project = open_project(scratch / pin.file, self.session.folder())
            job = plan_job(project, self.job.configs, self.job.python, default_settings(target.name), tests=False)
            observer = self.session.observer
            snapshot = take_snapshot(project, scratch / "source", never=(), include=(), observer=observer)
            supply = replace(self, job=job, cache=False, later_clock=False, chain=(*self.chain, pin.file))
            supply.run_backend(build := supply.new_build(snapshot), goal)
        except TruewheelError as error:
            error.message = f"the requirement {pin.file} has no wheel, and building one failed: {error.message}"
            raise
        return build

    def _wheel_of(self, target: Target, pin: PythonPin) -> Path:
        def fill(folder: Path) -> None:
            shutil.copy(self.build_requirement(pin, target, "dependency").wheel(), folder)
            self.session.step("provision")

        if pin.file in self.chain:
            raise JobError(f"{pin.file} is needed to build itself: {' -> '.join((*self.chain, pin.file))}")
        names = map(target.part, (self.job.python.part, parts.NATIVE_COMPILER))
        toolchains = map(self.provisioner.pins.toolchain, names)
        name = digest(pin, *toolchains, self.provisioner.pins.scope)
        return next(self.provisioner.store.ensure("built", name, fill).glob("*.whl"))
