"""What `truewheel.build` returns. These types are public, unlike those of `truewheel.results`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Outcome = Literal["passed", "failed", "cancelled", "interrupted", "planned"]
Severity = Literal["error", "warning", "waived"]


@dataclass(frozen=True, kw_only=True)
class Wheel:
    """A wheel that passed, in the output folder."""

    path: Path
    # All that its name gives, such as `cp312-cp312-manylinux_2_17_x86_64`.
    tags: tuple[str, ...]
    size: int
    sha256: str
    # The files that hold its binaries' debug symbols.
    symbols: tuple[Path, ...]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that the audit found."""

    check: str
    severity: Severity
    # The member of the wheel, if it concerns one.
    file: str
    message: str
    hint: str


@dataclass(frozen=True, kw_only=True)
class PythonResult:
    """What came of loading and testing a wheel on one Python. Only pytest's and unittest's tests are counted."""

    python: str
    ok: bool
    ran_tests: bool
    passed: int
    failed: int
    skipped: int
    failed_tests: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Why a job failed."""

    step: str
    message: str
    excerpt: str
    hint: str


@dataclass(frozen=True, kw_only=True)
class JobResult:
    """What came of the build for one Python."""

    name: str
    python: str
    configs: tuple[str, ...]
    outcome: Outcome
    wheel: Wheel | None = None
    # One for each Python that the wheel was loaded on: several, for an abi3 wheel.
    tests: tuple[PythonResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    failure: Failure | None = None
    # The later jobs that its abi3 wheel stands in for. They have no result of their own.
    serves: tuple[str, ...] = ()
    cached: bool = False
    seconds: float = 0.0
    log: Path | None = None


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    """What came of one call. Its jobs are in the order of their Pythons."""

    jobs: tuple[JobResult, ...] = ()
    # The folder, if any reports were written.
    reports: Path | None = None
    notes: tuple[str, ...] = ()

    @property
    def wheels(self) -> tuple[Wheel, ...]:
        return tuple(job.wheel for job in self.jobs if job.wheel)
