"""What came of a run."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from truewheel.audit.findings import Finding
from truewheel.errors import Interrupted, TruewheelError
from truewheel.fetch.pins import PinSet
from truewheel.guest.protocol import Compile
from truewheel.plan.jobs import Job
from truewheel.platforms import Libc


class Span(NamedTuple):
    name: str
    start: float
    end: float


@dataclass(frozen=True)
class Failure:
    step: str
    message: str
    excerpt: str
    hint: str
    exit_status: int
    kind: type[TruewheelError] = TruewheelError

    @classmethod
    def of(cls, error: TruewheelError, step: str = "") -> "Failure":
        return cls(step, error.message, error.excerpt, error.hint, error.exit_status, type(error))


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Rebuilt:
    """Why no stored result would do."""

    reason: str


@dataclass(frozen=True)
class Cancelled:
    """It was stopped, or never started, because another job failed."""


@dataclass(frozen=True)
class Shared:
    """The later jobs that its abi3 wheel stands in for."""

    jobs: tuple[str, ...]


@dataclass(frozen=True)
class Contents:
    name: str
    metadata: str
    binaries: tuple[str, ...]

    @property
    def requires_python(self) -> str:
        from email.parser import HeaderParser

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
    # As its runner shows it.
    title: str = ""
    # Of one that failed: the runner's arguments that choose it, with the sandbox's paths.
    selection: tuple[str, ...] = ()


class Usage(NamedTuple):
    """Of one sandbox, at some times: the processor seconds that it had used, and the bytes that it held."""

    samples: tuple[tuple[float, float, int], ...] = ()


class Artifacts(NamedTuple):
    """The files that a job's hooks or tests left."""

    job: str
    # A zip file.
    archive: bytes
    # For files and folders of the sandbox, the path of each within the project's tree.
    origins: dict[str, str]


class Lines(NamedTuple):
    """One file of the project, and how often the tests ran each of its lines that can run."""

    path: str
    text: str
    counts: dict[int, int]


@dataclass(frozen=True)
class PythonResult:
    """Of loading and testing a wheel on one Python."""

    job: str
    python: str
    loaded_on: Libc
    ok: bool = False
    modules: tuple[str, ...] = ()
    # These need a library that the tag leaves to the system, and that the root lacks.
    not_loaded: tuple[str, ...] = ()
    # Nothing, when no tests ran.
    tested_on: Libc | None = None
    # Tests by outcome. Empty when the test program is neither pytest nor unittest.
    counts: Mapping[str, int] = field(default_factory=dict)
    cases: tuple[TestCase, ...] = ()
    # The xdist worker, name, start and end of each test.
    timings: tuple[tuple[str, str, float, float], ...] = ()
    # The native stack of a crash or a timeout that ended the tests.
    stack: str = ""

    @property
    def ran_tests(self) -> bool:
        """A command that is neither pytest nor unittest is itself the test."""
        return self.tested_on is not None and set(self.counts) != {"skipped"} and not self.loaded_nothing

    @property
    def loaded_nothing(self) -> bool:
        """It has modules or libraries, and none of them could be loaded."""
        return bool(self.not_loaded) and not self.modules

    def describe(self) -> str:
        if self.loaded_nothing:
            return f"not tested: nothing in it could be loaded on {self.loaded_on}"
        if not self.tested_on and self.not_loaded:
            return f"no tests; {len(self.not_loaded)} of {len(self.not_loaded) + len(self.modules)} modules not loaded"
        if not self.tested_on and self.ok and not self.modules:
            return "no tests; nothing to load"
        if not self.tested_on:
            return f"no tests; {'loaded' if self.ok else 'not loaded'} on {self.loaded_on}"
        if self.ok and not self.ran_tests:
            return f"no test ran; {self.counts['skipped']} skipped on {self.tested_on}"
        kinds = [kind for kind in ("passed", "failed", "skipped") if self.counts.get(kind)]
        counts = ", ".join(f"{self.counts[kind]} {kind}" for kind in kinds) or ("passed" if self.ok else "failed")
        return f"{counts} on {self.tested_on}"


