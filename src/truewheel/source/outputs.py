"""Telling what truewheel has written into a project from its sources, file by file, since one folder may hold both."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from truewheel.files import PARTIAL_GLOB

REPORTS = ".reports"
SUPERSEDED = "superseded"
_ALWAYS_REPORTED = ("run.json", "profile.json.gz", "report.html")
_REPORT = re.compile(
    r"/(run\.json|profile\.json\.gz|report\.html|junit\.xml|summary\.md|unfinished\.json|logs/(cp3[^/]+|sdist)\.log"
    rf"|symbols/(\.build-id|[^/]+\.whl\.txt)|{SUPERSEDED}/([^/]+/)?[^/]+\.whl|(first|second|checkout)-build)$"
)


def receipt_path(wheel: Path) -> Path:
    """Where a delivered wheel is on record. It stays with the output folder, wherever a run's reports go."""
    is_in_label_folder = f"{wheel.parent.name}-" in wheel.name.partition("+")[2]
    out = wheel.parents[1] if is_in_label_folder else wheel.parent
    return out / REPORTS / "delivered" / f"{wheel.name}.receipt"


def is_output(path: Path, reports: Collection[Path]) -> bool:
    """`reports` is this run's own folders, which may not hold all their files yet."""
    if path.name == REPORTS:
        return path in reports or any((path / mark).exists() for mark in ("run.json", "logs", "delivered"))
    if fnmatchcase(path.name, PARTIAL_GLOB) or (path.suffix == ".whl" and receipt_path(path).exists()):
        return True
    if report := _REPORT.search(str(path)):
        folder = Path(str(path)[: report.start()])
        return folder in reports or all((folder / name).exists() for name in _ALWAYS_REPORTED)
    return path.is_dir() and _is_release(path)


def _is_release(folder: Path) -> bool:
    """Or a part of one. All of it is truewheel's, since it is written only where there was nothing."""
    marks = (("provenance.intoto.json", "manifest.json", "SHA256SUMS"), ("part.json", "SHA256SUMS"))
    return any(all((folder / name).exists() for name in names) for names in marks)
