"""The checks of a wheel for Linux."""

import io
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from packaging.utils import parse_wheel_filename

from truewheel.audit.findings import Finding
from truewheel.audit.formats import code, stable_abi
from truewheel.audit.formats.elf import abi3, linking
from truewheel.audit.formats.elf.binary import Binary
from truewheel.audit.formats.elf.policy import PlatformTag, parse_platform, policy_of
from truewheel.settings.model import Settings

MAGIC = b"\x7fELF"
# What reading a damaged file can raise.
DAMAGED = (ELFError, struct.error, ValueError, KeyError, IndexError, OverflowError, AssertionError, AttributeError)


def covers(platform_tag: str) -> bool:
    return parse_platform(platform_tag) is not None


def sections(content: bytes) -> dict[str, bytes]:
    try:
        return {
            it.name: it.data() for it in ELFFile(io.BytesIO(content)).iter_sections() if it["sh_type"] != "SHT_NOBITS"
        }
    except ELFError:
        return {}


def check_wheel(
    path: Path,
    archive: zipfile.ZipFile,
    members: Sequence[str],
    settings: Settings,
    judge_tag: bool,
    names: Callable[[str], Mapping[int, str]],
) -> tuple[str, list[Finding]]:
    tags = parse_wheel_filename(path.name)[3]
    platforms = [platform for tag in tags if (platform := parse_platform(tag.platform))]
    promises = [platform for platform in platforms if platform.family and judge_tag]
    configured = tuple(map(int, settings.glibc.split(".")))
    oldest = min(promises or [PlatformTag("manylinux", configured, it.machine) for it in platforms], default=None)
    policy = policy_of(oldest) if oldest else None

    shipped = {PurePosixPath(member).name for member in members}
    optimized = settings.optimization not in "0g"
    stable = stable_abi.Promise.of(tags)
    asked = (*settings.cflags, *settings.cxxflags, *settings.fflags)

    def check(binary: Binary) -> Iterator[Finding]:
        yield from linking.wrong_machine(binary, tags, platforms)
        if stable:
            yield from abi3.check_module(binary, stable, members)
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
            except DAMAGED as error:
                is_library = ".so" in PurePosixPath(member).suffixes
                findings.append(Finding("machine", member, f"it is damaged: {error}", warning=not is_library))
    if members and stable:
        findings += stable_abi.check_symbols(path, stable, members)
    return str(oldest or ""), findings
