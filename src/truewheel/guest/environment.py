"""The build's Python environment, where hooks may install into it."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from . import paths
from .shell import copy_tree
from .systems import site_packages

# The folders of the packages that the host has given so far.
_GIVEN = Path(paths.JOB, "given-packages")


def is_installed(requirement: Requirement) -> bool:
    found = _packages(paths.VENV).get(canonicalize_name(requirement.name))
    return bool(found and requirement.specifier.contains(found.version, prereleases=True))


def markers() -> dict[str, str]:
    """Those in which the build's Python may differ from the guest's own."""
    full, short = re.findall(r"(?m)^version = ((\d+\.\d+)\S*)", Path(paths.VENV, "pyvenv.cfg").read_text())[0]
    return {"python_version": short, "python_full_version": full, "implementation_version": full}


def update_environment() -> None:
    """A later call brings the backend's further requirements. What the hooks have installed stays."""
    if not os.path.isdir(paths.VENV_TEMPLATE):
        return
    given = {f"{name}=={it.version}": name for name, it in _packages(paths.VENV_TEMPLATE).items()}
    if _GIVEN.exists():
        _restore(given[it] for it in given.keys() - set(_GIVEN.read_text().split()))
    else:
        copy_tree(paths.VENV_TEMPLATE, paths.VENV)
    _GIVEN.write_text(" ".join(given))


def restore_requirements(requirements: Iterable[Requirement]) -> None:
    """Under cibuildwheel a hook has an environment of its own, so it cannot take away what the project declares."""
    if os.path.isdir(paths.VENV_TEMPLATE):
        _restore(canonicalize_name(it.name) for it in requirements if not is_installed(it))


def _restore(names: Iterable[str]) -> None:
    installed, given = _packages(paths.VENV), _packages(paths.VENV_TEMPLATE)
    for name in given.keys() & set(names):
        if name in installed:
            files = _files(installed[name])
            for file in files:
                file.unlink(missing_ok=True)
            for folder in {file.parent for file in files if file.parent.suffix == ".dist-info"}:
                shutil.rmtree(folder)
        for file in _files(given[name]):
            (copy := Path(paths.VENV, file.relative_to(paths.VENV_TEMPLATE))).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)


def _files(package: metadata.Distribution) -> list[Path]:
    return [Path(os.path.normpath(str(package.locate_file(file)))) for file in package.files or ()]


def _packages(environment: str) -> Mapping[str, metadata.Distribution]:
    found = metadata.distributions(path=[str(site_packages(environment))])
    return {canonicalize_name(it.metadata["Name"] or ""): it for it in found}
