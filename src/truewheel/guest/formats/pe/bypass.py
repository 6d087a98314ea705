"""Finding C and C++ for Windows that was compiled or linked during the build, but not through the wrapper."""

import filecmp
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pathlib import Path

from ... import paths, protocol
from ...wrapper.compiler import C_AND_CXX_SUFFIXES
from ...wrapper.compiles import BYPASS_HINT, compiled_names, foreign_units
from ...wrapper.crates import crate_folders
from ..elf.prebuilt import GIVEN, files_below
from .reader import source_files

_CUT_TO, _LONGEST_CUT = 14, 18
_START_FILES = ("*/lib/gcc/*/*/*.o", "*/*/sysroot/usr/lib/*.o")
_OBJECTS = (".o", ".obj", ".a", ".lib", ".rlib")


def past_the_wrapper(binaries: Mapping[str, Path], links: Mapping[str, set[Path]]) -> Iterator[protocol.Observation]:
    compiled = {it for it in compiled_names() if not it.endswith(_OBJECTS)}
    uncut = {it[:_CUT_TO]: it for it in compiled if len(it) <= _LONGEST_CUT}
    foreign = foreign_units(
        binaries.values(), lambda content: [uncut.get(it, it) for it in source_files(content)], lambda it: [it]
    )
    for member, path in binaries.items():
        content = path.read_bytes()
        if Path(member).name in links:
            units = source_files(content).difference(compiled, uncut)
            units |= {it[:_CUT_TO] if len(it) <= _LONGEST_CUT else it for it in foreign.get(path.name, ())}
            for name in _not_prebuilt(units, links[Path(member).name]):
                message = f"{name} was compiled past the compiler wrapper, so without the config's flags"
                yield protocol.Observation("compiler", member, name, message, BYPASS_HINT)
        elif any(it in content for it in (b"GCC: ", b"clang version")) and not any(
            filecmp.cmp(path, it, shallow=False) for it in files_below(GIVEN)
        ):
            message = "it was linked past the compiler wrapper, so without the config's flags"
            yield protocol.Observation("compiler", member, "", message, BYPASS_HINT)


def _not_prebuilt(units: set[str], archives: Collection[Path]) -> list[str]:
    whole = {it: it for it in units if it.endswith(C_AND_CXX_SUFFIXES) and len(it) != _CUT_TO}
    # Any language's name may have been cut to end like a C file's, so only a file tells what such a one stands for.
    if any(len(it) == _CUT_TO for it in units):
        names = (it.name for it in files_below([paths.PROJECT, "/tmp"]) if _CUT_TO <= len(it.name) <= _LONGEST_CUT)
        whole |= {it[:_CUT_TO]: it for it in names if it.endswith(C_AND_CXX_SUFFIXES) and it[:_CUT_TO] in units}
    linked = sorted(
        (it for it in archives if it.resolve().is_relative_to(paths.PARTS)), key=lambda it: it.stat().st_size
    )
    start_files = (path for pattern in _START_FILES for path in Path(paths.PARTS).glob(pattern))
    for path in chain(start_files, linked, files_below(GIVEN), files_below(crate_folders())):
        if not whole:
            break
        content = path.read_bytes() if path.suffix in _OBJECTS else b""
        whole = {unit: name for unit, name in whole.items() if not _names(content, unit)}
    return sorted(whole.values())


def _names(content: bytes, unit: str) -> bool:
    name = unit.encode()
    return name in content and bool(re.search(rb"(?<![\w-])" + re.escape(name), content))
