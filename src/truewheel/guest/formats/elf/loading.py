"""Loading each module and library of a wheel for Linux."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from ... import messages, paths
from ...shell import StepFailed, describe_status, index_libraries
from ...systems import linux
from ...tasks.install import install_wheel
from .. import Tried
from .prebuilt import files_below
from .reader import Elf

# In the words of glibc's loader, and of musl's.
_MISSING = re.compile(r"(\S+): cannot open shared object file|Error loading shared library (\S+):")
_UNDEFINED = re.compile(r"undefined symbol: (\w+)|(\w+): symbol not found")
_ANSWERS = Path(paths.JOB, "loaded.json")
_interpreter: "subprocess.Popen[str]"


def get_ready(request: messages.Load) -> None:
    """The wheel's own interpreter starts at once, and waits for its question. An emulated one starts slowly."""
    global _interpreter
    index_libraries()
    argv = [f"{request.python}/bin/python", "-IS", f"{paths.GUEST}/hooks/load_each.py", str(_ANSWERS)]
    _interpreter = subprocess.Popen(argv, stdin=subprocess.PIPE, text=True, env=request.variables)


def load(request: messages.Load, wheel: Path, prefix: str) -> Iterator[Tried]:
    Path(prefix, f"lib/python{request.version}/site-packages").mkdir(parents=True)
    install_wheel(wheel, prefix, linux)
    machine = Elf(Path(request.python, "bin/python").read_bytes()).machine
    binaries = dict(_binaries(prefix, machine))
    libraries = {path: elf for path, elf in binaries.items() if elf.is_library}
    needed = {name for elf in libraries.values() for name in elf.dynamic("needed")}
    modules = [path for path, elf in libraries.items() if _is_extension(path, elf)]
    # A library that another needs is loaded with that one. The rest are for ctypes, cffi or dlopen.
    alone = [path for path, elf in libraries.items() if needed.isdisjoint([path.name, *elf.dynamic("soname")])]
    tried = sorted({*modules, *alone})
    helpers = [*_providers({path: libraries[path] for path in tried}, machine), *libraries]
    of_programs = _defined({path: elf for path, elf in binaries.items() if path not in libraries})

    is_abi3t = "abi3t" in wheel.name.split("-")[-2].split(".")
    question = json.dumps({"tried": tried, "modules": modules, "libraries": helpers, "abi3t": is_abi3t}, default=str)
    _interpreter.communicate(question)
    if status := _interpreter.returncode:
        raise StepFailed(f"the interpreter {describe_status(status)}")

    for path, (problem, changes_float_mode) in zip(tried, json.loads(_ANSWERS.read_bytes()), strict=True):
        missing, undefined = ("".join((it.findall(problem) or [()])[0]) for it in (_MISSING, _UNDEFINED))
        excuse = ""
        # The audit has accepted that the wheel lacks it. A root has only the most common of a system's libraries.
        if missing and missing not in {library.name for library in libraries}:
            excuse = f"it expects the system to have {missing}"
        elif undefined in of_programs and path not in modules:
            excuse = f"it takes {undefined} from a program of the wheel"
        yield Tried(path, problem.replace(f"{path}: ", ""), changes_float_mode, excuse, bool(undefined), _hint(problem))


def _binaries(folder: str, machine: int) -> Iterator[tuple[Path, Elf]]:
    for path in sorted(files_below([folder])):
        if (elf := Elf.read(path)) and elf.machine == machine:
            yield path, elf


def _defined(binaries: Mapping[Path, Elf]) -> set[str]:
    return {symbol.name for elf in binaries.values() for symbol in elf.symbols if symbol.is_defined}


def _providers(tried: Mapping[Path, Elf], machine: int) -> list[Path]:
    """The libraries of the wheel's requirements, if those are there, that define what no link has accounted for."""
    symbols = (symbol for elf in tried.values() for symbol in elf.symbols)
    wanted = {it.name for it in symbols if not (it.is_defined or it.version or it.is_weak)}
    found = _binaries(paths.VENV_TEMPLATE, machine)
    return [path for path, elf in found if elf.is_library and wanted & _defined({path: elf})]


def _is_extension(path: Path, elf: Elf) -> bool:
    if re.fullmatch(r"\w+\.(cpython-[\w-]+|abi3[\w-]*)\.so", path.name):
        return True
    return path.suffix == ".so" and any(f"{it}_{path.stem}\0".encode() in elf.data for it in ("PyInit", "PyModExport"))


def _hint(problem: str) -> str:
    if "abi3t promises" in problem:
        return "define Py_TARGET_ABI3T as the version in the wheel's tag, or take abi3t out of the tag"
    if not (undefined := _UNDEFINED.search(problem)):
        return ""
    newer = "it is a function of a glibc after 2.17, build with --config manylinux_2_28, without 'older-tags'"
    return (
        "neither a linked library nor a requirement of the wheel defines this symbol. Link the one that does or, if "
        + (newer if undefined[1] else "only glibc has it, do without")
    )
