"""The gate `wheel-tags`: whether the binaries in a gathered wheel are for what its name says."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.tags import Tag

from truewheel.audit.findings import Finding
from truewheel.audit.formats.identity import Identity, identify
from truewheel.release.gathering.tags import system_of, tags_of

_FORMATS = {"windows": "PE", "macos": "Mach-O", "ios": "Mach-O", "pyodide": "WebAssembly"}
# The machines of the architectures that are not simply named after theirs.
_MACHINES = {"universal2": ("x86_64", "arm64"), "arm64_v8a": ("aarch64",)}
# How the suffix of an extension module spells a machine, and how it ends on each platform.
_SPELLINGS = {"i686": "i[36]86|x86", "armv7l": "arm", "ppc64le": "powerpc64le|ppc_?64", "ppc64": "powerpc64"}
_SPELLINGS |= {"x86": "win32", "AMD64": "win_amd64|x86_64-win32", "ARM64": "win_arm64", "arm64": "arm64|aarch64"}
_ENDINGS = {
    "manylinux": r"(MACHINE)-linux(-gnu\w*)?",
    "musllinux": r"(MACHINE)-linux-musl\w*",
    "android": r"(MACHINE)-linux-android",
    "windows": "MACHINE",
    "macos": r"((MACHINE)-)?darwin",
    "ios": r"((MACHINE)-)?SDK",
    "pyodide": "wasm32-emscripten",
}
_MODULE = re.compile(
    r"(?P<name>.+?)(\.(?P<abi>(cpython-|cp)3\d+[a-z]*|pypy3\d*-pp\d+|graalpy\d+-\d+-native|abi3t?)(-(?P<system>[\w-]+))?"
    r"\.(so|pyd)|\.pyd)"
)
_OTHER_LIBC = {"manylinux": r"libc\.musl.*|ld-musl.*|libc\.so", "musllinux": r"libc\.so\.6", "android": r"libc\.so\.6"}
_LIBRARIES = (".so", ".dylib", ".dll")


def check_binaries(wheel: Path, archive: zipfile.ZipFile) -> Iterator[Finding]:
    """Programs and libraries for other machines may be data, as a debugger's are. Extension modules never are."""
    binaries = [identify(archive, it.filename) for it in archive.infolist() if not it.is_dir()]
    found = (it for tag in tags_of(wheel) if any(system_of(tag.platform)) for it in _faults(tag, binaries))
    for member, message, warning in dict.fromkeys(found):
        hint = "" if warning else "build it again for its cell; a wheel must not be renamed"
        yield Finding("wheel-tags", wheel.name, message, hint, member, warning=warning)


def _faults(tag: Tag, binaries: Sequence[Identity]) -> Iterator[tuple[str, str, bool]]:
    platform, arch = system_of(tag.platform)
    machines = _MACHINES.get(arch, (arch.partition("_iphone")[0],))
    due = Identity("", _FORMATS.get(platform, "ELF"), machines)

    def runs(binary: Identity) -> bool:
        return binary.format == due.format and set(machines) <= set(binary.machines)

    def fault(binary: Identity, suffix: re.Match[str]) -> str:
        if not runs(binary):
            return f"{binary.name} is {binary}, and the wheel's name promises {due}"
        if not (_is_for_python(suffix["abi"], tag) and _is_for_system(suffix["system"], tag, machines)):
            return f"{binary.name} has a suffix that is not imported on {tag.interpreter}-{tag.abi} for {arch}"
        foreign = ", ".join(it for it in binary.libraries if _is_foreign(it, tag, platform))
        return foreign and f"{binary.name} needs {foreign}, which not every system of the wheel's name has"

    modules: dict[str, list[tuple[Identity, re.Match[str]]]] = {}
    for binary in binaries:
        if suffix := _MODULE.fullmatch(binary.name):
            modules.setdefault(suffix["name"], []).append((binary, suffix))
        elif binary.format and binary.name.endswith(_LIBRARIES) and not runs(binary):
            yield binary.name, f"{binary.name} is {binary}, and the wheel's name promises {due}", not binary.is_module
    for variants in modules.values():
        # A wheel may hold a module once for each Python, and then needs no ABI in its name.
        is_for_many = tag.abi == "none" and len({suffix["abi"] for it, suffix in variants if runs(it)}) > 1
        if not is_for_many and all(faults := [fault(*it) for it in variants]):
            yield variants[0][0].name, faults[0], False
    native = [it for it in binaries if it.format]
    if not modules and not set(machines) <= {name for it in native if it.format == due.format for name in it.machines}:
        pure = "it holds no compiled code, so its backend may have fallen back to pure Python"
        yield "", f"none of its binaries is {due}: {native[0].name} is {native[0]}" if native else pure, False


def _is_for_python(suffix: str | None, tag: Tag) -> bool:
    abi = (suffix or tag.abi).replace("cpython-", "cp").replace("-", "_")
    if abi.startswith("abi3"):
        return not tag.abi.startswith(("pypy", "graalpy"))
    return abi == tag.abi or (tag.abi == "none" and abi == tag.interpreter)


def _is_for_system(suffix: str | None, tag: Tag, machines: Sequence[str]) -> bool:
    platform, arch = system_of(tag.platform)
    # Before 3.11, Python did not tell musl from glibc.
    ending = _ENDINGS[platform].replace("musl", "(musl|gnu)" if tag.abi in ("cp38", "cp39", "cp310") else "musl")
    ending = ending.replace("SDK", arch.rpartition("_")[2])
    return not suffix or bool(
        re.fullmatch(ending.replace("MACHINE", "|".join(_SPELLINGS.get(it, it) for it in machines)), suffix)
    )


def _is_foreign(library: str, tag: Tag, platform: str) -> bool:
    if python := re.fullmatch(r"python(3\d+t?)\.dll", library.lower()):
        return tag.abi.startswith(("abi3", "cp")) and tag.abi != f"cp{python[1]}"
    return bool(re.fullmatch(_OTHER_LIBC.get(platform, ""), library))
