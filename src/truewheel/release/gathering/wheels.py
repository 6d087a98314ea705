"""Checking a gathered wheel by itself."""

import zipfile
from collections.abc import Iterator
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name, canonicalize_version, parse_wheel_filename
from packaging.version import Version

from truewheel.audit.findings import Finding
from truewheel.audit.wheel import open_wheel
from truewheel.errors import SettingsError
from truewheel.release.gathering.binaries import check_binaries
from truewheel.release.gathering.downloads import refusal
from truewheel.release.gathering.requirements import Stated
from truewheel.release.gathering.tags import tags_of
from truewheel.release.record import record_problems


def damage(wheel: Path) -> Finding | None:
    """No other check can read a wheel that has any."""
    hint = "fetch it again, or build it again; a wheel must not be edited"
    try:
        with open_wheel(wheel) as archive:
            problems = record_problems(wheel) or list(_layout(wheel, archive))
    except SettingsError as error:
        problems = [error.message]
    return refusal(wheel.name, problems[0], hint, problems[1:]) if problems else None


def _layout(wheel: Path, archive: zipfile.ZipFile) -> Iterator[str]:
    if len(folders := _dist_infos(archive)) != 1:
        yield f"it has {len(folders)} .dist-info folders"
    for name in (f"{folder}/{file}" for folder in folders for file in ("METADATA", "WHEEL")):
        if name not in archive.namelist():
            yield f"it lacks {name}"
    try:
        SpecifierSet(Stated.of(wheel).requires_python)
    except InvalidSpecifier as error:
        yield f"its Requires-Python is not valid: {error}"


def _dist_infos(archive: zipfile.ZipFile) -> list[str]:
    return sorted({top for name in archive.namelist() if (top := name.partition("/")[0]).endswith(".dist-info")})


def check_wheel(wheel: Path, project: str, version: Version) -> Iterator[Finding]:
    with zipfile.ZipFile(wheel) as archive:
        (folder,), stated = _dist_infos(archive), Stated.of(wheel)
        claims: dict[str, tuple[str, Version | str]] = {
            "its name": parse_wheel_filename(wheel.name)[:2],
            "its METADATA": ("".join(stated.all("Name")), "".join(stated.all("Version"))),
            "its .dist-info folder": folder.removesuffix(".dist-info").rpartition("-")[::2],
        }
        for place, (name, number) in claims.items():
            if (canonicalize_name(name), canonicalize_version(number)) != (project, canonicalize_version(version)):
                hint = "build it from this release's sdist, and gather no wheels of other releases"
                yield refusal(wheel.name, f"{place} says {name} {number}, and the release is {project} {version}", hint)
                break
        yield from _tags_in_wheel_file(wheel, archive.read(f"{folder}/WHEEL"))
        yield from check_binaries(wheel, archive)


def _tags_in_wheel_file(wheel: Path, text: bytes) -> Iterator[Finding]:
    lines = [str(it).strip() for it in BytesHeaderParser().parsebytes(text).get_all("Tag", [])]
    try:
        is_same = {tag for line in lines for tag in parse_tag(line)} == set(tags_of(wheel))
    except ValueError:
        is_same = False
    if not is_same:
        message = f"its WHEEL file has other tags than its name: {', '.join(lines) or 'none'}"
        yield Finding("wheel-tags", wheel.name, message, "change tags with `wheel tags`, never by renaming", "WHEEL")
