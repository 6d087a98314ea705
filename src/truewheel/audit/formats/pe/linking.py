"""Checks of what a binary asks of the Windows that loads it. The list of the system's libraries is delvewheel's."""

import re
from collections.abc import Collection, Iterator

from delvewheel import _dll_list
from delvewheel._dll_list import MachineType
from packaging.tags import Tag

from truewheel.audit.findings import Finding
from truewheel.audit.formats.pe.binary import Binary

PLATFORMS = {"win32": "i686", "win_amd64": "x86_64", "win_arm64": "aarch64"}
_LISTS = {"i686": MachineType.I386, "x86_64": MachineType.AMD64, "aarch64": MachineType.ARM64}
_SUFFIX = re.compile(r"\.(cp3\d+t?)-(\w+)\.pyd$")
_PYTHON = re.compile(r"python(3\d*t?)(_d)?\.dll")
# Every CPython brings these.
_WITH_PYTHON = ("vcruntime140.dll", "vcruntime140_1.dll", "ucrtbase.dll")
_DEBUG = re.compile(r"(ucrtbase|vcruntime\d+(_\d)?|msvc[pr]\d+(_\d)?|vcomp\d+)d(_\w+)?\.dll|python\w+_d\.dll")
_OTHER_RUNTIME = re.compile(r"msvcr(t|\d+)\.dll")


def wrong_machine(binary: Binary, tags: Collection[Tag]) -> Iterator[Finding]:
    for platform in sorted(it for it in {tag.platform for tag in tags} if PLATFORMS.get(it) != binary.machine):
        # Some packages carry programs for other machines as data.
        is_loaded = binary.is_module or ".libs/" in binary.member
        message = f"it is for {binary.machine}, but the wheel's tag says {platform}"
        yield Finding("machine", binary.member, message, warning=not is_loaded)
    if match := _SUFFIX.search(binary.member):
        if PLATFORMS.get(match[2]) != binary.machine:
            yield Finding("machine", binary.member, f"it is for {binary.machine}, but its name says {match[2]}")
        if match[1] not in (abis := {tag.abi for tag in tags}):
            message = f"its name is for {match[1]} alone, but the wheel's tag says {'.'.join(sorted(abis))}"
            yield Finding("machine", binary.member, message)


def wrong_python(binary: Binary, tags: Collection[Tag]) -> Iterator[Finding]:
    abis = {tag.abi for tag in tags}
    for match in filter(None, map(_PYTHON.fullmatch, binary.libraries())):
        if match[1] in ("3", "3t") or f"cp{match[1]}" in abis or abis == {"none"}:
            continue
        check = "abi3" if any(abi.startswith("abi3") for abi in abis) else "library"
        message = f"it needs {match[0]}, which not every Python that the wheel's tag promises has"
        hint = "define Py_LIMITED_API, and name the module NAME.pyd" if check == "abi3" else ""
        yield Finding(check, binary.member, message, hint, match[0])


def missing_libraries(binary: Binary, shipped: Collection[str]) -> Iterator[Finding]:
    system = _dll_list.ignore_names[_LISTS[binary.machine]]
    for library in (*(needed := binary.libraries()), *binary.libraries(delayed=True)):
        if _DEBUG.fullmatch(library):
            message = f"it needs {library}, a debug runtime that only Visual Studio installs"
            yield Finding("c-runtime", binary.member, message, "build it for release", library)
        elif _OTHER_RUNTIME.fullmatch(library) and binary.is_module:
            message = f"it uses {library}, whose memory, files and errno are not those of Python's Universal C Runtime"
            yield Finding("c-runtime", binary.member, message, "link it against the Universal C Runtime", library)
        elif library in (*shipped, *_WITH_PYTHON) or any(it.fullmatch(library) for it in _dll_list.ignore_regexes):
            continue
        elif _dll_list.vc_redist.fullmatch(library) and library != "msvcrt.dll":
            message = f"it needs {library}, which a system has only with Microsoft's redistributable package"
            yield Finding("c-runtime", binary.member, message, "have delvewheel vendor it", library, warning=True)
        elif library not in system:
            message = f"it needs {library}, which is neither in the wheel nor part of Windows"
            hint = "have delvewheel vendor it"
            yield Finding("library", binary.member, message, hint, library, warning=library not in needed)
