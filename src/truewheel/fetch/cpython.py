"""The source of a CPython, by the hash that conda-forge's recipe of it records."""

import os
import re

from truewheel.errors import LockError
from truewheel.fetch.conda_forge import CondaForge
from truewheel.locks.model import FilePin, PartLock
from truewheel.store.disk import Store

VARIABLE = "TRUEWHEEL_PYTHON_MIRROR"
_RELEASES = "https://www.python.org/ftp/python"
# A recipe's other branch takes a commit of git, which has no such hash.
_HASH = re.compile(r"Python-[^\n]*\.tar\.xz[^\n]*\n(?:[^\n]*\n){0,4}?\s*sha256: *[\"']?([0-9a-f]{64})")


def releases() -> str:
    return os.environ.get(VARIABLE) or _RELEASES


def release_path(version: str) -> str:
    return f"{re.sub(r'[a-z].*', '', version)}/Python-{version}.tar.xz"


def source_in_recipe(python: PartLock, store: Store) -> FilePin:
    (pin,) = (it for it in python.packages if it.name_version_build[0] == "python")
    CondaForge(store).unpack(python)
    recipe, version = (
        store.path("conda-packages", "-".join(pin.name_version_build)) / "info/recipe",
        pin.name_version_build[1],
    )
    if not (match := _HASH.search("".join(path.read_text() for path in sorted(recipe.glob("*.yaml"))))):
        raise LockError(f"the recipe in {pin.file} gives no SHA-256 of its source")
    return FilePin(f"python{'.'.join(version.split('.')[:2])}", version, match[1], release=release_path(version))
