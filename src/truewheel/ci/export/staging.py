"""The archive that a release's handed cells build from, and its retests test with, in place of a checkout.

It has the sdist's files where the checkout had the package. The rest of the checkout is in an inner archive, which is
unpacked only after the build, for the tests.
"""

import os
import tarfile
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.ci.cells import Cell
from truewheel.ci.export import retests
from truewheel.ci.export.model import FOR_TESTS, SOURCES
from truewheel.ci.export.options import Options
from truewheel.errors import SettingsError
from truewheel.source import git, sdist
from truewheel.source.named import with_folders
from truewheel.source.project import Project


@dataclass(frozen=True)
class Staging:
    # Of the checkout's files that the sdist lacks, those that the build must see.
    early: set[Path]
    # The paths in the build's options for whose sake it sees all of them.
    named: list[Path]


def plan_staging(cells: Sequence[Cell], options: Options, in_sdist: Collection[Path], rest: set[Path]) -> Staging:
    """Nobody can tell what else a script reads, so one that the sdist lacks brings the whole checkout with it."""
    lacking = with_folders(rest) - with_folders(in_sdist)
    named = {path for cell in cells for path in options.named_by_build(cell)}
    if named := named & lacking:
        return Staging(rest, sorted(named))
    # cibuildwheel takes these from the runner, where a container's before-test cannot put them.
    needed = {path for cell in cells for path in options.test_sources(cell)}
    needed |= {options.package / it.handover.config_file for it in cells if it.handover and it.handover.config_file}
    return Staging({path for path in rest if not needed.isdisjoint([path, *path.parents])}, [])


def stage(project: Project, cells: Sequence[Cell], part: Path, out: Path) -> Staging:
    """The current folder is the top of the repository, and `part` the folder with the sdist."""
    if len(found := list(part.glob("*.tar.gz"))) != 1:
        raise SettingsError(f"{part} must hold one sdist, and has {len(found)}")
    if os.path.lexists(out):
        raise SettingsError(f"{out} exists already", hint="remove it, or choose another --out")
    options, handed = Options(project), [cell for cell in cells if cell.handover]
    retested = [cell.job for cell in cells if cell.job and cell.is_retested]
    listed = "" if project.archive else git.run(Path(), "ls-files", "-z", "--recurse-submodules")
    with tempfile.TemporaryDirectory() as scratch:
        top = sdist.unpack(found[0], Path(scratch, "sdist"))
        files = {options.package / it.relative_to(top): it for it in top.rglob("*") if it.is_symlink() or it.is_file()}
        # A link of the checkout may be a folder in the sdist.
        rest = set(filter(os.path.lexists, map(Path, filter(None, listed.split("\0"))))) - with_folders(files)
        staging = plan_staging(handed, options, files, rest)
        files |= {path: path for path in staging.early}
        roots = {*map(options.root, handed), *(retests.root_of(job, options.package) for job in retested)}
        for number, root in enumerate(roots):
            late = {it.relative_to(root): it for it in rest - staging.early if it.is_relative_to(root)}
            # Some versions of tar refuse an empty archive.
            _pack(inner := Path(scratch, f"{number}.tar"), late or {Path(): root})
            files[root / FOR_TESTS] = inner
        out.mkdir(parents=True)
        # GitLab puts it in the checkouts of later jobs, which must stay clean.
        (out / ".gitignore").write_text("*\n")
        _pack(out / SOURCES, files)
    if retested:
        retests.write(retested, options.package, out)
    return staging


def _pack(archive: Path, files: Mapping[Path, Path]) -> None:
    def unowned(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

    with tarfile.open(archive, "w") as tar:
        for name in sorted(files):
            tar.add(files[name], name, recursive=False, filter=unowned)
