"""`truewheel doctor`: trying each thing that a build needs of the machine."""

import platform
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from truewheel.errors import Interrupted, MachineError, TruewheelError, explained
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.crates import Crates
from truewheel.fetch.debian import Debian
from truewheel.fetch.prefixes import prefix_name
from truewheel.fetch.pypi import PyPI
from truewheel.host import require_host, usable_cores
from truewheel.locks import toolchains
from truewheel.observer import Observer
from truewheel.platforms import BUILD_MACHINE
from truewheel.sandbox.choose import open_sandbox
from truewheel.store.disk import Store

# What a first build installs, with room for its image.
_FIRST_BUILD = 3 << 30
_LEAST_FREE = 200 << 20


@dataclass(frozen=True)
class Exam:
    subject: str
    found: str
    problem: TruewheelError | None = None
    # No build can succeed until it is mended.
    is_fatal: bool = False


def examine(sandbox: str, observer: Observer, *, offline: bool) -> Iterator[Exam]:
    store = Store(observer)
    is_new = not store.path("prefixes", prefix_name(toolchains.read_lock("base"))).exists()
    for subject, attempt in (("machine", _machine), ("store", lambda: _store(store, is_new))):
        yield (exam := _try(subject, attempt, is_fatal=True))
        if exam.is_fatal:
            return
    yield _try("git", _git, is_fatal=False)
    if not offline:
        yield _try("conda-forge", CondaForge(store).probe, is_fatal=is_new)
        yield _try("package index", PyPI(store).probe, is_fatal=is_new)
        yield _try("Debian", Debian(store).probe, is_fatal=False)
        # Only cargo knows its default registry, and most users never need that large part.
        if (cargo := store.path("prefixes", prefix_name(toolchains.read_lock("rust"))) / "bin/cargo").exists():
            yield _try("crates", Crates(store, lambda: cargo).probe, is_fatal=False)
    names = ["docker", "bwrap"] if sandbox == "auto" else [sandbox]
    exams = [_try(name, lambda name=name: _sandbox(name, store, offline), is_fatal=False) for name in names]  # type: ignore[misc]
    for exam in exams:
        yield Exam(exam.subject, exam.found, exam.problem, all(it.problem for it in exams))


def _try(subject: str, attempt: Callable[[], str], *, is_fatal: bool) -> Exam:
    try:
        return Exam(subject, attempt())
    except Interrupted:
        raise
    except (TruewheelError, OSError) as error:
        return Exam(subject, "", explained(error), is_fatal)


def _machine() -> str:
    require_host(BUILD_MACHINE.arch.name)
    return f"x86-64 Linux {platform.release()}, {usable_cores()} cores"


def _store(store: Store, is_new: bool) -> str:
    with store.scratch() as scratch:
        (scratch / "probe").write_bytes(b"x")
        free = shutil.disk_usage(scratch).free
    if free < (needed := _FIRST_BUILD if is_new else _LEAST_FREE):
        raise MachineError(
            f"the disk of {store.top} is too full: it has {free >> 20:,} MiB free, and a build needs {needed >> 20:,}",
            hint="make room with `truewheel cache prune`, or name another folder in TRUEWHEEL_CACHE",
        )
    return f"{store.top}, {free >> 30} GiB free"


def _git() -> str:
    if not (path := shutil.which("git")):
        raise MachineError("git is not installed, and checkouts cannot be built without it", hint="install git")
    return path


def _sandbox(name: str, store: Store, offline: bool) -> str:
    with store.scratch():
        return open_sandbox(name, store, offline=offline).description
