"""Checking that a wheel is what the job asked for. It only reads the wheel."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from truewheel.errors import JobError
from truewheel.guest.protocol import Compile
from truewheel.plan import tags
from truewheel.plan.jobs import Job, supports

_SETUPTOOLS_GAVE_UP = re.compile(r'building extension "([\w.]+)" failed')


@dataclass(frozen=True)
class Contents:
    name: str
    metadata: str
    binaries: tuple[str, ...]

    @property
    def requires_python(self) -> str:
        return HeaderParser().parsestr(self.metadata).get("Requires-Python", "")


@dataclass(frozen=True)
class Finding:
    message: str
    hint: str = ""


def read_wheel(wheel: Path) -> Contents:
    try:
        parse_wheel_filename(wheel.name)
        with zipfile.ZipFile(wheel) as archive:
            names = archive.namelist()
            (metadata,) = (name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
            binaries = tuple(name for name in names if _is_elf(archive, name))
            return Contents(wheel.name, archive.read(metadata).decode(errors="replace"), binaries)
    except (InvalidWheelFilename, zipfile.BadZipFile, ValueError) as error:
        raise JobError(f"{wheel.name} is not a valid wheel: {error}") from None


def _is_elf(archive: zipfile.ZipFile, name: str) -> bool:
    with archive.open(name) as member:
        return member.read(4) == b"\x7fELF"


def audit(wheel: Contents, job: Job, compiles: Sequence[Compile], build_output: str) -> list[Finding]:
    lost = list(_lost_modules(wheel, job, compiles, build_output))
    if not wheel.binaries:
        return lost or [_no_native_code(wheel, compiles)]
    return [*lost, *_wrong_tags(wheel, job)]


def _lost_modules(wheel: Contents, job: Job, compiles: Sequence[Compile], build_output: str) -> Iterator[Finding]:
    failed = {module for call in compiles if not call.probe for module in call.modules}
    failed |= {name.rpartition(".")[2] for name in _SETUPTOOLS_GAVE_UP.findall(build_output)}
    shipped = {PurePosixPath(name).name.partition(".")[0] for name in wheel.binaries}
    optional = {name.rpartition(".")[2] for name in job.settings.optional_modules}
    for module in sorted(failed - shipped - optional):
        yield Finding(
            f"the extension module {module} failed to build, and the backend went on without it",
            "mend it or, if the wheel is right without it, name it in 'optional-modules'",
        )


def _no_native_code(wheel: Contents, compiles: Sequence[Compile]) -> Finding:
    if any(call.failed and not call.probe for call in compiles):
        return Finding("the native code failed to build, and the backend fell back to a pure-Python wheel")
    return Finding(
        f"{wheel.name} is pure Python: it holds no compiled code",
        "such a project needs no truewheel, since `python -m build` makes its one wheel for every platform. "
        "If it has native code, the log may tell why its backend left that out",
    )


def _wrong_tags(wheel: Contents, job: Job) -> Iterator[Finding]:
    settings = job.settings
    platforms = {tag.platform for tag in parse_wheel_filename(wheel.name)[3]}
    is_manylinux = all(re.fullmatch(rf"manylinux\w+_{settings.target}", platform) for platform in platforms)
    if not is_manylinux or platforms.isdisjoint(job.target.platform_tags(settings.glibc)):
        yield Finding(
            f"the wheel's tag is {'.'.join(sorted(platforms))}, and the config asks for "
            f"{job.target.platform_tag(settings.glibc)}",
            "'repair-wheel-command' must give it that tag; remove the setting for truewheel's own repair",
        )
    elif not tags.rank(wheel.name, job.python, settings.target, settings.glibc):
        yield Finding(f"{wheel.name} does not install on Python {job.python}, for which it was built")
    if not supports(wheel.requires_python, job.python):
        yield Finding(f"the wheel requires Python {wheel.requires_python}, which excludes {job.python}")
