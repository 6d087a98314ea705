"""Finding C and C++ that was compiled during the build, but not through the wrapper.

Every translation unit leaves its name in the binary. Each must be one that the wrapper compiled at least that
often, or one of the prebuilt code that the build was given. That holds whichever way another compiler was reached.
The objects of the wrapper's own links are also known by their bytes, which tells namesakes apart.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from ... import paths, protocol
from ...wrapper.compiler import C_AND_CXX_SUFFIXES
from ...wrapper.compiles import BYPASS_HINT, compiled_names, foreign_units
from ...wrapper.crates import crate_folders
from .prebuilt import GIVEN, elf_files, files_below
from .reader import Elf

_START_FILES = (
    "*/lib/gcc/*/*/*.o",
    "*/*/sysroot/usr/lib64/*.o",
    "*/lib/clang/*/lib/*/*.o",
    "*/lib/gcc/*/*/libgcc.a",
    "*/*/sysroot/usr/lib64/*_nonshared.a",
    "*/lib/rustlib/*/lib/libcompiler_builtins-*.rlib",
)
# Part of every link, by any compiler.
_ALWAYS_THERE = {"crtstuff.c"}
_OTHER_LANGUAGE = re.compile(r"\.(f\d*|for|go|rs|zig|d|adb|asm)$|-cgu\.", re.IGNORECASE)
_ASSEMBLY_NAME = re.compile(rb'(?m)^\s*(?:\.file\s+|# \d+ )"(?:[^"\n]*/)?([^"/\n]+)"')
_C_COMPILER = re.compile(rb"GCC: |clang version")


def past_the_wrapper(binaries: Mapping[str, Path], links: Mapping[str, set[Path]]) -> Iterator[protocol.Observation]:
    """`binaries` are unstripped, by their name in the wheel. `links` are those of `find_links`."""
    compiled = compiled_names()
    foreign = foreign_units(binaries.values(), _units, _code)
    suspects: dict[str, set[str]] = {}
    unlinked: dict[str, bytes] = {}
    for member, path in binaries.items():
        if not (elf := Elf.read(path)):
            continue
        units = elf.source_files()
        strangers = {*(units - compiled), *foreign.get(path.name, ())}
        strangers = {name for name in strangers if name.endswith(C_AND_CXX_SUFFIXES)} - _ALWAYS_THERE
        if Path(member).name in links:
            suspects[member] = strangers
            continue
        # Stripping and link-time optimisation leave no names, but the wrapper's own links are known.
        is_accounted_for = units & compiled or any(map(_OTHER_LANGUAGE.search, units))
        if not is_accounted_for and (strangers or _C_COMPILER.search(elf.section(".comment"))):
            strangers.add("")
        if strangers:
            suspects[member], unlinked[member] = strangers, elf.section(".text")

    for member in _prebuilt_binaries(unlinked):
        del suspects[member]
    unknown = _not_prebuilt(set().union(*suspects.values()) - {""}, set().union(*links.values()))
    for member, names in suspects.items():
        for name in sorted(names & unknown or names & {""}):
            message = f"{name or 'it'} was compiled past the compiler wrapper, so without the config's flags"
            yield protocol.Observation("compiler", member, name, message, BYPASS_HINT)


def _units(content: bytes) -> Collection[str]:
    return elf.source_files() if (elf := Elf.parse(content)) else ()


def _code(content: bytes) -> Iterable[bytes]:
    return elf.code() if (elf := Elf.parse(content)) else [content]


def _prebuilt_binaries(code: Mapping[str, bytes]) -> set[str]:
    """By their code, which neither strip nor patchelf changes."""
    left = {member: text for member, text in code.items() if text}
    others = (part for part in Path(paths.PARTS).iterdir() if str(part) not in GIVEN)
    for path in files_below(chain(GIVEN, others)):
        if not left:
            break
        if path.suffix != ".a":
            for elf in elf_files(path, unpack=str(path).startswith(GIVEN)):
                found = elf.section(".text")
                left = {member: text for member, text in left.items() if text != found}
    return set(code).difference(left)


def _not_prebuilt(names: set[str], archives: Collection[Path]) -> set[str]:
    """Of the toolchain only what was linked counts, since the C library has a file of nearly every name."""
    linked = sorted(
        (it for it in archives if it.resolve().is_relative_to(paths.PARTS)), key=lambda it: it.stat().st_size
    )
    start_files = (path for pattern in _START_FILES for path in Path(paths.PARTS).glob(pattern))
    for path in chain(linked, start_files, files_below(GIVEN), files_below(crate_folders())):
        if not names:
            break
        if path.suffix in (".s", ".S", ".asm", ".i", ".ii"):
            names = names - {name.decode(errors="replace") for name in _ASSEMBLY_NAME.findall(path.read_bytes())}
        for elf in elf_files(path, unpack=True):
            if elf.is_object:
                names = names.difference(elf.source_files())
    return names
