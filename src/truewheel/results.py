"""What came of a run."""

import time
from dataclasses import dataclass, field
from email.parser import HeaderParser
from pathlib import Path

from truewheel.audit.findings import Finding
from truewheel.errors import Interrupted, TruewheelError
from truewheel.fetch.pins import Answers
from truewheel.guest.protocol import Compile
from truewheel.plan.jobs import Job


@dataclass(frozen=True)
class Failure:
    step: str
    message: str
    excerpt: str
    hint: str
    exit_status: int

    @classmethod
    def of(cls, error: TruewheelError, step: str = "") -> "Failure":
        return cls(step, error.message, error.excerpt, error.hint, error.exit_status)


@dataclass(frozen=True)
class Contents:
    name: str
    metadata: str
    binaries: tuple[str, ...]

    @property
    def requires_python(self) -> str:
        return HeaderParser().parsestr(self.metadata).get("Requires-Python", "")


@dataclass(frozen=True)
class Wheel:
    path: Path
    tag: str
    size: int
    sha256: str
    # The debug symbols of its binaries.
    symbols: tuple[Path, ...] = ()


@dataclass(frozen=True)
class TestCase:
    group: str
    name: str
    # "passed", "failed" or "skipped"
    outcome: str
    seconds: float
    message: str
    details: str


@dataclass
class Check:
    """Loading and testing a wheel on one Python."""

    python: str
    loaded_glibc: str
    ok: bool = False
    modules: list[str] = field(default_factory=list)
    # These need a library that the tag leaves to the system, and that the root lacks.
    not_loaded: list[str] = field(default_factory=list)
    # Empty when no tests ran.
    tested_glibc: str = ""
    # Tests by outcome. Empty when the test program is neither pytest nor unittest.
    counts: dict[str, int] = field(default_factory=dict)
    cases: list[TestCase] = field(default_factory=list)
    # The xdist worker, name, start and end of each test that pytest ran.
    timings: list[tuple[str, str, float, float]] = field(default_factory=list)

    @property
    def ran_tests(self) -> bool:
        """A command that is neither pytest nor unittest is itself the test."""
        return bool(self.tested_glibc) and set(self.counts) != {"skipped"}

    def describe(self) -> str:
        if not self.tested_glibc and self.not_loaded:
            return f"no tests; {len(self.not_loaded)} of {len(self.not_loaded) + len(self.modules)} modules not loaded"
        if not self.tested_glibc and self.ok and not self.modules:
            return "no tests; nothing to load"
        if not self.tested_glibc:
            return f"no tests; {'loaded' if self.ok else 'not loaded'} on glibc {self.loaded_glibc}"
        if self.ok and not self.ran_tests:
            return f"no test ran; {self.counts['skipped']} skipped on glibc {self.tested_glibc}"
        kinds = [kind for kind in ("passed", "failed", "skipped") if self.counts.get(kind)]
        counts = ", ".join(f"{self.counts[kind]} {kind}" for kind in kinds) or ("passed" if self.ok else "failed")
        return f"{counts} on glibc {self.tested_glibc}"


@dataclass
class JobResult:
    job: Job
    log: Path
    wheel: Wheel | None = None
    contents: Contents | None = None
    failure: Failure | None = None
    checks: list[Check] = field(default_factory=list)
    # The name, start and end of each step.
    steps: list[tuple[str, float, float]] = field(default_factory=list)
    compiles: list[Compile] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # It came from the store. Otherwise, what stood in the way.
    cached: bool = False
    rebuilt_because: str = ""
    # Its failure does not fail the run.
    may_fail: bool = False
    # It was stopped, or never started, because another job failed.
    cancelled: bool = False
    # The later jobs that its abi3 wheel stands in for.
    serves: list[str] = field(default_factory=list)
    # Those of them that failed, and were allowed to.
    excused: list[str] = field(default_factory=list)
    # The pins that it was built with, once it has passed.
    answers: Answers | None = None
    # Commands that run it again, and that open its sandbox.
    advice: list[str] = field(default_factory=list)

    @property
    def reuse(self) -> str:
        if self.cached:
            return "cached: nothing changed since it passed"
        return self.rebuilt_because and f"built because {self.rebuilt_because}"

    @property
    def verdict(self) -> str:
        """Its outcome, for people."""
        if self.outcome == "passed" and any(check.tested_glibc and not check.ran_tests for check in self.checks):
            return "built, but no test ran"
        return self.reuse if self.cached else self.outcome

    @property
    def seconds(self) -> float:
        return self.steps[-1][2] - self.steps[0][1] if self.steps else 0.0

    @property
    def outcome(self) -> str:
        if self.failure is None:
            return "cancelled" if self.cancelled else "passed"
        if self.failure.exit_status == Interrupted.exit_status:
            return "interrupted"
        return "allowed failure" if self.may_fail else "failed"


@dataclass(frozen=True)
class Sample:
    """The whole machine, from this time to the next sample's."""

    time: float
    busy_cores: float
    memory: int


@dataclass
class Run:
    source: str
    reports: Path
    start: float = 0.0
    cores: int = 1
    # Empty when none was needed.
    sandbox: str = ""
    jobs: list[JobResult] = field(default_factory=list)
    # Cells of a matrix that only a CI service can run.
    not_run: list[str] = field(default_factory=list)
    # What stopped the run before any job.
    failure: Failure | None = None
    # The name, start and end of each of truewheel's own steps.
    steps: list[tuple[str, float, float]] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    def finish(self, step: str) -> None:
        self.steps.append((step, self.start + self.seconds, time.time()))

    @property
    def seconds(self) -> float:
        return self.steps[-1][2] - self.start if self.steps else 0.0

    @property
    def exit_status(self) -> int:
        failures = filter(
            None, [self.failure, *(result.failure for result in self.jobs if result.outcome != "allowed failure")]
        )
        return max((failure.exit_status for failure in failures), default=0)

    def outcomes(self) -> dict[str, str]:
        """By the name of each job or cell."""
        ran = {name: result.outcome for result in self.jobs for name in (result.job.name, *result.serves)}
        excused = {name: "allowed failure" for result in self.jobs for name in result.excused}
        return ran | excused | dict.fromkeys(self.not_run, "not run")
