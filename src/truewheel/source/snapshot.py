"""The one clean copy of a project from which each job takes its own."""

import os
import shutil
import stat
import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from truewheel.files import digest
from truewheel.guest import paths
from truewheel.observer import Observer
from truewheel.source import git, makefiles
from truewheel.source.contents import Contents, Memory, describe_file
from truewheel.source.project import Project
from truewheel.source.selection import Selection
from truewheel.source.times import backdate, modification_time, outdated

_MOST_NAMED = 5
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
    # If it has one, its folder is filled only when a job needs that.
    survey: "Survey | None" = None
    # For one without a survey: the generated files that are dated before their inputs, relative to its folder.
    outdated: tuple[str, ...] = ()

    def filled(self) -> "Snapshot":
        if self.survey:
            self.survey.copy(self.folder)
        return self

    def describe(self) -> dict[str, str]:
        """All that a job can see of it, by name. That includes the HEAD, tags and index of its git."""
        if self.survey:
            return self.survey.describe()
        found = {f"(checkout)/{name}": it for name, it in self.checkout.describe().items()} if self.checkout else {}
        for parent, folders, files in os.walk(self.folder):
            for path in (os.path.join(parent, name) for name in (*folders, *files)):
                found[ascii(os.path.relpath(path, self.folder))[1:-1]] = describe_file(path, os.lstat(path))
        return found


class Survey:
    """What a copy of the project will hold.

    `never` is left out whole, and of the reports' folders in `outputs` only what truewheel writes there. `include` is
    globs that override git and the signs of build output. `memory` is of an earlier survey of the same folder.
    """

    def __init__(
        self,
        project: Project,
        *,
        never: Collection[Path] = (),
        outputs: Collection[Path] = (),
        include: Iterable[str] = (),
        observer: Observer,
        memory: Memory | None = None,
    ) -> None:
        self._tree, self._observer = project.tree, observer
        self._top = len(os.path.join(project.tree, ""))
        self._selection = selection = Selection(project, never, outputs, include)
        self.contents = Contents(project.tree, memory or {})
        self._described: dict[str, str] = {}
        self._copying, self._is_copied = threading.Lock(), False
        # A file changed between its description and its copy.
        self.is_overtaken = False
        # An sdist ships generated files so that their tools are not needed.
        self._remakes = not project.archive
        self.outdated: tuple[str, ...] = ()

        links = [Path(path) for path, status in selection.paths.items() if stat.S_ISLNK(status.st_mode)]
        if leaving := [it for it in links if not Path(os.path.realpath(it)).is_relative_to(project.tree)]:
            names = ", ".join(os.path.relpath(path, project.folder) for path in leaving[:_MOST_NAMED])
            more = ", ..." if len(leaving) > _MOST_NAMED else ""
            observer.note(
                f"links that leave the project are not followed, so the build lacks their files: {names}{more}"
            )
        self._targets = {str(path): self._target(path) for path in links}
        rewritten = {str(path) for path in links if path.readlink().is_relative_to(project.tree)}

        self.git_objects: dict[str, Path] = {}
        self._repositories: dict[Path, git.Repository] = {}
        for root, listing in selection.repositories.items():
            found = git.object_folders(root)
            places = {f"{paths.GIT_OBJECTS}/{len(self.git_objects) + n}": path for n, path in enumerate(found)}
            lacking = (Path(path) for path in listing.tracked.difference(selection.paths))
            dropped = listing.unwatched.union(
                (str(it) for it in lacking if not selection.left_out.keys().isdisjoint(map(str, [it, *it.parents]))),
                rewritten & listing.tracked,
            )
            self._repositories[root] = git.read_repository(root, listing.index, places, dropped)
            self.git_objects |= places
        reasons = selection.left_out | dict.fromkeys(selection.missing_submodules(), NOT_CHECKED_OUT)
        self.left_out = {os.path.relpath(path, project.folder): why for path, why in sorted(reasons.items())}
        if missing := [name for name, why in self.left_out.items() if why == NOT_CHECKED_OUT]:
            observer.note(f"these submodules are not checked out, so the build lacks their files: {', '.join(missing)}")

    def _target(self, link: Path) -> str:
        target = link.readlink()
        return os.path.relpath(target, link.parent) if target.is_relative_to(self._tree) else str(target)

    def folders(self) -> list[str]:
        return [str(self._tree), *(path for path, it in self._selection.paths.items() if stat.S_ISDIR(it.st_mode))]

    def describe(self) -> dict[str, str]:
        if not self._described:
            for path, status in self._selection.paths.items():
                name = path[self._top :]
                content = ascii(self._targets[path]) if path in self._targets else self.contents.of(path, status)
                self._described[name if name.isascii() and "\\" not in name else ascii(name)[1:-1]] = content
            for root, repository in self._repositories.items():
                self._described[ascii(f"{root.relative_to(self._tree)}/.git")[1:-1]] = digest(ascii(repository))
            for name in () if self._repositories else self._outdated(set()):
                self._described[f"the age of {ascii(name)[1:-1]}"] = "outdated"
        return self._described

    def _outdated(self, edited: set[str]) -> tuple[str, ...]:
        files = {path for path, it in self._selection.paths.items() if self._remakes and stat.S_ISREG(it.st_mode)}
        found = outdated(makefiles.rules(files), self._selection.repositories, edited)
        return tuple(sorted(path[self._top :] for path in found))

    def copy(self, folder: Path) -> None:
        """Only the first call copies."""
        with self._copying:
            if not self._is_copied:
                self._copy(folder)
                self._is_copied = True

    def _copy(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        copies = {path: os.path.join(folder, path[self._top :]) for path in self._selection.paths}
        for path, status in self._selection.paths.items():
            self._observer.token.check()
            if path in self._targets:
                os.symlink(self._targets[path], copies[path])
                continue
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(copies[path])
            else:
                shutil.copyfile(path, copies[path])
            # The owner's umask must not reach the wheel.
            os.chmod(copies[path], 0o755 if stat.S_ISDIR(status.st_mode) or status.st_mode & 0o100 else 0o644)
            if self._described and stat.S_ISREG(status.st_mode):
                self.is_overtaken |= not self.contents.is_as_described(path, status, copies[path])
        edited: set[str] = set()
        for root, repository in self._repositories.items():
            git.write_repository(repository, folder / root.relative_to(self._tree))
            edited |= git.edited_files(root)
        for path, copy in (copies | {str(self._tree): str(folder)}).items():
            time = modification_time(path, is_edited=path in edited)
            os.utime(copy, (time, time), follow_symlinks=False)
        self.outdated = self._outdated(edited)
        backdate(folder, self.outdated)
        folder.chmod(0o755)


def take_snapshot(
    project: Project,
    folder: Path,
    *,
    never: Collection[Path] = (),
    outputs: Collection[Path] = (),
    include: Iterable[str] = (),
    observer: Observer,
) -> Snapshot:
    (survey := Survey(project, never=never, outputs=outputs, include=include, observer=observer)).copy(folder)
    return Snapshot(folder, survey.git_objects, survey.left_out, outdated=survey.outdated)
