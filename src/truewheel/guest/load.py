"""Loading each extension module of a wheel, on the oldest glibc that its tag allows, without its package."""

import json
import re
import subprocess
from pathlib import Path

from . import paths, protocol
from .install import install_wheel, site_packages
from .shell import StepFailed, describe_status, index_libraries, only_wheel
from .symbols import is_linked_elf


def run(request: protocol.Load, reply: protocol.Reply) -> None:
    index_libraries()
    prefix = f"{paths.JOB}/installed"
    install_wheel(only_wheel(paths.WHEELS), prefix)
    root = site_packages(prefix)
    libraries = sorted(path for path in root.rglob("*.so*") if path.is_file() and is_linked_elf(path))
    modules = [path for path in libraries if _is_extension(path)]
    # The wheel's own interpreter, which may be an emulated one.
    answers = Path(paths.JOB, "loaded.json")
    argv = [request.python, "-IS", str(Path(__file__).with_name("load_each.py")), str(answers)]
    question = json.dumps({"modules": list(map(str, modules)), "libraries": list(map(str, libraries))})
    if status := subprocess.run(argv, input=question, text=True, env=request.variables).returncode:
        raise StepFailed(f"the interpreter {describe_status(status)}")

    for module, (problem, changes_float_mode) in zip(modules, json.loads(answers.read_bytes()), strict=True):
        name = str(module.relative_to(root))
        missing = re.match(r"(\S+): cannot open shared object file", problem)
        # The audit has accepted that the wheel lacks it. A root has only the most common of a system's libraries.
        if missing and missing[1] not in {library.name for library in libraries}:
            reply.notes.append(f"{name} was not loaded: it expects the system to have {missing[1]}")
            reply.not_loaded.append(name)
        elif problem:
            raise StepFailed(f"{name} does not load: {problem.replace(f'{module}: ', '')}", _hint(problem))
        else:
            print(f"loaded {name}", flush=True)
            reply.loaded.append(name)
        if changes_float_mode:
            reply.change_float_mode.append(name)


def _is_extension(path: Path) -> bool:
    if re.fullmatch(r"\w+\.(cpython-[\w-]+|abi3t?)\.so", path.name):
        return True
    return path.suffix == ".so" and f"PyInit_{path.stem}\0".encode() in path.read_bytes()


def _hint(problem: str) -> str:
    if "undefined symbol" not in problem:
        return ""
    return (
        "no linked library defines this symbol. Link the one that does or, if it is a function of a glibc "
        "after 2.17, build with --config manylinux_2_28"
    )
