"""Reading back what the compiler wrapper recorded."""

import marshal
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import monitor, paths, protocol
from ..formats.elf.symbols import build_id
from ..formats.pe.symbols import headers
from . import compiler, objects
from .crates import read_crates
from .time_trace import read_time_trace

_PROBE_PATH = re.compile(
    r"/(CMakeScratch|CMakeTmp|CompilerId\w+|meson-private|\.sconf_temp)/|/(conftest|_configtest)\."
)
_MAIN = re.compile(r"\b(int|void)\s+main\s*\(")
_MODULE = re.compile(r"\b(?:PyInit_|PyModExport_|(?:PYBIND11|NB|BOOST_PYTHON)_MODULE\s*\(\s*)(\w+)")
_EXTENSION_FILE = re.compile(r"(\w+)\.(?:(?:cpython-[\w-]+|abi3[\w-]*)\.so|(?:cp[\w-]+\.)?pyd)")
_ONLY_CHECKS = {"-M", "-MM", "-fsyntax-only"}
_LONGEST_MESSAGES = 100_000
BYPASS_HINT = (
    "compile with the cc and c++ that are on the PATH, leave CC and CXX as they are, and choose a compiler with "
    "the 'toolchain' setting"
)


def read_compiles() -> list[protocol.Compile]:
    """A call that another compiler made is part of that one's."""
    calls = [_read(record) for record in sorted(Path(paths.COMPILES).glob("*.call")) if "+" not in record.name]
    calls += [crate.as_compile() for crate in read_crates()]
    translations = [marshal.loads(record.read_bytes()) for record in Path(paths.COMPILES).glob("*.cython")]
    calls += [*map(_translation, translations), *monitor.generators({it["pid"] for it in translations})]
    return sorted(calls, key=lambda call: call.start)


def _translation(call: dict[str, Any]) -> protocol.Compile:
    source = _printable(call["source"].replace("\\", "/").removeprefix("Z:").removeprefix(f"{paths.PROJECT}/"))
    fields = ([source], "", call["start"], call["end"], call["cpu"], 0, call["failed"], call["cached"])
    return protocol.Compile(*fields, miss=_printable(call["miss"]), generator="cython")


def _successes() -> list[dict[str, Any]]:
    calls = (marshal.loads(record.read_bytes()) for record in Path(paths.COMPILES).glob("*.call"))
    return [call for call in calls if not call["status"] and _ONLY_CHECKS.isdisjoint(call["args"])]


def compiled_names() -> Counter[str]:
    """How often a binary may hold code that the wrapper made from a file of each name."""
    made = _successes()
    # A link may be given one object several times.
    uses: dict[str, int] = {}
    for call in made:
        for file, count in Counter(_whole(call, it) for it in compiler.inputs(call["args"])).items():
            uses[file] = max(count, uses.get(file, 1))
    names = []
    for call in made:
        for name in map(os.path.basename, compiler.inputs(call["args"])):
            names += _unit_names(name) * uses.get(_whole(call, objects.output_of(call["args"], name)), 1)
    return Counter(names)


def _unit_names(source: str) -> list[str]:
    """The second is what nvcc calls a source's host code."""
    return [name := _printable(os.path.basename(source)), f"{os.path.splitext(name)[0]}.cudafe1.cpp"]


def find_links(binaries: Iterable[Path]) -> dict[str, set[Path]]:
    """Those that this build linked, by name, with the archives that gave them code."""
    links: dict[str, set[Path]] = {}
    for name, record, call in _linking_calls(binaries):
        links.setdefault(name, set()).update(_archives(record.with_suffix(".map"), call["folder"]))
    return links


