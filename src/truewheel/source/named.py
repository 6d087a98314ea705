"""The files that a build's commands and options name, as far as their text tells."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_PATH = re.compile(r"(?<![\w./\\$%}-])(?:\{(project|package)\}[/\\])?([\w.][\w./\\+-]*)")
# The rest of a path that begins with a variable or a command's output, as in "$(dirname "$0")/deps.sh".
_COMPUTED = re.compile(r"""(?:\$\w+|[})%"])[/\\]([\w.][\w./\\+-]*)""")
# A bare word that these precede is a folder.
_FOLDER = re.compile(r"(?:\b(?:cd|pushd)|\s-[CS])\s+[\"']?(\w[\w.+-]*)")
_MODULE = re.compile(r"\bpython[\d.]*\s+-m\s*(\w[\w.]*)")
_OWN_FILES = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile",), "nox": ("noxfile.py",)}
_SCRIPTS = (".sh", ".bash", ".bat", ".cmd", ".ps1")


def written_paths(text: str) -> list[tuple[str, str]]:
    """Each word that could be a path, after its placeholder, if it has one."""
    return [(base, path.replace("\\", "/")) for base, path in _PATH.findall(text)]


def named_files(texts: Iterable[str], project: Path, package: Path) -> set[Path]:
    """Those that exist, with what the shell scripts among them name. The commands start in `project`."""
    found: set[Path] = set()
    waiting = [(text, project) for text in texts]
    while waiting:
        text, folder = waiting.pop()
        paths = {Path(os.path.normpath(it)) for it in _candidates(text, project, package, folder)} - found
        for path in filter(os.path.lexists, paths):
            found.add(path)
            if path.suffix in _SCRIPTS and os.path.isfile(path):
                code = re.sub(r"(?m)^\s*#.*", "", path.read_text(encoding="utf-8", errors="replace"))
                waiting.append((code, path.parent))
    return found


def _candidates(text: str, project: Path, package: Path, own: Path) -> Iterator[Path]:
    """`own` is the folder of the script that the text is from."""
    entered = [project / name for name in _FOLDER.findall(text)]
    yield from entered
    for base, path in written_paths(text):
        if base:
            yield (package if base == "package" else project) / path
            continue
        for folder in (project, own, *entered):
            if "/" in path or os.path.isfile(folder / path):
                yield folder / path
            yield from (folder / name for name in _OWN_FILES.get(path, ()))
    for path in _COMPUTED.findall(text):
        yield from (folder / path.replace("\\", "/") for folder in (project, package, own))
    for module in _MODULE.findall(text):
        yield from (project / (module.replace(".", "/") + end) for end in (".py", "/__main__.py"))


def with_folders(paths: Iterable[Path]) -> set[Path]:
    return {each for path in paths for each in (path, *path.parents)}
