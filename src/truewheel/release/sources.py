"""The gate `sources`: where the sdist is not the commit, in ways that a build may survive."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from truewheel.audit.findings import Finding
from truewheel.guest import paths
from truewheel.plan.jobs import Job
from truewheel.release import archives
from truewheel.source.snapshot import Snapshot

_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".pyx", ".pxd", ".pxi")
_BESIDE_THE_CODE = ("ci", "release", "build_configs", "doc", "docs", "test", "tests", "examples", "benchmarks")

# A wheel of the release, and the same from the checkout; or nothing, if that does not build.
Comparison = Callable[[], tuple[Path, Path] | None]


def package_in(checkout: Snapshot, job: Job) -> Path:
    return checkout.folder / PurePosixPath(job.package_path).relative_to(paths.PROJECT)


def check_sources(sdist: Path, checkout: Snapshot, job: Job, compare: Comparison) -> Iterator[Finding]:
    """`job` is the one that made the sdist. Only where a file may be missing is the checkout built, to find out."""
    package = package_in(checkout, job)
    held = [PurePosixPath(path.relative_to(package)) for path in sorted(package.rglob("*")) if not path.is_dir()]
    shipped = {PurePosixPath(*PurePosixPath(member.name).parts[1:]) for member, _ in archives.members(sdist)}
    lacking = forgotten(held, shipped)
    hint = "tell the backend to put those files in the sdist; if they do not belong there, waive 'sources'"
    wheels = compare() if any(may_reach_a_wheel(path) for path in held if path not in shipped) else None
    if wheels and (lost := losses(*wheels, binaries=any(path.suffix in _NATIVE for path in lacking))):
        message = "it lacks files, so its wheel is not the one that the checkout gives"
        yield Finding("sources", sdist.name, message, hint, details=(*lost, *(f"it lacks {it}" for it in lacking)))
    elif lacking:
        message = "it lacks code from beside what it holds, so its wheels may differ from those of the checkout"
        yield Finding("sources", sdist.name, message, hint, details=tuple(map(str, lacking)), warning=True)
    if globs := job.settings.include_ignored:
        message = f"'include-ignored' lets in files that the commit lacks: {', '.join(globs)}"
        yield Finding("sources", sdist.name, message, subject="include-ignored", warning=True)


def may_reach_a_wheel(path: PurePosixPath) -> bool:
    if path.parts[0] in _BESIDE_THE_CODE or any(part.startswith(".") for part in path.parts):
        return False
    return len(path.parts) > 1 or path.suffix in (".py", *_NATIVE)


def losses(released: Path, of_checkout: Path, *, binaries: bool) -> list[str]:
    """Text may differ, since a version from git does; so may a binary, unless native code is known to be missing."""

    def contents(wheel: Path) -> dict[str, str]:
        named = ((member.name, digest) for member, digest in archives.digests(wheel).items() if digest)
        return {re.sub(r"^[^/]+\.data/", "data/", name): it for name, it in named if ".dist-info/" not in name}

    ours, theirs = contents(released), contents(of_checkout)
    changed = [name for name in theirs if binaries and ".so" in name and ours.get(name, theirs[name]) != theirs[name]]
    missing = [name for name in theirs if name not in ours and ".libs/" not in name]
    return [*(f"the wheel lacks {name}" for name in missing), *(f"{name} has other code" for name in changed)]


def forgotten(held: Sequence[PurePosixPath], shipped: Collection[PurePosixPath]) -> list[PurePosixPath]:
    """Modules of a package that was shipped, and native files from a folder of which others were."""
    packages = {path.parent for path in shipped if path.name == "__init__.py"}
    native_folders = {path.parent for path in shipped if path.suffix in _NATIVE}

    def belongs(path: PurePosixPath) -> bool:
        if path.suffix == ".py":
            return (path.parent.parent if path.name == "__init__.py" else path.parent) in packages
        return path.suffix in _NATIVE and path.parent in native_folders

    return [path for path in held if path not in shipped and belongs(path)]
