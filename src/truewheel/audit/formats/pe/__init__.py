"""The checks of a wheel for Windows."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from packaging.utils import parse_wheel_filename

from truewheel.audit.findings import Finding
from truewheel.audit.formats import code, stable_abi
from truewheel.settings.model import Settings

MAGIC = b"MZ"


def covers(platform_tag: str) -> bool:
    return platform_tag in ("win32", "win_amd64", "win_arm64")


def sections(content: bytes) -> dict[str, bytes]:
    import pefile

    try:
        found = pefile.PE(data=content, fast_load=True).sections if content.startswith(MAGIC) else ()
    except pefile.PEFormatError:
        return {}
    return {it.Name.rstrip(b"\0").decode(errors="replace"): it.get_data() for it in found}


def check_wheel(
    path: Path,
    archive: zipfile.ZipFile,
    members: Sequence[str],
    settings: Settings,
    judge_tag: bool,
    names: Callable[[str], Mapping[int, str]],
) -> tuple[str, list[Finding]]:
    import pefile

    from truewheel.audit.formats.pe import linking
    from truewheel.audit.formats.pe.binary import Binary

    tags = parse_wheel_filename(path.name)[3]
    shipped = {PurePosixPath(member).name.lower() for member in members}
    optimized = settings.optimization not in "0g"

    def check(binary: Binary) -> Iterator[Finding]:
        yield from linking.wrong_machine(binary, tags)
        if any(linking.PLATFORMS.get(tag.platform) == binary.machine for tag in tags):
            yield from linking.wrong_python(binary, tags)
            yield from linking.missing_libraries(binary, shipped)
            yield from code.check_flags(binary, (*settings.cflags, *settings.cxxflags), optimized=optimized)
            yield from code.check_code(binary, settings.cpu, optimized=optimized)

    findings: list[Finding] = []
    for member in members:
        # On disk, since some are larger than truewheel may be.
        with tempfile.NamedTemporaryFile() as file, archive.open(member) as packed:
            shutil.copyfileobj(packed, file)
            file.flush()
            try:
                with pefile.PE(file.name, fast_load=True) as image:
                    findings += check(Binary(member, image, names(member)))
            except pefile.PEFormatError as error:
                # Any file may begin with those two letters.
                if member.lower().endswith((".pyd", ".dll")):
                    findings.append(Finding("machine", member, f"it is damaged: {error.value}"))
    if any(member.endswith(".pyd") for member in members) and (stable := stable_abi.Promise.of(tags)):
        findings += stable_abi.check_symbols(path, stable, members)
    return min((tag.platform for tag in tags if covers(tag.platform)), default=""), findings
