"""Loading each module and library of a wheel for Windows, under Wine."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pefile

from ... import messages, paths
from ...systems import windows
from ...tasks.install import install_wheel
from .. import Tried
from ..elf.prebuilt import files_below

_AMD64, _SECONDS = 0x8664, 300


def get_ready(request: messages.Load) -> None:
    """Each file gets an interpreter of its own, so none can start ahead."""


def load(request: messages.Load, wheel: Path, prefix: str) -> Iterator[Tried]:
    for folder in ("Lib/site-packages", "bin"):
        Path(prefix, folder).mkdir(parents=True)
    install_wheel(wheel, prefix, windows)
    env = windows.prepare({**request.variables, "LANG": "C.UTF-8", "HOME": paths.JOB})
    imports = {path: names for path in sorted(files_below([prefix])) if (names := _imports(path)) is not None}
    needed = {name for names in imports.values() for name in names}
    others = {it.name.lower(): it for it in files_below([paths.VENV_TEMPLATE]) if it.suffix.lower() == ".dll"}
    # A package adds the folders of its libraries before it imports a module.
    folders = sorted({windows.path(it.parent) for it in (*imports, *filter(None, map(others.get, needed)))})
    system = {it.name.lower() for it in (*Path(request.python).iterdir(), *_system_libraries())}
    known = {*system, *others, *(path.name.lower() for path in imports)}
    # A library that another needs is loaded with that one. The rest are for ctypes or cffi.
    for path in (it for it in imports if it.suffix == ".pyd" or it.name.lower() not in needed):
        problem, changes_float_mode = _try(request, path, folders, env)
        if problem and (missing := sorted(it for it in needed - known if not it.startswith(("api-ms-", "ext-ms-")))):
            # The audit has accepted that the wheel lacks it.
            excuse = "" if request.may_ask_for_requirements else f"it expects the system to have {missing[0]}"
            yield Tried(path, problem, changes_float_mode, excuse, may_need_requirements=True)
        else:
            yield Tried(path, problem, changes_float_mode)


def _system_libraries() -> Iterator[Path]:
    return Path(paths.part("wine")).glob("usr/lib/*/wine/x86_64-windows/*")


def _imports(path: Path) -> list[str] | None:
    """Nothing, unless it is a library for this processor."""
    try:
        if path.suffix.lower() not in (".pyd", ".dll") or not path.stat().st_size:
            return None
        with pefile.PE(str(path), fast_load=True) as image:
            if not image.is_dll() or image.FILE_HEADER.Machine != _AMD64:
                return None
            image.parse_data_directories(
                [pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]], import_dllnames_only=True
            )
            return [it.dll.decode(errors="replace").lower() for it in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
    except pefile.PEFormatError:
        return None


def _try(request: messages.Load, path: Path, folders: list[str], env: dict[str, str]) -> tuple[str, bool]:
    """In a process of its own, so that none helps or crashes another."""
    (answers := Path(paths.JOB, "loaded.json")).write_text("")
    script = f"{paths.GUEST}/hooks/load_dll.py"
    argv = [windows.WINE, f"{request.python}/python.exe", "-ISB", script, str(answers), windows.path(path), *folders]
    subprocess.run(["timeout", str(_SECONDS), *argv], env=env, stdin=subprocess.DEVNULL)
    lines = answers.read_text().splitlines()
    problem, changes_float_mode = json.loads(lines[-1]) if lines else ("it crashed the interpreter", False)
    return problem.replace(windows.path(path), path.name), changes_float_mode
