"""Roots and environments for a job, from pinned files."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from truewheel.files import digest
from truewheel.guest import paths, protocol
from truewheel.locks import toolchains
from truewheel.locks.model import PartLock, PythonPin
from truewheel.plan import parts
from truewheel.plan.jobs import Job
from truewheel.pythons import Python
from truewheel.sandbox.interface import Root, Tree
from truewheel.sandbox.session import Place, Session
from truewheel.sandbox.skeleton import assemble
from truewheel.store.disk import Store
from truewheel.store.downloads import Downloads
from truewheel.store.pins import Pins
from truewheel.store.prefixes import ensure_prefix
from truewheel.targets import BUILD_GLIBC

# Raise it with any change to what the guest's `install` leaves.
_ENVIRONMENT_REVISION = 1


class Provisioner:
    def __init__(self, store: Store, pins: Pins, *, offline: bool) -> None:
        self.store = store
        self.pins = pins
        self.downloads = Downloads(store, offline=offline)
        self._offline = offline

    def toolchain(self, name: str) -> Tree:
        return self._part(self.pins.toolchain(name))

    def host_python(self, python: Python) -> Path:
        """An interpreter for uv to question. It runs on the host, so a project's lock has no say in it."""
        return self._part(toolchains.read_lock(python.part)).path / "bin/python"

    def build_place(self, session: Session, job: Job) -> Place:
        # The settings' own packages first: a misspelt one should not cost the download of a compiler.
        added = {name: self.pins.packages(name, spec) for name, spec in parts.build_packages(job).items()}
        names = ("base", f"sysroot-{BUILD_GLIBC}", "tools", parts.compiler(job), parts.sysroot(job, job.settings.glibc))
        locks = [self.pins.toolchain(name) for name in (*names, job.python.part)]
        base, glibc, tools, compiler, sysroot, python = map(self._part, locks)
        extra = {name: self._part(lock) for name, lock in added.items()}
        root = assemble(
            self.store,
            list(dict.fromkeys([base, glibc, tools, compiler, sysroot, python, *extra.values()])),
            glibc=glibc,
            python=python,
            programs=[base, tools, *(tree for name, tree in extra.items() if name == parts.BUILD_TOOLS)],
            compiler=compiler,
            headers=sysroot,
        )
        return self._with_frontend(session, job, root)

    def bare_place(self, session: Session, job: Job, glibc: str, *, for_tests: bool = False) -> Place:
        """A root without a compiler, as a user of the wheel might have."""
        base, system, python = map(self.toolchain, ("base", parts.sysroot(job, glibc), job.python.part))
        specs = parts.test_packages(job) if for_tests else {}
        extra = [self._part(self.pins.packages(name, spec)) for name, spec in specs.items()]
        root = assemble(
            self.store, [base, system, python, *extra], glibc=system, python=python, programs=[base, *extra]
        )
        return self._with_frontend(session, job, root)

    def environment(
        self, session: Session, job: Job, root: Root, pins: tuple[PythonPin, ...], build: Callable[[PythonPin], Path]
    ) -> Path:
        """A virtual environment for `paths.VENV`. `build` turns a pinned sdist into a wheel."""
        built = {wheel.name: wheel for wheel in (build(pin) for pin in pins if not pin.is_wheel)}
        return self._install(session, job, root, paths.VENV, tuple(pin for pin in pins if pin.is_wheel), built)

    def _part(self, lock: PartLock) -> Tree:
        return Tree(ensure_prefix(lock, self.store, offline=self._offline), paths.part(lock.name))

    def _with_frontend(self, session: Session, job: Job, root: Root) -> Place:
        session.sandbox.prepare(root)
        frontend = self._install(session, job, root, paths.FRONTEND, self.pins.toolchain("frontend").wheels, {})
        return Place(root, f"{paths.FRONTEND}/bin/python", (Tree(frontend, paths.FRONTEND),))

    def _install(
        self, session: Session, job: Job, root: Root, at: str, pins: tuple[PythonPin, ...], built: Mapping[str, Path]
    ) -> Path:
        installer = next(pin for pin in self.pins.toolchain("frontend").wheels if pin.name == "installer")

        def fill(folder: Path) -> None:
            wheels, bootstrap = session.folder(), session.folder()
            with ThreadPoolExecutor(4) as pool:
                files = dict(zip((pin.file for pin in pins), pool.map(self.downloads.fetch, pins), strict=True))
            for name, file in {**files, **built}.items():
                os.link(file, wheels / name)
            os.link(self.downloads.fetch(installer), bootstrap / installer.file)
            session.call(
                Place(root, "/usr/bin/python"),
                protocol.Install(at, with_pip=at == paths.VENV, installer=f"{paths.SOURCE}/{installer.file}"),
                [Tree(wheels, paths.WHEELS), Tree(bootstrap, paths.SOURCE), Tree(folder, at, writable=True)],
            )

        for file in (*(pin.file for pin in pins), *built) if at == paths.VENV else ():
            session.write(f"using {file}")
        python = self.pins.toolchain(job.python.part)
        name = digest(_ENVIRONMENT_REVISION, python, at, installer, pins, [file.parent.name for file in built.values()])
        return self.store.ensure("environments", name, fill)
