"""Which packages setuptools finds by itself. It would take a new folder beside them for another one."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from truewheel.migrate.documents import items, table
from truewheel.source import git
from truewheel.source.project import Project

# The names that setuptools passes over at the top of a project.
_NO_PACKAGE = re.compile(
    r"_.*|ci|bin|debian|docs?|documentation|manpages|news(fragments)?|changelog|(unit_)?tests?|examples?|scripts|tools"
    r"|utils?|python|build|dist|v?env|requirements|tasks|fabfile|site_scons|benchmarks?|exercises?|htmlcov"
)
_NO_MODULE = re.compile(
    r"_.*|setup|conftest|tests?|examples?|build|[tn]oxfile|pavement|dodo|tasks|fabfile|[Ss][Cc]onstruct|conanfile"
    r"|manage|benchmarks?|exercises?"
)
_LISTING = re.compile(r"(?m)^[^#\n]*\b(packages|py_modules|package_dir)[\"']?\]?\s*[=:]")


def found_today(project: Project) -> dict[str, Any]:
    """As keys of [tool.setuptools]. There are none unless setuptools searches the top of the project."""
    own = table(project.table("tool", "setuptools"))
    is_listed = own.keys() & {"packages", "py-modules", "package-dir"} or _LISTING.search(
        f"{project.text('setup.py')}\n{project.text('setup.cfg')}"
    )
    # Without [project], an extension turns the search off.
    if not _uses_setuptools(project) or not project.table("project") or is_listed or (project.folder / "src").is_dir():
        return {}
    folders = _names(project, project.folder.glob("*/"), _NO_PACKAGE)
    # Any other would have failed the search, so it is not in the checkout that a pipeline builds.
    packages = [it for it in folders if any((project.folder / it).glob("**/*.py*"))] if folders[1:] else folders
    if packages:
        return {"packages": {"find": {"include": [it for name in packages for it in (name, f"{name}.*")]}}}
    return {"py-modules": _names(project, project.folder.glob("*.py"), _NO_MODULE)}


def takes_any_folder(project: Project) -> bool:
    find = project.table("tool", "setuptools", "packages", "find")
    if not _uses_setuptools(project) or not isinstance(find, dict):
        return False
    return find.get("namespaces", True) and not find.get("include") and "." in items(find.get("where", "."))


def _uses_setuptools(project: Project) -> bool:
    return "setuptools" in str(project.table("build-system", "build-backend") or "setuptools")


def _names(project: Project, paths: Iterable[Path], reserved: re.Pattern[str]) -> list[str]:
    named = {path.name.removesuffix(".py"): path for path in paths}
    return sorted(
        name
        for name, path in named.items()
        if name.removesuffix("-stubs").isidentifier() and not reserved.fullmatch(name)
        if not (project.follows_git and git.is_ignored(path))
    )
