"""Turning pinned files into roots and Python environments, each made once and kept in the store."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from truewheel.fetch.pins import Pins
from truewheel.files import digest
from truewheel.guest import messages, paths
from truewheel.languages.wrapper import crash_recorder_command, preload_commands
from truewheel.locks.model import PartLock, PythonPin
from truewheel.plan.jobs import Job
from truewheel.platforms import BUILD_MACHINE, Platform, cross
from truewheel.roots.layouts import Layout, build_layout
from truewheel.roots.recipes import Parts, part_name
from truewheel.roots.skeleton import assemble, guest_digest
from truewheel.sandbox.client import GuestClient
from truewheel.sandbox.interface import GuestRoot, Root, Tree
from truewheel.store.buckets import BUCKETS
from truewheel.store.disk import Store

_AT_ONCE = 4


@dataclass(frozen=True)
class Installer:
    store: Store
    pins: Pins
    guest: GuestClient

    def pin(self, layout: Layout) -> dict[str, PartLock]:
        """Nothing is downloaded."""
        # The settings' own packages first: a misspelt one should not cost the download of a compiler.
        added = {name: self.pins.packages(name, spec) for name, spec in layout.packages.items()}
        return self._toolchains(layout.job, layout.toolchains) | added

    def _toolchains(self, job: Job, names: Sequence[str]) -> dict[str, PartLock]:
        """Those that they are built from are pinned too."""
        lock_of = partial(self._toolchain, job)
        locks = {name: lock_of(name) for name in names}
        for lock in (it for it in locks.values() if it.spec.recipe):
            part_name(lock, lock_of)
        return locks

    def _toolchain(self, job: Job, name: str) -> PartLock:
        return self.pins.toolchain(name, job.chosen_toolchains.get(name))

    def root(self, layout: Layout, *, shifts_clock: bool = False) -> GuestRoot:
        job = layout.job
        locks, source = self.pin(layout), Parts(self.store, self.pins, self.guest, partial(self._toolchain, job))
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            # The largest first, so that none is left to be unpacked alone.
            order = sorted(locks, key=lambda name: -sum(pin.size for pin in locks[name].packages))
            found = dict(zip(order, pool.map(source.get, map(locks.get, order)), strict=True))
            parts = {name: found[name] for name in locks}
            self.guest.sandbox.prepare(root := assemble(self.store, layout, parts))
            made = [
                pool.submit(self.frontend, job, root, paths.FRONTEND, job.python.guest.part, job.target.frontend),
                pool.submit(self._guest, job, root),
            ]
            sources = {paths.EMULATION: cross.emulation_source(job.target)} if job.machines.is_emulated else {}
            sources |= {paths.CLOCK: [f"{paths.GUEST}/preloads/clock.c"]} if shifts_clock else {}
            for language in job.languages if layout.has_compilers else ():
                sources |= language.preloads
            made += [pool.submit(self._preload, job, root, at, source) for at, source in sources.items()]
            trees = tuple(it.result() for it in made)
        ready = GuestRoot(root, f"{paths.FRONTEND}/bin/python", trees, tuple(layout.etc_files.items()))
        if layout.has_compilers and job.target.has_glibc:
            request = messages.Linkage(job.target.tag, job.compiler.bare_command(job.target))
            return replace(ready, trees=(*trees, self._compiled(job, ready, paths.LINKAGE, request)))
        return ready

    def frontend(self, job: Job, root: Root, at: str, python: str, toolchain: str) -> Tree:
        """An environment with the programs that call a backend and repair its wheel."""
        wheels, native = self.pins.toolchain(toolchain).wheels, python if at == paths.FRONTEND else job.python.part
        system = (BUILD_MACHINE if at == paths.FRONTEND else job.target).guest_system
        return Tree(self._environment(job, root, (python, native), system, wheels, (), at), at)

    def environment(
        self, job: Job, root: Root, platform: Platform, pins: Sequence[PythonPin], built: Sequence[Path]
    ) -> Path:
        """Of the wheels that are pinned, and of those that were `built` from sdists."""
        pythons = (platform.part(job.python.part), job.python.part)
        return self._environment(job, root, pythons, platform.guest_system, pins, built, paths.VENV)

    def _environment(
        self,
        job: Job,
        root: Root,
        pythons: tuple[str, str],
        system: str,
        pins: Sequence[PythonPin],
        built: Sequence[Path],
        at: str,
    ) -> Path:
        """`pythons` name its part, and that of the same version for the build machine."""
        installer = next(pin for pin in self.pins.toolchain(job.target.frontend).wheels if pin.name == "installer")
        bootstrap_file, (python, native) = f"{paths.SOURCE}/{installer.file}", map(paths.part, pythons)
        request = messages.Install(at, at != paths.FRONTEND, bootstrap_file, python, native, system)

        def fill(folder: Path) -> None:
            wheels, bootstrap = self.guest.folder(), self.guest.folder()
            with ThreadPoolExecutor(4) as pool:
                files = dict(zip((pin.file for pin in pins), pool.map(self.pins.pypi.fetch, pins), strict=True))
            for name, file in (files | {wheel.name: wheel for wheel in built}).items():
                os.link(file, wheels / name)
            os.link(self.pins.pypi.fetch(installer), bootstrap / installer.file)
            self.guest.call(
                _plain(job, root),
                request,
                [Tree(wheels, paths.WHEELS), Tree(bootstrap, paths.SOURCE), Tree(folder, at, writable=True)],
            )

        sources = [wheel.parent.name for wheel in built]
        name = digest(BUCKETS["environments"].version, self.pins.toolchain(pythons[0]), at, installer, pins, sources)
        return self.store.ensure("environments", name, fill)

    def _guest(self, job: Job, root: Root) -> Tree:
        """Its code with bytecode. A root is read-only, so each compiler call would otherwise compile the wrapper."""
        plain, at = _plain(job, root), paths.part("guest")
        options = ["-qq", "--invalidation-mode=unchecked-hash", f"-d{paths.GUEST}"]
        request = messages.Run([["cp", "-RT", paths.GUEST, at], [plain.python, "-Im", "compileall", *options, at]])
        name = digest(request, guest_digest())
        folder = self.store.ensure("emulation", name, lambda it: self.guest.call(plain, request, [Tree(it, at, True)]))
        return Tree(folder, paths.GUEST)

    def crash_recorder(self, job: Job) -> Tree:
        """The library that has a Python of the tests write down its native stack."""
        request = messages.Run([crash_recorder_command(job)])
        return self._compiled(job, _plain(job, self.root(build_layout(job)).root), paths.CRASHES, request)

    def _preload(self, job: Job, root: Root, at: str, source: Sequence[str]) -> Tree:
        return self._compiled(job, _plain(job, root), at, messages.Run(preload_commands(job, at, source)))

    def _compiled(self, job: Job, root: GuestRoot, at: str, request: messages.Request[None]) -> Tree:
        """A job's first root is the one with compilers, so later ones find this in the store."""

        def fill(folder: Path) -> None:
            self.guest.call(root, request, [Tree(folder, at, writable=True)])

        parts = [*(part for language in job.languages for part in language.parts(job)), job.target.frontend]
        name = digest(request, guest_digest(), *self._toolchains(job, parts).values())
        return Tree(self.store.ensure("emulation", name, fill), at)


def _plain(job: Job, root: Root) -> GuestRoot:
    return GuestRoot(root, f"{paths.part(job.python.guest.part)}/bin/python")
