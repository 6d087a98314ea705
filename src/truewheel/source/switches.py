"""Why a project that can be compiled was not, as far as its build files tell."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_SWITCH = re.compile(
    r"\b(?:[A-Z][A-Z0-9]*_+)*(?:CYTHON(?:IZE)?|MYPYC|COMPILED?|C?EXT|C?EXTENSIONS?|SPEEDUPS?|NATIVE|RUST|ACCEL[A-Z]*"
    r"|PURE(?:_?PYTHON)?)(?:_ENABLED?)?\b"
)
_TURNS_OFF = re.compile(r"(^|_)(NO|WITHOUT|DISABLE|SKIP|PURE(PYTHON)?)(_|$)")
_TURNS_ON = re.compile(r"(^|_)(USE|WITH|ENABLE|BUILD)_")
_READ = re.compile(r"""(?:env\w*(?:\.get)?[(\[]\s*["'](\w+)["']|["'](\w+)["'] in (?:os\.)?environ)""")
_ON = re.compile(r"""["'](1|true|yes|on)["']""", re.IGNORECASE)
_BUILD_CODE = ("*setup*.py", "*build*.py")
_OTHER_FILES = ("pyproject.toml", "setup.cfg", "tox.ini", "noxfile.py", "Makefile", ".github/workflows/*.y*ml")


def why_pure(folder: Path, given: Collection[str]) -> str:
    """A hint, if the package in the folder has a switch. `given` names the variables that its settings assign."""
    pyproject: dict[str, Any] = {}
    with suppress(tomllib.TOMLDecodeError):
        pyproject = tomllib.loads(_text(folder, ["pyproject.toml"]))
    backends = [f"{path}/*.py" for path in _table(pyproject, "build-system").get("backend-path", ()) if _is_below(path)]
    code = _text(folder, [*_BUILD_CODE, *backends])
    read = {
        name: on[1] if (on := _ON.search(code, match.end(), match.end() + 120)) else "1"
        for match in _READ.finditer(code)
        if _SWITCH.fullmatch(name := match[1] or match[2])
    }
    if off := [name for name in read if name in given and _TURNS_OFF.search(name)]:
        return f"'environment' sets {off[0]}, which turns it off"
    switches = {name: value for name, value in read.items() if not _TURNS_OFF.search(name)}
    switches |= dict.fromkeys(_hatch_switches(pyproject), "true")
    if assignments := ", ".join(f'{name} = "{value}"' for name, value in switches.items() if name not in given):
        return f"set environment = {{ {assignments} }} in [tool.truewheel]"
    if re.search(r"(?i)try:\s+(from cython|import cython|__import__\(.cython)", code) and not switches:
        return 'it may compile only where Cython is installed; set build-requires = ["cython"] in [tool.truewheel]'
    mentioned = [it for it in _SWITCH.findall(_text(folder, _OTHER_FILES)) if _TURNS_ON.search(it)]
    if mentioned and not switches:
        return (
            f"its files mention {mentioned[0]}, but no build script here is seen to read that. If its CI prepares "
            "the compiled build with a script, build from a checkout and run that script in 'before-build'"
        )
    return ""


def _hatch_switches(pyproject: dict[str, Any]) -> Iterator[str]:
    for place in ((), ("targets", "wheel")):
        for name in (hooks := _table(pyproject, "tool", "hatch", "build", *place, "hooks")):
            if _table(hooks, name).get("enable-by-default") is False:
                yield f"HATCH_BUILD_HOOK_ENABLE_{name.upper()}"


def _table(table: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


def _is_below(path: object) -> bool:
    return isinstance(path, str) and bool(re.fullmatch(r"(\./)?\w[\w-]*(/\w[\w-]*)*|\.", path))


def _text(folder: Path, patterns: Collection[str]) -> str:
    files = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
    inside = (path for path in files if path.is_file() and path.resolve().is_relative_to(folder.resolve()))
    return "\n".join(path.read_text(encoding="utf-8-sig", errors="replace") for path in inside)
