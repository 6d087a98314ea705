"""The one clean copy of a project from which each job takes its own."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from truewheel.guest import paths
from truewheel.limits import Tally
from truewheel.observer import Observer
from truewheel.source import git, stale
from truewheel.source.outputs import is_output
from truewheel.source.project import Project
from truewheel.source.times import modification_time

_MOST_NAMED = 5
_OURS = "written by truewheel"
NOT_CHECKED_OUT = "a submodule that is not checked out"


@dataclass(frozen=True)
class Snapshot:
    folder: Path
    # Git's object folders on the host, by their place in the sandbox.
    git_objects: dict[str, Path]
    # Paths relative to the project, with the reason for each.
    left_out: dict[str, str]
    # For an sdist that was just made: what it was made from. The tests see those files too; the build does not.
    checkout: "Snapshot | None" = None


def take_snapshot(
    project: Project,
    folder: Path,
    *,
    never: Collection[Path] = (),
    outputs: Collection[Path] = (),
    include: Iterable[str] = (),
    observer: Observer,
) -> Snapshot:
    """`never` is left out whole, and of the reports' folders in `outputs` only what truewheel writes there.

    `include` is globs that override git and the signs of build output.
    """
    selection = _Selection(project, never, outputs, include)
    folder.mkdir()
    for path in selection.paths:
        observer.token.check()
        _copy(path, folder / path.relative_to(project.tree), project.tree)
    links = [path for path in selection.paths if path.is_symlink()]
    if leaving := [it for it in links if not Path(os.path.realpath(it)).is_relative_to(project.tree)]:
        names = ", ".join(os.path.relpath(path, project.folder) for path in leaving[:_MOST_NAMED])
        more = ", ..." if len(leaving) > _MOST_NAMED else ""
        observer.note(f"links that leave the project are not followed, so the build lacks their files: {names}{more}")
    rewritten = {path for path in links if path.readlink().is_relative_to(project.tree)}

    git_objects: dict[str, Path] = {}
    edited: set[Path] = set()
    for root, listing in selection.repositories.items():
        found = git.object_folders(root)
        places = {f"{paths.GIT_OBJECTS}/{len(git_objects) + n}": path for n, path in enumerate(found)}
        lacking = listing.tracked.difference(selection.paths)
        dropped = listing.unwatched.union(
            (path for path in lacking if not selection.left_out.keys().isdisjoint([path, *path.parents])),
            rewritten & listing.tracked,
        )
        git.copy_repository(root, folder / root.relative_to(project.tree), listing.index, places, dropped)
        git_objects |= places
        edited |= git.edited_files(root)
    for path in (project.tree, *selection.paths):
        time = modification_time(path, is_edited=path in edited)
        os.utime(folder / path.relative_to(project.tree), (time, time), follow_symlinks=False)
    folder.chmod(0o755)
    reasons = selection.left_out | dict.fromkeys(selection.missing_submodules(), NOT_CHECKED_OUT)
    left_out = {os.path.relpath(path, project.folder): why for path, why in sorted(reasons.items())}
    if missing := [name for name, why in left_out.items() if why == NOT_CHECKED_OUT]:
        observer.note(f"these submodules are not checked out, so the build lacks their files: {', '.join(missing)}")
    return Snapshot(folder, git_objects, left_out)


def _copy(path: Path, copy: Path, tree: Path) -> None:
    if path.is_symlink():
        target = path.readlink()
        copy.symlink_to(os.path.relpath(target, path.parent) if target.is_relative_to(tree) else target)
        return
    if path.is_dir():
        copy.mkdir()
    else:
        shutil.copyfile(path, copy)
    # The owner's umask must not reach the wheel.
    copy.chmod(0o755 if path.is_dir() or path.stat().st_mode & 0o100 else 0o644)


def _matches(folder: Path, pattern: str) -> Iterator[Path]:
    """What a glob or a plain name stands for, with all that is below it."""
    # As in git and the shell, `**` beside other characters is `*`. pathlib refuses it.
    parts = [part if part == "**" else re.sub(r"\*+", "*", part) for part in Path(pattern).parts]
    for match in (folder / pattern, *(folder.glob("/".join(parts)) if parts else ())):
        if match.is_symlink():
            yield match
        elif match.exists():
            yield from (match, *match.rglob("*"))


class _Selection:
    """Decides which paths are sources. Folders come before their contents."""

    def __init__(
        self, project: Project, never: Collection[Path], outputs: Collection[Path], include: Iterable[str]
    ) -> None:
        self._project = project
        self._never = {path.resolve() for path in never}
        self._outputs = {path.resolve() for path in outputs}
        self._sources: set[Path] = set()
        self._ignored: set[Path] = set()
        self._submodules: set[Path] = set()
        self._tally = Tally(str(project.archive or project.tree))
        self.paths: list[Path] = []
        self.left_out: dict[Path, str] = {}
        self.repositories: dict[Path, git.Listing] = {}

        for pattern in include:
            self._add_sources(_matches(project.folder, pattern))
        if project.follows_git:
            self._ask_git(project.tree, is_repository=project.tree == project.git_root)
        self._walk(project.tree)
        if not project.archive:
            objects = stale.compiled_here(self.paths) - self._sources
            self.left_out |= dict.fromkeys(objects, "build output")
            self.paths = [path for path in self.paths if path not in objects]

    def missing_submodules(self) -> list[Path]:
        return [path for path in self._submodules if not (path.is_dir() and any(path.iterdir()))]

    def _add_sources(self, found: Iterable[Path]) -> None:
        for path in found:
            while path not in self._sources:
                self._sources.add(path)
                path = path.parent

    def _ask_git(self, folder: Path, *, is_repository: bool) -> None:
        listing = git.list_files(folder)
        self._add_sources(listing.tracked)
        self._ignored |= listing.ignored
        self._submodules |= listing.submodules
        if is_repository:
            self.repositories[folder] = listing

    def _walk(self, folder: Path) -> None:
        is_ignored = folder in self._ignored
        for path in sorted(folder.iterdir()):
            is_folder = not path.is_symlink() and path.is_dir()
            if is_ignored:
                self._ignored.add(path)
            if path.name == ".git":
                continue
            if reason := self._reason_to_leave_out(path, is_folder):
                self.left_out[path] = reason
                continue
            self.paths.append(path)
            self._tally.add(path.name, path.lstat().st_size)
            if is_folder:
                if path in self._submodules and git.find_root(path) == path:
                    self._ask_git(path, is_repository=True)
                self._walk(path)
                if self.paths[-1] == path and path not in self._sources and self._is_only_for_output(path):
                    self.left_out[self.paths.pop()] = _OURS

    def _is_only_for_output(self, folder: Path) -> bool:
        """Of one that gave the copy nothing. Whether it exists must not make the second build differ from the first."""
        is_named = any(output.is_relative_to(folder) for output in self._outputs)
        return is_named or any(self.left_out.get(path) == _OURS for path in folder.iterdir())

    def _reason_to_leave_out(self, path: Path, is_folder: bool) -> str:
        holds_sources = path in self._sources or self._project.folder.is_relative_to(path)
        if not holds_sources and (path in self._never or is_output(path, self._outputs)):
            return _OURS
        # Elsewhere than in `build`, a folder that someone chose to ship may be a vendor's, named for its platform.
        is_chosen = path in self._sources or self._project.archive is not None
        if stale.is_staging_folder(path) and (path.parent.name == "build" or not is_chosen):
            return "build output"
        if path in self._sources or (path.is_symlink() and path not in self._ignored):
            return ""
        if path in self._ignored:
            return "ignored by git"
        if not is_folder and not path.is_file():
            return "not a regular file"
        if self._project.archive:
            # Its author chose these files. Only CMake's cache can never be right, as it names their machine.
            return "build output" if path.name == "CMakeCache.txt" else ""
        is_stale = stale.is_output_folder(path) if is_folder else stale.is_output_file(path)
        return "build output" if is_stale else ""
