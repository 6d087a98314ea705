"""Roots and environments for a job, from pinned files."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from truewheel.fetch.pins import Pins
from truewheel.files import digest
from truewheel.guest import paths, protocol
from truewheel.locks.model import PartLock, PythonPin
from truewheel.plan import parts, preloads
from truewheel.plan.jobs import Job
from truewheel.sandbox.interface import Root, Tree
from truewheel.sandbox.session import Place, Session
from truewheel.sandbox.skeleton import Roles, assemble, guest_digest
from truewheel.store.buckets import BUCKETS
from truewheel.store.disk import Store
from truewheel.targets import BUILD_GLIBC, Target

_SYSTEM = f"sysroot-{BUILD_GLIBC}"


class Provisioner:
    def __init__(self, store: Store, pins: Pins) -> None:
        self.store = store
        self.pins = pins

    def for_one_job(self, job: Job) -> "Provisioner":
        return Provisioner(self.store, self.pins.for_one_job(job))

    def toolchain(self, name: str) -> Tree:
        return self._part(self.pins.toolchain(name))

    def build_place(self, session: Session, job: Job) -> Place:
        # The settings' own packages first: a misspelt one should not cost the download of a compiler.
        added = {name: self.pins.packages(name, spec) for name, spec in parts.build_packages(job).items()}
        target = (parts.compiler(job), parts.sysroot(job, job.settings.glibc))
        # A cross build's root is a native one and more, so that the two share their layers.
        native = (parts.NATIVE_COMPILER, parts.NATIVE_SYSROOT) if job.target.is_foreign else target
        foreign = (*target, parts.emulator(job), parts.python(job)) if job.target.is_foreign else ()
        names = ("base", _SYSTEM, "tools", *native, job.python.part, *foreign)
        locks = {name: self.pins.toolchain(name) for name in names} | added
        trees = {name: self._part(lock) for name, lock in locks.items()}
        roles = Roles(
            glibc=trees[_SYSTEM],
            python=trees[job.python.part],
            programs=tuple(trees[name] for name in ("base", "tools", parts.BUILD_TOOLS) if name in trees),
            compiler=trees[target[0]],
            headers=trees[target[1]],
            foreign_glibc=trees[target[1]] if foreign else None,
        )
        place = self._place(session, job, assemble(self.store, list(trees.values()), roles))
        return replace(place, trees=(*place.trees, self._linkage(session, job, place)))

    def with_later_clock(self, session: Session, job: Job, place: Place) -> Place:
        clock = self._preload(session, job, place.root, paths.CLOCK, preloads.clock_commands(job))
        return replace(place, trees=(*place.trees, clock))

    def bare_place(self, session: Session, job: Job, glibc: str, *, for_tests: bool = False) -> Place:
        """A root without a compiler, as a user of the wheel might have."""
        system, python = parts.sysroot(job, glibc), parts.python(job)
        # The shell, the guest and QEMU itself stay native.
        native = (_SYSTEM, job.python.part, parts.emulator(job)) if job.target.is_foreign else ()
        sanitizers = (parts.compiler(job),) if job.settings.sanitizers else ()
        trees = {name: self.toolchain(name) for name in ("base", *native, system, python, *sanitizers)}
        specs = parts.test_packages(job) if for_tests else {}
        extra = [self._part(self.pins.packages(name, spec)) for name, spec in specs.items()]
        roles = Roles(
            glibc=trees[_SYSTEM if native else system],
            python=trees[python],
            programs=(trees["base"], *extra),
            foreign_glibc=trees[system] if native else None,
        )
        return self._place(session, job, assemble(self.store, [*trees.values(), *extra], roles))

    def environment(
        self,
        session: Session,
        job: Job,
        root: Root,
        target: Target,
        pins: tuple[PythonPin, ...],
        build: Callable[[PythonPin], Path],
    ) -> Path:
        """A virtual environment for `paths.VENV`. `build` turns a pinned sdist into a wheel."""
        built = {wheel.name: wheel for wheel in (build(pin) for pin in pins if not pin.is_wheel)}
        wheels = tuple(pin for pin in pins if pin.is_wheel)
        for file in (*(pin.file for pin in wheels), *built):
            session.write(f"using {file}")
        return self._install(session, job, root, paths.VENV, target.part(job.python.part), wheels, built)

    def frontend_for_target(self, session: Session, job: Job, root: Root, at: str) -> Tree:
        """An environment with pip and build, on the Python that the wheel is for."""
        wheels = self.pins.toolchain("frontend").wheels
        return Tree(self._install(session, job, root, at, parts.python(job), wheels, {}), at)

    def _part(self, lock: PartLock) -> Tree:
        return Tree(self.pins.conda.fetch(lock), paths.part(lock.name))

    def _place(self, session: Session, job: Job, root: Root) -> Place:
        session.sandbox.prepare(root)
        wheels = self.pins.toolchain("frontend").wheels
        trees = [Tree(self._install(session, job, root, paths.FRONTEND, job.python.part, wheels, {}), paths.FRONTEND)]
        if job.target.is_foreign:
            trees.append(self._preload(session, job, root, paths.EMULATION, preloads.emulation_commands(job)))
        return Place(root, f"{paths.FRONTEND}/bin/python", tuple(trees))

    def _linkage(self, session: Session, job: Job, place: Place) -> Tree:
        request = protocol.Linkage(job.target.platform_tag(job.settings.glibc), parts.bare_compiler(job))

        def fill(folder: Path) -> None:
            session.call(place, request, [Tree(folder, paths.LINKAGE, writable=True)])

        locks = map(self.pins.toolchain, (parts.compiler(job), "frontend"))
        name = digest(request.platform, request.compiler, guest_digest(), *locks)
        return Tree(self.store.ensure("emulation", name, fill), paths.LINKAGE)

    def _preload(self, session: Session, job: Job, root: Root, at: str, commands: list[list[str]]) -> Tree:
        """A job's first root is the one with compilers, so later ones find this in the store."""

        def fill(folder: Path) -> None:
            session.call(_plain(job, root), protocol.Run(commands), [Tree(folder, at, writable=True)])

        names = [parts.NATIVE_COMPILER, parts.compiler(job)] if job.target.is_foreign else [parts.compiler(job)]
        name = digest(commands, guest_digest(), *map(self.pins.toolchain, names))
        return Tree(self.store.ensure("emulation", name, fill), at)

    def _install(
        self,
        session: Session,
        job: Job,
        root: Root,
        at: str,
        python: str,
        pins: tuple[PythonPin, ...],
        built: Mapping[str, Path],
    ) -> Path:
        installer = next(pin for pin in self.pins.toolchain("frontend").wheels if pin.name == "installer")

        def fill(folder: Path) -> None:
            wheels, bootstrap = session.folder(), session.folder()
            with ThreadPoolExecutor(4) as pool:
                files = dict(zip((pin.file for pin in pins), pool.map(self.pins.pypi.fetch, pins), strict=True))
            for name, file in {**files, **built}.items():
                os.link(file, wheels / name)
            os.link(self.pins.pypi.fetch(installer), bootstrap / installer.file)
            session.call(
                _plain(job, root),
                protocol.Install(at, at != paths.FRONTEND, f"{paths.SOURCE}/{installer.file}", paths.part(python)),
                [Tree(wheels, paths.WHEELS), Tree(bootstrap, paths.SOURCE), Tree(folder, at, writable=True)],
            )

        sources = [file.parent.name for file in built.values()]
        name = digest(BUCKETS["environments"].version, self.pins.toolchain(python), at, installer, pins, sources)
        return self.store.ensure("environments", name, fill)


def _plain(job: Job, root: Root) -> Place:
    return Place(root, f"{paths.part(job.python.part)}/bin/python")
