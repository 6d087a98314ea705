"""The specs and locks that ship with truewheel."""

import os
from functools import cache
from pathlib import Path

import msgspec
from packaging.version import Version

from truewheel.errors import LockError, SettingsError, suggest
from truewheel.files import bundled
from truewheel.locks.model import PartLock, Spec, read_record, write_record


def names() -> list[str]:
    return sorted(name.removesuffix(".toml") for name in os.listdir(bundled("toolchains")) if name.endswith(".toml"))


def read_spec(name: str) -> Spec:
    if name not in names():
        raise SettingsError(f"there is no toolchain '{name}'", hint=suggest(name, names()))
    return read_record(bundled("toolchains") / f"{name}.toml", Spec)


def suffices(name: str, version: str) -> bool:
    """No version is asked for, or only a `>=` that the locked one meets."""
    if not version.startswith(">="):
        return not version
    return Version(read_spec(name).packages[0].partition("=")[2]) >= Version(version[2:])


def with_version(name: str, version: str) -> Spec:
    """The packages that have the version of the spec's first get this one instead."""
    spec = read_spec(name)
    locked = spec.packages[0].partition("=")[2]
    split = (package.partition("=") for package in spec.packages)
    packages = tuple(f"{package}{sign}{version if own == locked else own}" for package, sign, own in split)
    return msgspec.structs.replace(spec, packages=packages)


@cache
def read_lock(name: str) -> PartLock:
    spec, path = read_spec(name), _lock_path(name)
    hint = f"run: truewheel toolchain lock {name}"
    if not path.exists():
        raise LockError(f"the toolchain '{name}' has no lock", hint=hint)
    lock = read_record(path, PartLock)
    if (lock.name, lock.spec) != (name, spec):
        raise LockError(f"{path} is stale: {name}.toml was edited after it was locked", hint=hint)
    return lock


def write_lock(lock: PartLock) -> Path:
    write_record(_lock_path(lock.name), lock, "truewheel toolchain lock")
    read_lock.cache_clear()
    return _lock_path(lock.name)


def _lock_path(name: str) -> Path:
    return bundled("toolchains") / f"{name}.lock"
