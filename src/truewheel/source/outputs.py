"""Telling what truewheel has written into a project from its sources, file by file, since one folder may hold both."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from truewheel.files import PARTIAL_GLOB

REPORTS = ".reports"
# The folder among those for the reports of `truewheel test`.
OF_TESTS = "test"
# It stands in each folder of artifacts, whose other files may have any name.
ARTIFACTS_MARK = ".truewheel-artifacts"
SUPERSEDED = "superseded"
_PARTIAL = re.compile(rf"/\{PARTIAL_GLOB}$")
_ALWAYS_REPORTED = ("run.json", "profile.json.gz", "report.html")
_REPORT = re.compile(
    r"/(run\.json|profile\.json\.gz|report\.html|junit\.xml|summary\.md|unfinished\.json|logs/(cp3[^/]+|sdist)\.log"
    r"|coverage\.(html|lcov)"
    rf"|symbols/(\.build-id|[^/]+\.whl\.txt)|{SUPERSEDED}/([^/]+/)?[^/]+\.whl|(first|second|checkout)-build)$"
)


def receipt_path(wheel: Path) -> Path:
    """Where a delivered wheel is on record. It stays with the output folder, wherever a run's reports go."""
    is_in_label_folder = f"{wheel.parent.name}-" in wheel.name.partition("+")[2]
    out = wheel.parents[1] if is_in_label_folder else wheel.parent
    return out / REPORTS / "delivered" / f"{wheel.name}.receipt"


def is_output(text: str, reports: Collection[Path], *, is_file: bool = False) -> bool:
    """`reports` is this run's own folders, which may not hold all their files yet."""
    if text.endswith(f"/{REPORTS}"):
        marks = ("run.json", "logs", "delivered", f"{OF_TESTS}/logs")
        return Path(text) in reports or any(Path(text, mark).exists() for mark in marks)
    if _PARTIAL.search(text) or (text.endswith(".whl") and receipt_path(Path(text)).exists()):
        return True
    if report := _REPORT.search(text):
        folder = Path(text[: report.start()])
        return folder in reports or all((folder / name).exists() for name in _ALWAYS_REPORTED)
    return not is_file and os.path.isdir(text) and _is_all_ours(Path(text))


def _is_all_ours(folder: Path) -> bool:
    """A release, a part of one, or artifacts. Each is written only where there was nothing."""
    marks = (("provenance.intoto.json", "manifest.json", "SHA256SUMS"), ("part.json", "SHA256SUMS"), (ARTIFACTS_MARK,))
    return any(all((folder / name).exists() for name in names) for names in marks)
