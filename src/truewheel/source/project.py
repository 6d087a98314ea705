"""A project as the host sees it: a folder, and the data in its files."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from truewheel.errors import SettingsError
from truewheel.files import digest, read_toml, sha256_of
from truewheel.source import git, sdist

_MARKS = ("pyproject.toml", "setup.py")


@dataclass(frozen=True)
class Project:
    name: str
    # What the store keeps its compiler cache and its resolutions under.
    identity: str
    folder: Path
    # What a job gets a copy of: the whole checkout when git tracks the folder, since builds reach for `../`.
    tree: Path
    git_root: Path | None
    # Whether git's rules decide which files are sources.
    follows_git: bool
    archive: Path | None
    pyproject: dict[str, Any]

    def shown(self, path: Path) -> str:
        """A file's name in messages."""
        if self.archive:
            return f"{self.archive.name}/{path.relative_to(self.folder)}"
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

    def find(self, name: str | Path) -> Path | None:
        """A file of the project, unless it is missing or a link that leaves the project."""
        return _inside(self.folder / name, self.tree)

    def text(self, name: str | Path) -> str:
        """That of a file of the project, or none if `find` does not find it."""
        path = self.find(name)
        return path.read_text(encoding="utf-8-sig", errors="replace") if path and path.is_file() else ""

    def table(self, *keys: str) -> Any:
        value: Any = self.pyproject
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value


def is_project(folder: Path) -> bool:
    return any((folder / mark).is_file() for mark in _MARKS)


def open_project(source: Path, scratch: Path) -> Project:
    """An sdist is unpacked below `scratch`."""
    if not source.exists():
        raise SettingsError(f"{source} does not exist", hint="give a project's folder, or an sdist")
    archive = None if source.is_dir() else source
    folder = (sdist.unpack(source, scratch) if archive else source).resolve()
    marks = [folder / mark for mark in _MARKS if (folder / mark).is_file()]
    if not marks:
        raise SettingsError(f"{source} is not a Python project: it has no pyproject.toml and no setup.py")

    git_root = None if archive else git.find_root(folder)
    tree = git_root if git_root and git.is_tracked(marks[0]) else folder
    for path in (*marks, folder / "setup.cfg"):
        if path.exists() and not _inside(path, tree):
            raise SettingsError(f"{path} is a link that leaves the project, and those are never followed")
    shown = f"{source.name}/pyproject.toml" if archive else str(source / "pyproject.toml")
    pyproject = read_toml(marks[0], shown) if marks[0].suffix == ".toml" else {}
    name = _name(folder, pyproject)
    return Project(
        name=name,
        identity=digest(name, sha256_of(archive) if archive else ascii(_home(folder, tree, git_root))),
        folder=folder,
        tree=tree,
        git_root=git_root,
        follows_git=git_root is not None and (tree == git_root or not git.is_ignored(marks[0])),
        archive=archive,
        pyproject=pyproject,
    )


@contextmanager
def peek_at(source: Path) -> Iterator[Project]:
    """For a command that needs no store. An sdist's files last as long as the block."""
    with tempfile.TemporaryDirectory() as scratch:
        yield open_project(source, Path(scratch))


def peek_at_any(source: Path | None) -> AbstractContextManager[Project | None]:
    """Without a `source`, the current folder if that is a project."""
    return peek_at(source or Path()) if source or is_project(Path()) else nullcontext()


@contextmanager
def settings_roots(source: Path) -> Iterator[list[Path]]:
    """The folders that may hold `ci/` and `release/`: the source, which need not be a project, then its git root."""
    if source.is_dir():
        yield [root for root in (source, git.find_root(source.resolve())) if root]
    else:
        with peek_at(source) as project:
            yield [project.folder]


def _home(folder: Path, tree: Path, git_root: Path | None) -> str:
    """Anyone can take a name or fork a history, but a project cannot choose where it is or where it was cloned from."""
    origin = git.origin(tree) if tree == git_root else ""
    return str(Path(origin, folder.relative_to(tree)) if origin else folder)


def _inside(path: Path, tree: Path) -> Path | None:
    return path if path.exists() and path.resolve().is_relative_to(tree) else None


def _name(folder: Path, pyproject: dict[str, Any]) -> str:
    """The best guess without running anything. It names the project's lock."""
    table = pyproject.get("project")
    if isinstance(table, dict) and isinstance(table.get("name"), str):
        return canonicalize_name(table["name"])
    patterns = {
        "PKG-INFO": r"^Name: *(\S+)",
        "setup.cfg": r"^name *= *(\S+)",
        "setup.py": r"""setup\(\s*name *= *["']([\w.-]+)["']""",
    }
    for file, pattern in patterns.items():
        path = _inside(folder / file, folder)
        if path and (match := re.search(pattern, path.read_text(encoding="utf-8", errors="replace"), re.MULTILINE)):
            return canonicalize_name(match[1])
    return "-".join(re.findall(r"[a-z0-9]+", folder.name.lower())) or "project"
