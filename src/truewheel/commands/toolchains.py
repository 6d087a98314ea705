"""Locking the toolchains that ship with truewheel."""

from pathlib import Path

from truewheel.errors import LockError
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.cpython import source_in_recipe
from truewheel.fetch.debian import Debian, Wanted
from truewheel.fetch.pypi import Need, PyPI
from truewheel.locks import toolchains
from truewheel.locks.model import VERSION, FilePin, PartLock, PythonPin, Requirements
from truewheel.observer import Observer
from truewheel.platforms import BUILD_MACHINE
from truewheel.pythons import OLDEST_GUEST, PYTHONS
from truewheel.store.disk import Store


def lock_toolchains(names: list[str], observer: Observer) -> list[Path]:
    """Those with a recipe come last, since they may name the sources of the others."""
    debian = Debian(store := Store(observer))
    ordered = sorted(names, key=lambda name: bool(toolchains.read_spec(name).recipe))
    return [toolchains.write_lock(_lock(name, store, debian)) for name in ordered]


def _lock(name: str, store: Store, debian: Debian) -> PartLock:
    def refuse_sdist(pin: PythonPin) -> Path:
        raise LockError(f"the toolchain '{name}' needs {pin.name}, which has no wheel")

    def source(suite: str, package: str) -> FilePin:
        if suite == "conda-forge":
            return source_in_recipe(toolchains.read_lock(package), store)
        return debian.resolve(Wanted(suite, package, is_source=True))

    spec = toolchains.read_spec(name)
    packages = CondaForge(store).resolve((name, spec)).packages if spec.packages else ()
    wheels: tuple[PythonPin, ...] = ()
    if spec.requirements:
        python = next((it for it in PYTHONS if it.frontend == name), OLDEST_GUEST)
        wanted = Requirements(str(python), BUILD_MACHINE.name, spec.requirements, only_binary=(":all:",))
        wheels = PyPI(store).resolve(Need(wanted, f"{python}.99", refuse_sdist)).files
    debs = [debian.resolve(Wanted(*it.partition("/")[::2], is_source=False)) for it in spec.debs]
    sources = [source(*it.partition("/")[::2]) for it in spec.sources]
    return PartLock(VERSION, name, spec, packages, wheels, (*debs, *sources))
