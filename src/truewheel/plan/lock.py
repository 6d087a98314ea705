"""Finding a project's `truewheel.lock`."""

from pathlib import Path

from truewheel.errors import LockError
from truewheel.locks.model import ProjectLock, read_record
from truewheel.source.project import Project

FILE = "truewheel.lock"


def lock_path(project: Project) -> Path:
    """An sdist cannot be written to, so its lock is in the current folder."""
    return Path(FILE) if project.archive else project.folder / FILE


def find_lock(project: Project, *, required: bool = False) -> ProjectLock | None:
    if (
        project.archive
        and Path(FILE).exists()
        and (lock := read_record(Path(FILE), ProjectLock)).project == project.name
    ):
        return lock
    if path := project.find(FILE):
        return read_record(path, ProjectLock)
    if required:
        raise LockError(f"--locked needs a {FILE} for {project.name}, and there is none", hint="run: truewheel lock")
    return None
