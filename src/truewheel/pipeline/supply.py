"""Supplying a backend with what it asks for, which may take builds of their own."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel.errors import JobError, TruewheelError
from truewheel.files import digest
from truewheel.guest.protocol import Reply
from truewheel.locks.model import PythonPin, Wanted
from truewheel.plan import parts
from truewheel.plan.jobs import Job, plan_job
from truewheel.plan.requirements import add_requirements
from truewheel.plan.stack import default_settings
from truewheel.sandbox.interface import Root
from truewheel.sandbox.session import Session
from truewheel.source.project import open_project
from truewheel.source.snapshot import Snapshot, take_snapshot
from truewheel.stages.build import Build
from truewheel.stages.provision import Provisioner


@dataclass(frozen=True)
class Supply:
    job: Job
    session: Session
    provisioner: Provisioner
    cores: int
    cache: bool
    # The sdists whose builds led here.
    chain: tuple[str, ...] = ()

    def run_backend(self, snapshot: Snapshot, goal: str) -> tuple[Build, Reply]:
        job, session, store = self.job, self.session, self.provisioner.store
        session.step("provision")
        place = self.provisioner.build_place(session, job)
        environment = self.environment(place.root, self.pins(job.build_needs))
        compiler_cache = store.folder("compiler-cache", digest(job.project)) if self.cache else None
        build = Build(job, snapshot, place, session, cores=self.cores, compiler_cache=compiler_cache)
        session.step("prepare")
        reply = build.run(goal, environment)
        if reply.backend_requires:
            session.step("provision")
            needs = add_requirements(job.build_needs, reply.backend_requires)
            reply = build.run(goal, self.environment(place.root, self.pins(needs)))
        return build, reply

    def environment(self, root: Root, pins: tuple[PythonPin, ...]) -> Path:
        return self.provisioner.environment(self.session, self.job, root, pins, self._wheel_of)

    def pins(self, wanted: Wanted) -> tuple[PythonPin, ...]:
        def resolve() -> tuple[PythonPin, ...]:
            from truewheel.store.resolver import Resolver

            provisioner, python = self.provisioner, self.job.python
            packages = (pin.name_version_build for pin in provisioner.pins.toolchain(python.part).packages)
            version = next(version for name, version, _ in packages if name == "python")
            interpreter = provisioner.host_python(python) if python.free_threaded else None
            resolver = Resolver(wanted, provisioner.store, provisioner.downloads, self.session.folder())
            return resolver.resolve(version, interpreter, self._wheel_of)

        return self.provisioner.pins.requirements(wanted, resolve)

    def build_requirement(self, pin: PythonPin, goal: str) -> Build:
        """Run the backend of a requirement that exists only as an sdist, with the default settings."""
        scratch = self.session.folder()
        os.link(self.provisioner.downloads.fetch(pin), scratch / pin.file)
        self.session.write(f"building the requirement {pin.file}")
        try:
            project = open_project(scratch / pin.file, self.session.folder())
            job = plan_job(project, self.job.configs, self.job.python, default_settings(), (), tests=False)
            observer = self.session.observer
            snapshot = take_snapshot(project, scratch / "source", never=(), include=(), observer=observer)
            return replace(self, job=job, cache=False, chain=(*self.chain, pin.file)).run_backend(snapshot, goal)[0]
        except TruewheelError as error:
            error.message = f"the requirement {pin.file} has no wheel, and building one failed: {error.message}"
            raise

    def _wheel_of(self, pin: PythonPin) -> Path:
        def fill(folder: Path) -> None:
            shutil.copy(self.build_requirement(pin, "dependency").wheel(), folder)
            self.session.step("provision")

        if pin.file in self.chain:
            raise JobError(f"{pin.file} is needed to build itself: {' -> '.join((*self.chain, pin.file))}")
        toolchains = map(self.provisioner.pins.toolchain, (self.job.python.part, parts.compiler(self.job)))
        return next(self.provisioner.store.ensure("built", digest(pin, *toolchains), fill).glob("*.whl"))
