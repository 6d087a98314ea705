"""What a pipeline is made from, and the parts that both services' pipelines have."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from truewheel.ci.cells import Cell
from truewheel.ci.matrix import Matrix
from truewheel.plan.arguments import shown
from truewheel.source.project import Project

# For the wheels and reports of an ordinary pipeline, and the reports of a release.
OUT = "wheelhouse"
PARTS = "parts"
DIST = "dist"
# The folder for the jobs of a release that have no checkout, the archive in it, and the one within that.
HANDOVER = "handover"
SOURCES = "sources.tar"
FOR_TESTS = ".for-tests.tar"
_HOST_PYTHON = "3.12"

System = Literal["linux", "macos", "windows"]


@dataclass(frozen=True)
class Release:
    """What the policy says of the pipeline."""

    triggers: Sequence[str]
    tag_prefix: str | None
    # Without a prefix, a tag's version may follow one of these names and one of these characters.
    tag_names: Sequence[str]
    tag_separators: str
    environment: str
    trial_upload: bool
    trial_environment: str
    github_release: bool


@dataclass(frozen=True)
class Pipeline:
    """The current folder must be the top of the repository."""

    service: str
    matrix: Matrix
    project: Project
    cells: Sequence[Cell]
    # As `--source` gave it.
    source: Path | None
    locked: bool
    release: Release | None
    # What `pip install` is given.
    requirement: str = ""
    fingerprint: str = ""

    @property
    def python(self) -> str:
        """A matrix that names none means the running one."""
        return _HOST_PYTHON if self.matrix.cross.pythons else f"3.{sys.version_info.minor}"

    @property
    def reference(self) -> str:
        matrix = self.matrix
        return matrix.reference if matrix.reference == matrix.path.stem else shown(matrix.path)

    @property
    def where(self) -> list[str]:
        """The arguments that lead a command of `truewheel ci` to the matrix."""
        return [self.reference, *(["--source", shown(self.source)] if self.source else [])]

    @property
    def locking(self) -> list[str]:
        return ["--locked"] if self.locked else []

    @property
    def command(self) -> str:
        kind = ["--release"] if self.release else []
        return shlex.join(["truewheel", "ci", "export", self.service, *self.where, *self.locking, *kind])

    @property
    def may_rehearse(self) -> bool:
        return self.release is not None and "manual" in self.release.triggers

    @property
    def has_handover(self) -> bool:
        """Some jobs of a release run where truewheel does not, and need the sources."""
        return any(cell.handover or cell.is_retested for cell in self.cells)

    @property
    def installs_from_checkout(self) -> bool:
        return "://" not in self.requirement


@dataclass(frozen=True)
class Step:
    name: str
    # One command, for PowerShell on Windows and for bash elsewhere.
    run: str
    # Where it runs, from the job's folder.
    folder: str = "."
    # It runs the project's code, so it gets the matrix's secrets.
    builds: bool = False


@dataclass(frozen=True)
class Row:
    """One job of a batch."""

    name: str
    # Without any labels, the service's default for this platform and architecture.
    runs_on: tuple[str, ...]
    platform: str
    arch: str
    may_fail: bool
    # CELL is always one of them. Their values are truewheel's own, so they need no quoting.
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Batch:
    """Jobs that differ only in their rows. They are written once, which keeps a large matrix's file small."""

    # "hermetic", "retest", or the platform's table in cibuildwheel's options.
    kind: str
    system: System
    steps: tuple[Step, ...]
    # For the step that builds. Their values are the user's text.
    settings: Mapping[str, str] = field(default_factory=dict)
    tools: frozenset[str] = frozenset()
    # The limit of a job, or 0 for the service's.
    minutes: int = 0

    @property
    def is_hermetic(self) -> bool:
        return self.kind == "hermetic"


def row_of(unit: Sequence[Cell], **variables: str) -> Row:
    first = unit[0]
    name = first.name if len(unit) == 1 else f"{first.name} and {len(unit) - 1} more"
    may_fail = all(cell.may_fail for cell in unit)
    return Row(name, first.runs_on, first.platform, first.builds[0].arch, may_fail, {"CELL": first.name, **variables})