def foreign_units(
    binaries: Iterable[Path], units: Callable[[bytes], Iterable[str]], code: Callable[[bytes], Iterable[bytes]]
) -> dict[str, set[str]]:
    """By each one's name, the sources of the objects that its link took and that the wrapper did not make.

    An object of the wrapper's may have been through `ld -r` or objcopy. That is assumed if no link took it as it was,
    and else shown by its code. `units` and `code` read the names of an object's sources, and its sections of code.
    """
    taken = [(name, it) for name, _, call in _linking_calls(binaries) for it in call.get("taken", ())]
    others = {(name, path) for name, it in taken if (path := Path(paths.COMPILES, "objects", it)).stat().st_size}
    calls = _successes() if others else []
    used = {it for call in calls for it in call.get("taken", ())}
    makers: dict[str, list[tuple[dict[str, Any], str]]] = {}
    for call in (call for call in calls if "head" not in call):
        for source in compiler.inputs(call["args"]):
            for unit in _unit_names(source):
                makers.setdefault(unit, []).append((call, source))

    def is_within(call: dict[str, Any], source: str, content: bytes) -> bool:
        if (made := call.get("made", {}).get(source)) not in used:
            return True
        path = Path(_whole(call, objects.output_of(call["args"], source)))
        own = path.read_bytes() if path.is_file() else b""
        return objects.digest(own) == made and all(it in content for it in code(own))

    found: dict[str, set[str]] = {}
    for name, content in ((name, path.read_bytes()) for name, path in others):
        strangers = (unit for unit in units(content) if not any(is_within(*it, content) for it in makers.get(unit, ())))
        found.setdefault(name, set()).update(strangers)
    return found


def link_callers(binaries: Iterable[Path]) -> Iterator[tuple[str, str]]:
    """Each one's name, with that of the record of the compiler that had it linked."""
    return ((name, record.stem.partition("+")[0]) for name, record, _ in _linking_calls(binaries))


def _linking_calls(binaries: Iterable[Path]) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    identities = [(binary.name, build_id(binary) or headers(binary)) for binary in binaries]
    for record in Path(paths.COMPILES).glob("*.call") if identities else ():
        if "head" not in (call := marshal.loads(record.read_bytes())):
            continue
        output = os.path.basename(compiler.option(call["args"], "-o"))
        for name, identity in identities:
            if identity in call["head"] if identity else name == output:
                yield name, record, call


def _archives(link_map: Path, folder: str) -> Iterator[Path]:
    lines = objects.map_lines(str(link_map))
    yield from (Path(folder, name) for name in objects.archive_members(lines))
    # The members of a thin one go by their own names.
    for path in (Path(folder, line[5:]) for line in lines if line.startswith("LOAD ") and line.endswith(".a")):
        with suppress(OSError), path.open("rb") as file:
            if file.read(7) == b"!<thin>":
                yield path


def _read(record: Path) -> protocol.Compile:
    call: dict[str, Any] = marshal.loads(record.read_bytes())
    files = [_whole(call, file) for file in compiler.inputs(call["args"])]
    sources = [file for file in files if file.endswith(compiler.SOURCE_SUFFIXES)]
    output = compiler.option(call["args"], "-o")
    failed = call["status"] != 0
    present = [source for source in sources if os.path.isfile(source)] if failed else []
    text = "".join(Path(source).read_text(errors="replace") for source in present)
    modules = _MODULE.findall(text) + _EXTENSION_FILE.findall(output) if failed else []
    return protocol.Compile(
        sources=[_printable(source.removeprefix(f"{paths.PROJECT}/")) for source in sources],
        output=_printable(output),
        start=call["start"],
        end=call["end"],
        cpu_seconds=call["cpu"],
        peak_memory=call["memory"],
        failed=failed,
        cached=call["cached"],
        miss=_printable(call["miss"]),
        probe=(
            any(_PROBE_PATH.search(file) for file in (*files, f"{call['folder']}/"))
            or "-" in call["args"]
            or (failed and present != sources and not any(file.startswith(paths.PROJECT) for file in sources))
            or (not modules and bool(_MAIN.search(text)))
        ),
        messages=call["messages"][:_LONGEST_MESSAGES].decode(errors="replace"),
        modules=sorted(set(modules)),
        inside=[] if failed else read_time_trace(record.with_suffix(".json")),
    )


def _whole(call: dict[str, Any], file: str) -> str:
    return os.path.normpath(os.path.join(call["folder"], file))


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def set_up_wrapper(settings: protocol.Wrapper) -> None:
    os.makedirs(paths.COMPILES)
    Path(paths.COMPILER).write_bytes(marshal.dumps(dict(settings)))
    Path(paths.IN_HOOKS).touch()
