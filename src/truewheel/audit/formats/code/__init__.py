"""Checks of a binary's machine code, and of how it was compiled."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol, cast

from truewheel.audit.findings import Finding, float_mode
from truewheel.guest import paths

# Left in .comment by guest/wrapper/mark.h, which only code that is linked into the binary can do.
_MARK = re.compile(r"truewheel: (\S+) compiled ([^\0]*)")
_RECORDED_NATIVE = re.compile(rb"(?<= )-m(?:arch|cpu)=native\b")
_FEWEST_TO_JUDGE = 2
# These runtimes of GCC's have code for several instruction sets, and choose among them when they run.
_CHECKS_PROCESSOR = re.compile(r"(^|/)lib(gfortran|gcc_s)[-.][^/]*$")


@dataclass(frozen=True)
class Function:
    address: int
    code: bytes


class Binary(Protocol):
    """Of any format."""

    member: str
    machine: str
    # The extensions that its system itself needs of a processor.
    assumed: frozenset[str]

    @property
    def run_on_import(self) -> set[int]: ...
    @property
    def comments(self) -> bytes:
        """What holds the assembler's `.ident` lines."""

    def section(self, name: str) -> bytes: ...
    def functions(self) -> Iterator[Function]: ...
    def name_of(self, function: Function) -> str: ...


class _Reader(Protocol):
    """The module of this package that is named after a target."""

    LEVELS: Mapping[str, set[str]]

    def extensions(self, code: bytes) -> set[str]: ...
    def sets_float_mode(self, code: bytes) -> bool: ...
    def looks_unoptimized(self, code: bytes) -> bool: ...


def check_code(binary: Binary, cpu: str, *, optimized: bool) -> Iterator[Finding]:
    """`optimized` is whether it is meant to be."""
    if not find_spec(module := f"{__package__}.{binary.machine}"):
        return
    reader = cast(_Reader, import_module(module))
    cpu = cpu if cpu in reader.LEVELS else "baseline"
    above: dict[str, set[str]] = {}
    total = spilling = 0
    for function in binary.functions():
        if extensions := reader.extensions(function.code) - reader.LEVELS[cpu] - binary.assumed:
            above.setdefault(binary.name_of(function), set()).update(extensions)
        if function.address in binary.run_on_import and reader.sets_float_mode(function.code):
            yield float_mode(binary.member, f"{binary.name_of(function)} runs on import and sets")
        # Stubs and the C runtime's own functions are short.
        if len(function.code) > 64 or reader.looks_unoptimized(function.code):
            total += 1
            spilling += reader.looks_unoptimized(function.code)

    if above and not _CHECKS_PROCESSOR.search(binary.member):
        used = ", ".join(sorted(set().union(*above.values())))
        details = tuple(f"{name}: {', '.join(sorted(extensions))}" for name, extensions in above.items())
        message = f"{used}, above the {cpu} level, in {len(above)} {'functions' if len(above) > 1 else 'function'}"
        hint = "that is safe only if they are called after a check of the processor"
        yield Finding("cpu-level", binary.member, message, hint, details=details, warning=True)
    if optimized and spilling >= max(total * 0.4, _FEWEST_TO_JUDGE) and not _marks(binary):
        message = f"it seems to be compiled without optimisation: {spilling} of {total} functions begin as with -O0"
        yield Finding("unoptimized", binary.member, message, warning=True)


def _marks(binary: Binary) -> list[tuple[str, str]]:
    found = _MARK.findall(binary.comments.decode(errors="replace"))
    return sorted({(flags, source.removeprefix(f"{paths.PROJECT}/")) for flags, source in found})


def check_flags(binary: Binary, asked: Collection[str], *, optimized: bool) -> Iterator[Finding]:
    """`asked` is the config's own flags."""
    found = [(flag, source) for flags, source in _marks(binary) for flag in flags.split(",")]
    # Clang can be made to record its flags.
    recorded = binary.section(".GCC.command.line") + binary.section(".debug_str")
    found = found or [(flag.decode(), "") for flag in sorted(set(_RECORDED_NATIVE.findall(recorded)))]
    for flag, source in found:
        compiled = f"{source or 'it'} was compiled with {flag}"
        hint = f'set drop-flags = ["{flag}"]'
        if flag in asked:
            continue
        if flag.startswith("-O"):
            if optimized:
                message = f"{compiled}, without optimisation"
                yield Finding("unoptimized", binary.member, message, hint, source, warning=True)
        elif flag == "-mtune=native":
            message = f"{compiled}, so other machines will build other bytes"
            yield Finding("host-cpu", binary.member, message, hint, source, warning=True)
        else:
            message = f"{compiled}, so it can crash on any processor but the build machine's"
            yield Finding("host-cpu", binary.member, message, hint, source)
