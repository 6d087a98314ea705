"""The gate for licence files: the project's own, and those of the libraries in its wheels."""

import json
import re
from collections.abc import Iterator
from email.parser import BytesHeaderParser
from pathlib import Path, PurePosixPath

from truewheel.audit.findings import Finding
from truewheel.guest import protocol
from truewheel.release import archives

# Within a folder for them, or named as one is: LICENSE, COPYING.LESSER, LICENSE-MIT.txt, MIT-LICENSE.
_LICENCE = re.compile(
    r"\.dist-info/licenses/|^[^/]+/licen[cs]es/|(^|/)([^/]+[-_.])?((un)?licen[cs]e|copying|copyright)([-.\d][^/]*)?$",
    re.IGNORECASE,
)
_NOT_PROSE = (".py", ".pyi", ".pyc", ".so", ".c", ".h", ".cpp", ".html", ".js", ".json", ".png", ".svg")


def check_licences(archive: Path) -> Iterator[Finding]:
    names = [member.name for member, content in archives.members(archive) if content]
    declared = BytesHeaderParser().parsebytes(archives.metadata(archive)).get_all("License-File", [])
    # Older metadata names a file by its place in the source, and has it at the top of .dist-info.
    held = {PurePosixPath(name).name: name for name in names}
    for file in declared:
        if PurePosixPath(file).name not in held:
            yield Finding(
                "license", archive.name, f"its metadata names the licence file {file}, which it lacks", "", file
            )
    own = [name for name in names if _is_licence(name) and f"/{protocol.THEIR_LICENCES}/" not in name]
    if not own and not declared:
        hint = "add a LICENSE, and name it in 'license-files' under [project]"
        yield Finding("license", archive.name, "it holds no licence file", hint)
    if sbom := next((name for name in names if name.endswith(f".dist-info/{protocol.SBOM}")), None):
        yield from _of_libraries(archive, sbom, own)


def _is_licence(name: str) -> bool:
    return bool(_LICENCE.search(name)) and not name.endswith(_NOT_PROSE)


def _of_libraries(wheel: Path, sbom: str, own: list[str]) -> Iterator[Finding]:
    for component in json.loads(archives.read(wheel, sbom))["components"]:
        facts = {(it["name"].removeprefix("truewheel:"), it["value"]) for it in component["properties"]}
        if any(key == "license-file" for key, _ in facts):
            continue
        # The compiler's static libraries ask for no notice, and the project's own are under its licence.
        if ("included", "vendored") not in facts and facts & {("origin", "toolchain"), ("origin", "project")}:
            continue
        name = component["name"]
        short = re.escape(name.removeprefix("lib"))
        in_name, in_text = (re.compile(rf"(?<![a-z]){it}(?![a-z])", re.I) for it in (f"(lib)?{short}", re.escape(name)))
        texts = (archives.read(wheel, file).decode(errors="replace") for file in own)
        if not any(in_name.search(file.partition("/")[2]) for file in own) and not any(map(in_text.search, texts)):
            files = ", ".join(sorted(value for key, value in facts if key == "file")) or "its headers"
            hint = f"ship its licence as LICENSE.{name}, or name {name} in one of the project's licence files"
            yield Finding("license", wheel.name, f"it holds {name} ({files}), and no licence for that", hint, name)
