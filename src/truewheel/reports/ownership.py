"""Telling a run's reports from other files of the same names."""

import gzip
import re
import zlib
from pathlib import Path

_MARKS = {
    "run.json": rb'\A\{\s*"version": \d+,\s*"truewheel"',
    "junit.xml": rb'<testsuites name="truewheel"',
    "report.html": rb"<title>[^<]*truewheel|<meta[^>]*truewheel",
    "summary.md": rb"\A<!-- version \d+ -->",
    "unfinished.json": rb'\A\{"version":\d+,"matrix"',
    "coverage.html": rb"<title>[^<]*truewheel coverage",
    "coverage.lcov": rb"\ATN:truewheel",
    "profile.json.gz": rb'"name":"truewheel"',
}


def foreign_files(folder: Path) -> list[Path]:
    """What a run would replace in this folder of reports, and no run wrote."""
    present = (folder / name for name in _MARKS if (folder / name).is_symlink() or (folder / name).exists())
    return [path for path in present if not is_report(path)]


def is_report(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            start = file.read(4096)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
    return not start or bool(re.search(_MARKS[path.name], start))
