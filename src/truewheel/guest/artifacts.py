"""Packing the files that hooks and tests have left for the person."""

import glob
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

from . import paths, protocol

_HOUR = 3600


def gather(globs: Sequence[str], folders: Sequence[str]) -> None:
    """Each glob starts from each folder, and a later folder wins. A folder that matches is taken whole."""
    found: dict[str, Path] = {}
    for folder in folders:
        for name in (it for pattern in globs for it in glob.glob(pattern, root_dir=folder, recursive=True)):
            for path in (match := Path(folder, name), *match.rglob("*")):
                if path.is_file() and not _came_with_the_source(path):
                    found[os.path.relpath(path, folder)] = path
    if found:
        with zipfile.ZipFile(paths.ARTIFACTS, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for name, path in sorted(found.items()):
                archive.write(path, name)


def _came_with_the_source(path: Path) -> bool:
    """A report that an earlier run left in the checkout must not pass for this one's. The source has fixed times."""
    return abs(path.stat().st_mtime - protocol.EPOCH) < _HOUR
