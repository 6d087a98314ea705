"""Finding the files of the sandbox that a wheel's binaries would look for on a user's machine."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from .. import paths, protocol

_PREFIXES = (*map(paths.part, (paths.SYSTEM_PACKAGES, paths.HEADER_PACKAGES, paths.BUILD_TOOLS)), paths.LOCAL)
# A hook may also install a library anywhere else, and its data is then known by the folder's name.
_ELSEWHERE = rf"(?:{paths.PROJECT}|{paths.JOB}|/tmp)(?:/[\w.+-]+)*?/(?:share|etc|ssl)\b"
_PATH = re.compile(rf"(?<![\w.])(?:(?:{'|'.join(_PREFIXES)})/|{_ELSEWHERE})[\w./+@-]*".encode())
# Libraries record how they were built, and assertions name their source. Without translations, messages are English.
_NOT_DATA = re.compile(
    r"/(include|src|locale|man|doc|pkgconfig|cmake)(/|$)|/(lib|lib64|bin)$"
    r"|\.(a|so[.\d]*|[ch]|[chit]pp|[ch]xx|cc|hh|tcc|in[cl])$"
)
_HINT = (
    "ship those files and have the package tell the library where they are, or build the library in a hook for the "
    "system's own folder. Waive it once the package does that, or if it never uses them"
)


def sandbox_paths(
    tree: Path, binaries: Sequence[Path], vendored: Collection[Path], constants: Callable[[Path], Iterable[bytes]]
) -> Iterator[protocol.Observation]:
    """`constants` gives those parts of a binary that hold its texts."""
    for binary in binaries:
        named = {os.path.normpath(it.decode()) for data in constants(binary) for it in _PATH.findall(data)}
        for path in sorted(named.difference(_PREFIXES, paths.LOCAL_FOLDERS)):
            is_judged = binary in vendored or path.startswith(_PREFIXES)
            if is_judged and not _NOT_DATA.search(path) and _has_files(path):
                message = f"it looks for data in {path}, which exists only in the build's sandbox"
                yield protocol.Observation("data-path", str(binary.relative_to(tree)), path, message, _HINT)


def _has_files(path: str) -> bool:
    """The library may add a suffix."""
    found = [Path(path), *map(Path, glob.glob(f"{glob.escape(path)}.*"))]
    return any(it.is_file() or any(below.is_file() for below in it.rglob("*")) for it in found)
