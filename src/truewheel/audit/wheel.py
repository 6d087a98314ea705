"""Every check, on one wheel."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from truewheel.audit.findings import Finding, apply_waivers
from truewheel.audit.formats import FORMATS, BinaryFormat
from truewheel.errors import SettingsError
from truewheel.limits import check_members
from truewheel.platforms import machines_for
from truewheel.settings.model import Settings


@dataclass(frozen=True)
class Audit:
    # What the wheel was held to, as its tag begins. Empty for a wheel of any platform.
    policy: str
    binaries: tuple[str, ...]
    findings: list[Finding]


def audit_wheel(
    path: Path,
    settings: Settings,
    *,
    judge_tag: bool = True,
    names: Callable[[str], Mapping[int, str]] = lambda _member: {},
) -> Audit:
    """It is held to its tag. Without `judge_tag`, or when the tag promises nothing, it is held to the settings."""
    with open_wheel(path) as archive:
        platforms = {tag.platform for tag in parse_wheel_filename(path.name)[3]} - {"any"}
        covering = [it for it in FORMATS.values() if any(map(it.covers, platforms))]
        if platforms and not covering:
            raise SettingsError(f"{path.name} is not a wheel for Linux or Windows")
        kind = covering[0] if covering else FORMATS[machines_for(settings).target.binary_format]
        members = binaries_of(archive, kind)
        policy, findings = kind.check_wheel(path, archive, members, settings, judge_tag, names)
    return Audit(policy, members, apply_waivers(findings, settings.waive))


@contextmanager
def open_wheel(path: Path) -> Iterator[zipfile.ZipFile]:
    if not path.is_file():
        raise SettingsError(f"{path} {'is a folder, not a wheel' if path.is_dir() else 'does not exist'}")
    try:
        parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as archive:
            check_members(path.name, ((member.filename, member.file_size) for member in archive.infolist()))
            yield archive
    except (InvalidWheelFilename, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise SettingsError(f"{path.name} is not a valid wheel: {error}") from None


def binaries_of(archive: zipfile.ZipFile, kind: BinaryFormat) -> tuple[str, ...]:
    def is_binary(name: str) -> bool:
        with archive.open(name) as member:
            return member.read(len(kind.MAGIC)) == kind.MAGIC

    return tuple(filter(is_binary, archive.namelist()))
