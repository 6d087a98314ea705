"""Deciding which paths of a project are sources. They are text here, since `Path` would take most of the time."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from truewheel.limits import Tally
from truewheel.source import git, stale
from truewheel.source.outputs import is_output
from truewheel.source.project import Project

_OURS = "written by truewheel"


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    """What a glob or a plain name stands for, with all that is below it."""
    # As in git and the shell, `**` beside other characters is `*`. pathlib refuses it.
    parts = [part if part == "**" else re.sub(r"\*+", "*", part) for part in Path(pattern).parts]
    for match in (folder / pattern, *(folder.glob("/".join(parts)) if parts else ())):
        if match.is_symlink():
            yield match
        elif match.exists():
            yield from (match, *match.rglob("*"))


class Selection:
    def __init__(
        self, project: Project, never: Collection[Path], outputs: Collection[Path], include: Iterable[str]
    ) -> None:
        self._project = project
        self._never = {str(path.resolve()) for path in never}
        self._outputs = {path.resolve() for path in outputs}
        self._sources: set[str] = set()
        self._on_the_way = {str(path) for path in (project.folder, *project.folder.parents)}
        self._ignored: set[str] = set()
        self._submodules: set[str] = set()
        self._tally = Tally(str(project.archive or project.tree))
        # Folders come before their contents.
        self.paths: dict[str, os.stat_result] = {}
        self.left_out: dict[str, str] = {}
        self.repositories: dict[Path, git.Listing] = {}

        for pattern in include:
            self._add_sources(map(str, _matches(project.folder, pattern)))
        if project.follows_git:
            self._ask_git(project.tree, is_repository=project.tree == project.git_root)
        self._walk(str(project.tree))
        for path in () if project.archive else stale.compiled_here(self.paths) - self._sources:
            self.left_out[path] = "build output"
            del self.paths[path]

    def missing_submodules(self) -> list[str]:
        return [path for path in self._submodules if not (os.path.isdir(path) and os.listdir(path))]

    def _add_sources(self, found: Iterable[str]) -> None:
        for path in found:
            while path not in self._sources:
                self._sources.add(path)
                path = path.rpartition("/")[0]

    def _ask_git(self, folder: Path, *, is_repository: bool) -> None:
        listing = git.list_files(folder)
        self._add_sources(listing.tracked)
        self._ignored |= listing.ignored
        self._submodules |= listing.submodules
        if is_repository:
            self.repositories[folder] = listing

    def _walk(self, folder: str) -> None:
        is_ignored = folder in self._ignored
        with os.scandir(folder) as listing:
            items = sorted(listing, key=lambda it: it.name)
        for item in items:
            path, status = item.path, item.stat(follow_symlinks=False)
            if is_ignored:
                self._ignored.add(path)
            if item.name == ".git":
                continue
            if reason := self._reason_to_leave_out(path, status.st_mode):
                self.left_out[path] = reason
                continue
            self.paths[path] = status
            self._tally.add(item.name, status.st_size)
            if stat.S_ISDIR(status.st_mode):
                if path in self._submodules and git.find_root(Path(path)) == Path(path):
                    self._ask_git(Path(path), is_repository=True)
                count = len(self.paths)
                self._walk(path)
                if len(self.paths) == count and path not in self._sources and self._is_only_for_output(Path(path)):
                    self.left_out[self.paths.popitem()[0]] = _OURS

    def _is_only_for_output(self, folder: Path) -> bool:
        """Of one that gave the copy nothing. Whether it exists must not make the second build differ from the first."""
        is_named = any(output.is_relative_to(folder) for output in self._outputs)
        return is_named or any(self.left_out.get(str(path)) == _OURS for path in folder.iterdir())

    def _reason_to_leave_out(self, path: str, mode: int) -> str:
        is_source, is_file = path in self._sources, stat.S_ISREG(mode)
        if not (is_source or path in self._on_the_way) and (
            path in self._never or is_output(path, self._outputs, is_file=is_file)
        ):
            return _OURS
        # Elsewhere than in `build`, a folder that someone chose to ship may be a vendor's, named for its platform.
        is_chosen = is_source or self._project.archive is not None
        if not is_file and stale.is_staging_folder(it := Path(path)) and (it.parent.name == "build" or not is_chosen):
            return "build output"
        if is_source or (stat.S_ISLNK(mode) and path not in self._ignored):
            return ""
        if path in self._ignored:
            return "ignored by git"
        if not (is_file or stat.S_ISDIR(mode)):
            return "not a regular file"
        if self._project.archive:
            # Its author chose these files. Only CMake's cache can never be right, as it names their machine.
            return "build output" if path.endswith("/CMakeCache.txt") else ""
        is_stale = stale.is_output_file(path) if is_file else stale.is_output_folder(Path(path))
        return "build output" if is_stale else ""
