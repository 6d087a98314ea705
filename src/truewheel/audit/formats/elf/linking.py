"""Checks of what a binary asks of the system that loads it."""

import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from packaging.tags import Tag

from truewheel.audit.findings import Finding
from truewheel.audit.formats.elf.binary import Binary
from truewheel.audit.formats.elf.policy import PlatformTag, Policy, oldest_allowing
from truewheel.languages.cuda import DRIVER_LIBRARIES

_SUFFIX = re.compile(r"\.cpython-(\d+[a-z]*)(?:-(\w+)-linux-\w+)?\.so$")
# Where a module's suffix spells a machine otherwise than tags do.
_SUFFIX_MACHINES = {"i386": "i686", "arm": "armv7l", "powerpc64le": "ppc64le", "powerpc64": "ppc64"}
_SYSTEM_FOLDER = re.compile(r"(/usr(/local)?)?/lib(32|64)?(/\w+-linux-\w+)?/?")


def wrong_machine(binary: Binary, tags: Collection[Tag], platforms: Collection[PlatformTag]) -> Iterator[Finding]:
    def finding(message: str, *, warning: bool = False) -> Finding:
        return Finding("machine", binary.member, message, warning=warning)

    if not platforms:
        yield finding(
            f"it is for {binary.machine}, but the wheel's tag is for any platform", warning=not binary.is_module
        )
    for machine in sorted({platform.machine for platform in platforms} - {binary.machine}):
        # Some packages carry programs for other machines as data.
        is_loaded = binary.is_module or ".libs/" in binary.member
        yield finding(f"it is for {binary.machine}, but the wheel's tag says {machine}", warning=not is_loaded)
    if match := _SUFFIX.search(binary.member):
        if match[2] and _SUFFIX_MACHINES.get(match[2], match[2]) != binary.machine:
            yield finding(f"it is for {binary.machine}, but its name says {match[2]}")
        if f"cp{match[1]}" not in (abis := {tag.abi for tag in tags}):
            yield finding(f"its name is for cp{match[1]} alone, but the wheel's tag says {'.'.join(sorted(abis))}")


def too_new(binary: Binary, policy: Policy) -> Iterator[Finding]:
    for number, (library, version) in binary.needed_versions.items():
        if policy.allows_library(library) and not policy.allows_version(version):
            enough = oldest_allowing([version], binary.machine)
            hint = f"build against older libraries{f', or for {enough}' if enough else ''}"
            # A version without symbols stands for a feature of the loader.
            for name in binary.symbols_of_version(number) or [version]:
                message = f"{name} needs {version} of {library}; {policy.platform} allows {policy.ceiling(version)}"
                is_cxx = library.startswith("libstdc++.so")
                yield Finding("symbol-version", binary.member, message, hint, name, is_of_cxx_runtime=is_cxx)


def forbidden_symbols(binary: Binary, policy: Policy) -> Iterator[Finding]:
    # Those of the C library have versions, which `too_new` judges without reading every symbol.
    for library in (name for name in binary.dynamic("needed") if not re.match(r"lib(c|m|pthread)\.so", name)):
        for name in sorted(binary.imports().intersection(listed) if (listed := policy.forbidden.get(library)) else ()):
            message = f"{name} of {library} is missing from some systems that {policy.platform} promises"
            yield Finding(
                "symbol-version", binary.member, message, "do without it, or link that library statically", name
            )


def missing_libraries(binary: Binary, policy: Policy, shipped: Collection[str]) -> Iterator[Finding]:
    for library in binary.dynamic("needed"):
        if "/" in library and not library.startswith(("$ORIGIN", "${ORIGIN}")):
            hint = "give that library a SONAME, or link it with -L and -l"
            yield Finding("library", binary.member, f"it needs {library} by its path", hint, library)
        elif not policy.allows_library(library) and PurePosixPath(library).name not in (*shipped, *DRIVER_LIBRARIES):
            hint = (
                "a module must not link libpython, which many Pythons lack"
                if library.startswith("libpython")
                else "have auditwheel vendor it"
            )
            message = f"it needs {library}, which is neither in the wheel nor allowed by {policy.platform}"
            yield Finding("library", binary.member, message, hint, library)


def unreachable_libraries(binary: Binary, policy: Policy, members: Collection[str]) -> Iterator[Finding]:
    """Of modules alone: a library also inherits the search path of whatever loads it."""
    origin = posixpath.dirname(binary.member) or "."
    folders = [re.sub(r"^\$\{?ORIGIN\}?", lambda _: origin, entry) for entry in _search_path(binary)]
    for library in binary.dynamic("needed") if binary.is_module else ():
        held = [member for member in members if PurePosixPath(member).name == library]
        reached = {posixpath.normpath(f"{folder}/{library}") for folder in folders}
        if held and reached.isdisjoint(held) and not policy.allows_library(library):
            message = f"it needs {library}, and no RPATH leads to {held[0]}"
            hint = "the import fails unless the package loads that library first"
            yield Finding("library", binary.member, message, hint, library, warning=True)


def _search_path(binary: Binary) -> list[str]:
    paths = filter(None, (*binary.dynamic("rpath"), *binary.dynamic("runpath")))
    return list(dict.fromkeys(entry for path in paths for entry in path.split(":")))


def foreign_search_paths(binary: Binary) -> Iterator[Finding]:
    for entry in _search_path(binary):
        if not entry.startswith(("$ORIGIN", "${ORIGIN}")) and not _SYSTEM_FOLDER.fullmatch(entry):
            where = entry if entry.startswith("/") else f"'{entry}', relative to the current folder"
            message = f"its RPATH has {where}, so whoever can write there chooses its libraries"
            hint = "make it relative to $ORIGIN, or name the flag that sets it in 'drop-flags'"
            yield Finding("rpath", binary.member, message, hint, entry)


def executable_stack(binary: Binary) -> Iterator[Finding]:
    if binary.has_executable_stack:
        hint = (
            "an assembly file without a .note.GNU-stack section is the usual cause; "
            'if no code runs on the stack, set ldflags = ["-Wl,-z,noexecstack"]'
        )
        yield Finding("executable-stack", binary.member, "it asks for an executable stack", hint)