_Left = Contents | Artifacts | Lines
Event = Span | Usage | Rebuilt | Note | Compile | _Left | Finding | Shared | PythonResult | Failure | Cancelled
_E = TypeVar("_E")


@dataclass(frozen=True)
class JobResult:
    job: Job
    log: Path
    events: tuple[Event, ...] = ()
    wheel: Wheel | None = None
    # Those that it asked for.
    pins: PinSet = field(default_factory=PinSet)
    # Its failure does not fail the run.
    may_fail: bool = False

    def all(self, kind: type[_E]) -> list[_E]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def steps(self) -> list[Span]:
        return self.all(Span)

    @property
    def compiles(self) -> list[Compile]:
        return [call for call in self.all(Compile) if not call.generator]

    @property
    def findings(self) -> list[Finding]:
        return self.all(Finding)

    @property
    def pythons(self) -> list[PythonResult]:
        return self.all(PythonResult)

    @property
    def failure(self) -> Failure | None:
        return next(iter(self.all(Failure)), None)

    @property
    def serves(self) -> list[str]:
        return [name for shared in self.all(Shared) for name in shared.jobs]

    @property
    def excused(self) -> list[str]:
        """Those of the jobs that it serves which failed, and were allowed to."""
        return [it.job for it in self.pythons[: -1 if self.failure else None] if not it.ok]

    @property
    def cached(self) -> bool:
        return any(step.name == "restore" for step in self.steps)

    @property
    def rebuilt_because(self) -> str:
        return "".join(it.reason for it in self.all(Rebuilt))

    @property
    def reuse(self) -> str:
        if self.cached:
            return "cached: nothing changed since it passed"
        return self.rebuilt_because and f"built because {self.rebuilt_because}"

    @property
    def verdict(self) -> str:
        """Its outcome, for people."""
        if self.outcome == "passed" and any(it.loaded_nothing for it in self.pythons):
            return "built, but not loaded"
        if self.outcome == "passed" and any(it.tested_on and not it.ran_tests for it in self.pythons):
            return "built, but no test ran"
        return self.reuse if self.cached else self.outcome

    @property
    def seconds(self) -> float:
        return self.steps[-1].end - self.steps[0].start if self.steps else 0.0

    @property
    def outcome(self) -> str:
        if self.failure is None:
            return "cancelled" if self.all(Cancelled) else "passed"
        if self.failure.exit_status == Interrupted.exit_status:
            return "interrupted"
        return "allowed failure" if self.may_fail else "failed"

    def shifted(self, by: float) -> "JobResult":
        """As a clock that is so many seconds ahead would have recorded it."""

        def shift(event: Event) -> Event:
            if isinstance(event, PythonResult):
                return replace(event, timings=tuple((lane, it, a + by, b + by) for lane, it, a, b in event.timings))
            if isinstance(event, Usage):
                return Usage(tuple((moment + by, cpu, memory) for moment, cpu, memory in event.samples))
            if isinstance(event, Compile):
                return replace(event, start=event.start + by, end=event.end + by)
            return Span(event.name, event.start + by, event.end + by) if isinstance(event, Span) else event

        return replace(self, events=tuple(map(shift, self.events)))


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
    # For each job that failed: commands that run it again and that open its sandbox, by what each is for.
    advice: dict[str, dict[str, str]] = field(default_factory=dict)
    # truewheel's own.
    steps: list[Span] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    # The folder that the paths of artifacts and of coverage are to fit. An sdist has none.
    tree: Path | None = None

    def finish(self, step: str) -> None:
        self.steps.append(Span(step, self.start + self.seconds, time.time()))

    @property
    def seconds(self) -> float:
        return self.steps[-1].end - self.start if self.steps else 0.0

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
