"""Loading each extension module of a wheel, on the oldest glibc that its tag allows, without importing anything."""

import ctypes
import json
import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from . import paths, protocol
from .install import install_wheel, site_packages
from .repair import is_linked_elf
from .shell import StepFailed, index_libraries, only_wheel

_ENTRY_POINT = re.compile(rb"\0((?:PyInit|PyModExport)_\w+)(?=\0)")


def run(request: protocol.Load, reply: protocol.Reply) -> None:
    index_libraries()
    prefix = f"{paths.JOB}/installed"
    install_wheel(only_wheel(paths.WHEELS), prefix)
    root = site_packages(prefix)
    libraries = sorted(path for path in root.rglob("*.so*") if path.is_file() and is_linked_elf(path))
    for module in filter(_is_extension, libraries):
        name = str(module.relative_to(root))
        missing = _missing_libraries(module, request.loader) - {library.name for library in libraries}
        if not request.allow_missing_libraries and missing and (unexpected := missing - _expected_of_a_system()):
            raise StepFailed(f"{name} needs {', '.join(sorted(unexpected))}, which the wheel does not hold")
        # A package may load its other libraries first, for this module to use their symbols.
        if (problem := _try_load(module, [])) and _try_load(module, [path for path in libraries if path != module]):
            if not missing:
                raise StepFailed(f"{name} does not load: {problem.replace(f'{module}: ', '')}", _hint(problem))
            reply.notes.append(f"{name} was not loaded: it expects the system to have {', '.join(sorted(missing))}")
            continue
        print(f"loaded {name}", flush=True)
        reply.loaded.append(name)


def _is_extension(path: Path) -> bool:
    if re.fullmatch(r"\w+\.(cpython-[\w-]+|abi3t?)\.so", path.name):
        return True
    return path.suffix == ".so" and f"PyInit_{path.stem}\0".encode() in path.read_bytes()


def _missing_libraries(module: Path, loader: str) -> set[str]:
    """Asks the loader alone: within Python, the interpreter's RPATH would supply its own libffi, libgomp and more."""
    trace = subprocess.run([loader, module], env={"LD_TRACE_LOADED_OBJECTS": "1"}, capture_output=True, text=True)
    return set(re.findall(r"(\S+) => not found", trace.stdout))


def _expected_of_a_system() -> set[str]:
    """The libraries that manylinux lets a wheel leave out. A root has only the common ones."""
    policies = json.loads((site_packages(paths.FRONTEND) / "auditwheel/policy/manylinux-policy.json").read_bytes())
    return {library for policy in policies for library in policy["lib_whitelist"]}


def _try_load(module: Path, first: list[Path]) -> str:
    """What goes wrong, if anything. Each try has a process of its own, so that none helps or crashes another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        try:
            return process.submit(_load, module, first).result()
        except BrokenProcessPool:
            return "it crashed the interpreter"


def _load(module: Path, first: list[Path]) -> str:
    for path in first:
        try:
            ctypes.CDLL(str(path), os.RTLD_GLOBAL)
        except OSError as error:
            print(error, file=sys.stderr)
    try:
        library = ctypes.CDLL(str(module))
    except OSError as error:
        return str(error)
    name = module.parent.name if module.name.startswith("__init__.") else module.name.split(".")[0]
    exported = {s.decode() for s in _ENTRY_POINT.findall(module.read_bytes()) if hasattr(library, s.decode())}
    # With no entry point at all, it is a library for ctypes that setuptools named like a module.
    if exported and not any(hasattr(library, f"{kind}_{name}") for kind in ("PyInit", "PyModExport")):
        return f"it defines {', '.join(sorted(exported))}, but Python will look for PyInit_{name}"
    return ""


def _hint(problem: str) -> str:
    if "undefined symbol" not in problem:
        return ""
    return (
        "no linked library defines this symbol. Link the one that does or, if it is a function of a glibc "
        "after 2.17, build with --config manylinux_2_28"
    )
