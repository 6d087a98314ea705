"""The files that the checkout lends to hermetic builds whose hooks cannot do with the sdist alone.

The release keeps them in an archive, so that its folder still holds all that a rebuild needs.
"""

import json
import os
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from truewheel.audit.findings import Finding
from truewheel.files import sha256_of
from truewheel.guest import paths
from truewheel.guest.protocol import EPOCH
from truewheel.plan.jobs import Job
from truewheel.release import archives
from truewheel.release.sources import forgotten
from truewheel.reports.diagnosis import how_to_ship
from truewheel.source import sdist as sdists
from truewheel.source.named import named_files, with_folders
from truewheel.source.snapshot import Snapshot

FOLDER = "checkout"


@dataclass(frozen=True)
class Loan:
    archive: Path
    finding: Finding

    @property
    def name(self) -> str:
        """Within the release."""
        return f"{FOLDER}/{self.archive.name}"


def take_loan(sdist: Path, checkout: Snapshot, jobs: Sequence[Job]) -> Loan | None:
    """Nobody can tell what else a script reads, so one that the sdist lacks brings the rest of the checkout with it.

    Code that the sdist has plainly forgotten is not lent, so that the build and the gates still miss it.
    """
    top, package = checkout.folder, _within(jobs[0].package_path)
    shipped = {package.joinpath(*Path(member.name).parts[1:]) for member, _ in archives.members(sdist)}
    rest = set(_files(top)) - with_folders(shipped)
    named = {it for job in jobs for it in named_files(_texts(job), top / _within(job.project_path), top / package)}
    lacking = with_folders(rest) - with_folders(shipped)
    if not (wanted := sorted(it for it in lacking if top / it in named)):
        return None
    code = forgotten(list(map(PurePosixPath, rest)), set(map(PurePosixPath, shipped)))
    archive = _pack(top, sorted(rest - set(map(Path, code)).difference(wanted)), sdist.parent / FOLDER)
    message = (
        f"it lacks {', '.join(map(str, wanted))}, which the settings of a build name, so the hermetic builds saw the "
        "rest of the checkout too, and do not show that the sdist is enough"
    )
    names = [os.path.relpath(it, package) + ("" if it in rest else "/") for it in wanted]
    hint = how_to_ship(jobs[0].backend, names) if all(it.is_relative_to(package) for it in wanted) else ""
    return Loan(archive, Finding("sources", sdist.name, message, hint, FOLDER, warning=True))


def add_loan(archive: Path, source: Snapshot, scratch: Path) -> None:
    """To the snapshot of an sdist, whose own files stay as they are."""
    lent = sdists.unpack(archive, scratch)
    for name in _files(lent):
        copy = source.folder / name
        if os.path.lexists(copy) or any((source.folder / it).is_symlink() for it in name.parents):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(lent / name, copy, follow_symlinks=False)
        for path in (source.folder / it for it in (name, *name.parents)):
            if not path.is_symlink():
                path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
            os.utime(path, (EPOCH, EPOCH), follow_symlinks=False)


def _within(path: str) -> Path:
    return Path(path).relative_to(paths.PROJECT)


def _texts(job: Job) -> list[str]:
    settings = job.settings
    words = [word for _, word in settings.environment] + [json.dumps(list(settings.config_settings.values()))]
    return [settings.before_all, settings.before_build, settings.repair_wheel_command, *words]


def _files(top: Path) -> Iterator[Path]:
    found = (path.relative_to(top) for path in top.rglob("*") if path.is_symlink() or path.is_file())
    return (path for path in found if ".git" not in path.parts)


def _pack(top: Path, names: Sequence[Path], folder: Path) -> Path:
    """It is named after its content, so the parts of a release share one."""

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=EPOCH, deep=False)

    folder.mkdir()
    with tarfile.open(archive := folder / "new.tar", "w") as tar:
        for name in names:
            tar.add(top / name, f"{FOLDER}/{name}", recursive=False, filter=plain)
    return archive.rename(archive.with_stem(sha256_of(archive)[:16]))
