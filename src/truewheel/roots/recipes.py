"""The parts that no one offers ready to use. A script of `guest/recipes` makes each once, in the sandbox."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from truewheel.cancellation import TimeLimit
from truewheel.errors import JobError, MachineError
from truewheel.fetch.crates import Crates
from truewheel.fetch.debian import Debian
from truewheel.fetch.pins import Pins
from truewheel.fetch.prefixes import adjust_prefix, prefix_name
from truewheel.files import digest
from truewheel.guest import messages, paths, protocol
from truewheel.host import usable_cores
from truewheel.locks.model import PartLock, ServedPin
from truewheel.platforms import BUILD_MACHINE
from truewheel.roots.skeleton import assemble_plain, guest_files
from truewheel.sandbox.client import GuestClient
from truewheel.sandbox.interface import GuestRoot, Tree
from truewheel.store.disk import Store

# The root in which every recipe runs, whatever the job, so that all jobs get the same part.
_PROGRAMS, _PYTHON = ("base", "tools"), "python-3.13"
_ROOT = ("base", BUILD_MACHINE.system_part, "tools", _PYTHON)
# Recipes get the crates of any such file among the toolchains that they need.
_CARGO_LOCK = "lib/rustlib/src/rust/library/Cargo.lock"
# How a recipe tells the number of lines that it prints, for the progress bar.
_LINES = re.compile(rb"(?m)^# About (\d+) lines of output\.$")
_SHOWN_LINES = 25

# The lock of each toolchain, by its name.
Locks = Callable[[str], PartLock]


def needed_by(lock: PartLock, locks: Locks) -> list[PartLock]:
    return [locks(name) for name in dict.fromkeys((*_ROOT, *lock.spec.needs))] if lock.spec.recipe else []


def part_name(lock: PartLock, locks: Locks) -> str:
    """Of its entry in the store."""
    if not lock.spec.recipe:
        return prefix_name(lock)
    scripts = {name: _LINES.sub(b"", text) for name, text in guest_files().items() if name.startswith(_scripts(lock))}
    inputs = [part_name(it, locks) for it in needed_by(lock, locks)]
    # Where its files are found has no effect on it.
    pins = [(pin.name, pin.purl, pin.sha256) for pin in lock.files]
    return f"{lock.name}-{digest(prefix_name(msgspec.structs.replace(lock, files=())), pins, inputs, scripts)}"


def _scripts(lock: PartLock) -> tuple[str, ...]:
    return f"recipes/{lock.spec.recipe[0]}.sh", f"recipes/{lock.spec.recipe[0]}/", "recipes/common/"


@dataclass(frozen=True)
class Parts:
    store: Store
    pins: Pins
    guest: GuestClient
    locks: Locks

    def get(self, lock: PartLock) -> Tree:
        if not lock.spec.recipe:
            return Tree(self.pins.conda.fetch(lock), paths.part(lock.name))
        folder = self.store.ensure("recipes", part_name(lock, self.locks), lambda it: self._make(lock, it))
        return Tree(folder, paths.part(lock.name))

    def _make(self, lock: PartLock, folder: Path) -> None:
        # Downloads come first, so that a missing one does not cost a compile.
        sources, debian = self.guest.folder(), Debian(self.store, offline=self.pins.offline)
        for pin in lock.files:
            os.link(debian.fetch(pin), sources / pin.name)
        (sources / protocol.RECIPE_PINS).write_bytes(
            msgspec.json.encode({it.name: [it.version, it.purl, it.sha256] for it in lock.files})
        )
        needed = {it.name: self.get(it) for it in needed_by(lock, self.locks)}
        for name, crate in self._crates(needed):
            os.link(crate, sources / name)
        root = assemble_plain(self.store, {name: needed.pop(name) for name in _ROOT}, _PROGRAMS)
        trees = [*needed.values(), Tree(sources, paths.SOURCE), Tree(folder, paths.part(lock.name), writable=True)]
        script, *arguments = lock.spec.recipe
        argv = ["bash", f"{paths.GUEST}/recipes/{script}.sh", paths.part(lock.name), str(usable_cores()), *arguments]
        self._run(lock, GuestRoot(root, f"{paths.part(_PYTHON)}/bin/python"), argv, trees)
        adjust_prefix(lock, folder)

    def _run(self, lock: PartLock, root: GuestRoot, argv: list[str], trees: list[Tree]) -> None:
        observer, label, output = self.store.observer, f"building {lock.name}, once for this store", bytearray()
        if not (match := _LINES.search(guest_files().get(_scripts(lock)[0], b""))):
            raise MachineError(
                f"this truewheel has no recipe for the toolchain '{lock.name}'", hint="upgrade truewheel"
            )
        total, done = int(match[1]), 0

        def receive(chunk: bytes) -> None:
            nonlocal done
            output.extend(chunk)
            observer.work(label, min(done := done + chunk.count(b"\n"), total - 1), total)

        # It is not the job's own work, so the job's limit and log are not for it.
        guest = replace(self.guest, output=receive, time_limit=TimeLimit(0, observer.token))
        try:
            receive(b"")
            guest.call(root, messages.Run([argv]), [*trees, Tree(guest.folder(), paths.JOB, writable=True)])
        except JobError as error:
            observer.token.check()
            (log := self.store.folder("logs", digest(lock.name)) / f"{lock.name}.log").write_bytes(output)
            excerpt = "\n".join(line[:300] for line in output.decode(errors="replace").splitlines()[-_SHOWN_LINES:])
            message = f"cannot build the toolchain '{lock.name}': {error.message}"
            raise MachineError(message, excerpt=excerpt, hint=f"its whole output is in {log}") from None
        finally:
            observer.work(label, total, total)

    def _crates(self, needed: dict[str, Tree]) -> Iterator[tuple[str, Path]]:
        """A pinned toolchain's own file pins them."""
        for path in filter(Path.is_file, (tree.path / _CARGO_LOCK for tree in needed.values())):
            crates = Crates(self.store, lambda: needed["rust"].path / "bin/cargo", offline=self.pins.offline)
            for it in (it for it in tomllib.loads(path.read_text())["package"] if "checksum" in it):
                file = f"{it['name']}-{it['version']}.crate"
                yield file, crates.fetch(ServedPin(it["name"], it["version"], file, it["checksum"]))
