"""The gate `sources`: where the sdist is not the commit, in ways that a build may survive."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from truewheel.audit.findings import Finding
from truewheel.guest import paths
from truewheel.plan.jobs import Job
from truewheel.release import archives
from truewheel.source.snapshot import Snapshot

_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".pyx", ".pxd", ".pxi")


def check_sources(sdist: Path, checkout: Snapshot, job: Job) -> Iterator[Finding]:
    """`job` is the one that made the sdist."""
    package = checkout.folder / PurePosixPath(job.package_path).relative_to(paths.PROJECT)
    held = [PurePosixPath(path.relative_to(package)) for path in sorted(package.rglob("*")) if not path.is_dir()]
    shipped = {PurePosixPath(*PurePosixPath(member.name).parts[1:]) for member, _ in archives.members(sdist)}
    if lacking := tuple(map(str, forgotten(held, shipped))):
        message = "it lacks code from beside what it holds, so its wheels may differ from those of the checkout"
        hint = "tell the backend to put those files in the sdist; if they do not belong there, waive 'sources'"
        yield Finding("sources", sdist.name, message, hint, details=lacking, warning=True)
    if globs := job.settings.include_ignored:
        message = f"'include-ignored' lets in files that the commit lacks: {', '.join(globs)}"
        yield Finding("sources", sdist.name, message, subject="include-ignored", warning=True)


def forgotten(held: Sequence[PurePosixPath], shipped: Collection[PurePosixPath]) -> list[PurePosixPath]:
    """Modules of a package that was shipped, and native files from a folder of which others were."""
    packages = {path.parent for path in shipped if path.name == "__init__.py"}
    native_folders = {path.parent for path in shipped if path.suffix in _NATIVE}

    def belongs(path: PurePosixPath) -> bool:
        if path.suffix == ".py":
            return (path.parent.parent if path.name == "__init__.py" else path.parent) in packages
        return path.suffix in _NATIVE and path.parent in native_folders

    return [path for path in held if path not in shipped and belongs(path)]
