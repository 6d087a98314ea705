"""Every check, on one wheel."""

import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from elftools.common.exceptions import ELFError
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from truewheel.audit import abi3, code, linking
from truewheel.audit.binary import Binary
from truewheel.audit.findings import Finding, apply_waivers
from truewheel.audit.policy import Platform, parse_platform, policy_of
from truewheel.errors import SettingsError
from truewheel.limits import check_members
from truewheel.settings.model import Settings

# What reading a damaged ELF file can raise.
_DAMAGED = (ELFError, struct.error, ValueError, KeyError, IndexError, OverflowError, AssertionError, AttributeError)


@dataclass(frozen=True)
class Audit:
    # What the wheel was held to, as in `manylinux_2_17`. Empty for a wheel of any platform.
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
        tags = parse_wheel_filename(path.name)[3]
        platforms = [platform for tag in tags if (platform := parse_platform(tag.platform))]
        if not platforms and any(tag.platform != "any" for tag in tags):
            raise SettingsError(f"{path.name} is not a wheel for Linux")
        promises = [platform for platform in platforms if platform.family and judge_tag]
        configured = tuple(map(int, settings.glibc.split(".")))
        oldest = min(promises or [Platform("manylinux", configured, it.machine) for it in platforms], default=None)
        policy = policy_of(oldest) if oldest else None

        members = elf_members(archive)
        shipped = {PurePosixPath(member).name for member in members}
        optimized = settings.optimization not in "0g"
        asked = (*settings.cflags, *settings.cxxflags)

        def check(binary: Binary) -> Iterator[Finding]:
            yield from linking.wrong_machine(binary, tags, platforms)
            if policy and binary.machine == policy.platform.machine:
                yield from linking.too_new(binary, policy)
                yield from linking.forbidden_symbols(binary, policy)
                yield from linking.missing_libraries(binary, policy, shipped)
                yield from linking.unreachable_libraries(binary, policy, members)
                yield from linking.foreign_search_paths(binary)
                yield from linking.executable_stack(binary)
                yield from code.check_flags(binary, asked, optimized=optimized)
                yield from code.check_code(binary, settings.cpu, optimized=optimized)

        findings: list[Finding] = []
        for member in members:
            # On disk, since some are larger than truewheel may be.
            with tempfile.TemporaryFile() as file, archive.open(member) as packed:
                shutil.copyfileobj(packed, file)
                try:
                    if (binary := Binary(member, file, names(member))).is_linked:
                        findings += check(binary)
                except _DAMAGED as error:
                    is_library = ".so" in PurePosixPath(member).suffixes
                    findings.append(Finding("machine", member, f"it is damaged: {error}", warning=not is_library))
    if members and any(tag.abi == "abi3" for tag in tags):
        findings += abi3.check_stable_abi(path, members)
    return Audit(str(oldest or ""), members, apply_waivers(findings, settings.waive))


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


def elf_members(archive: zipfile.ZipFile) -> tuple[str, ...]:
    def is_elf(name: str) -> bool:
        with archive.open(name) as member:
            return member.read(4) == b"\x7fELF"

    return tuple(filter(is_elf, archive.namelist()))
