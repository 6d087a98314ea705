"""What the name of a wheel says, in the words of cibuildwheel's identifiers, such as cp312-manylinux_aarch64."""

import re
from pathlib import Path

from packaging import tags
from packaging.utils import parse_wheel_filename

from truewheel.plan.jobs import supports
from truewheel.pythons import Python

_VERSIONED = re.compile(r"(manylinux|musllinux|macosx|ios|android|pyodide|pyemscripten|emscripten)(?:_?\d+)*_(\D.*)")
_WINDOWS = {"win32": "x86", "win_amd64": "AMD64", "win_arm64": "ARM64"}
_FAMILIES = {"macosx": "macos", "pyemscripten": "pyodide", "emscripten": "pyodide"}
# Each Pyodide has one Python and a platform tag of its own, so not even an abi3 wheel serves two of them.
_PYTHON_OF_PYODIDE = {"2024_0": 12, "2025_0": 13, "2026_0": 14, "2026_5": 15}


def tags_of(wheel: Path) -> list[tags.Tag]:
    return sorted(parse_wheel_filename(wheel.name)[3], key=str)


def system_of(platform_tag: str) -> tuple[str, str]:
    """The platform and the architecture as a matrix names them, of a tag or of the end of an identifier.

    Both are empty for a tag such as `any` or `linux_x86_64`, which no cell gives.
    """
    if match := _VERSIONED.fullmatch(platform_tag):
        return _FAMILIES.get(match[1], match[1]), match[2]
    return ("windows", _WINDOWS[platform_tag]) if platform_tag in _WINDOWS else ("", "")


def interpreter_of(tag: tags.Tag) -> str:
    """The oldest that the tag is for, as a matrix names it. It is empty if the tag suits them all."""
    if match := re.fullmatch(r"graalpy(\d+)_(\d+)_native", tag.abi):
        return f"gp{match[2]}_{match[1]}"
    if tag.interpreter.startswith("cp3"):
        return f"3.{tag.interpreter[3:]}{'t' * tag.abi.endswith('t')}"
    return tag.interpreter if tag.interpreter.startswith("pp") else ""


def installs_on(tag: tags.Tag, interpreter: str, requires_python: str) -> bool:
    """`interpreter` is the start of an identifier: cp312, cp314t, pp311 or gp312_250."""
    kind, minor, graalpy = interpreter[:2], int(re.split("[t_]", interpreter[3:])[0]), interpreter.partition("_")[2]
    accepted = set(tags.compatible_tags((3, minor), f"{kind}3{minor}", [tag.platform]))
    if kind == "cp":
        accepted.update(tags.cpython_tags((3, minor), [interpreter], [tag.platform]))
    own_abi = {"pp": rf"pypy3{minor}_pp\d+", "gp": f"graalpy{graalpy}_3{minor}_native"}.get(kind)
    pyodide = re.fullmatch(r"py[a-z]+_(\d+_\d+)_wasm32", tag.platform)
    if pyodide and _PYTHON_OF_PYODIDE.get(pyodide[1], minor) != minor:
        return False
    fits = tag in accepted or bool(own_abi and re.fullmatch(own_abi, tag.abi))
    return fits and supports(requires_python, Python(minor))
