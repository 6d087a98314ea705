"""What the host asks of the guest and what it answers, as JSON files in `paths.CALL`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from .protocol import Backend, Repair, Shell, Steering, Step, Wrapper

Reply = TypeVar("Reply")


@dataclass(frozen=True)
class Request(Generic[Reply]):
    # The module of `tasks` that carries it out.
    task: ClassVar[str]
    # It runs the project's own commands, which may ask the host for files.
    runs_project: ClassVar[bool] = False
    # The module whose `get_ready` does what it can before the request's trees are filled, if any.
    head_start: ClassVar[str] = ""


@dataclass(frozen=True)
class Response(Generic[Reply]):
    reply: Reply | None = None
    error: str = ""
    hint: str = ""
    # At each of some times: the processor seconds that the sandbox had used, and the bytes that it held.
    usage: list[tuple[float, float, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Linkage(Request[None]):
    """Fill `paths.LINKAGE`. `compiler` is the command for C."""

    task = "linkage"
    platform_tag: str
    compiler: Sequence[str]


@dataclass(frozen=True)
class Install(Request[None]):
    """Make a virtual environment from the wheels in `paths.WHEELS`."""

    task = "install"
    venv: str
    with_pip: bool
    # The file of the `installer` package, which installs the others and is then imported from its wheel.
    installer: str
    # The prefix of the Python that the environment is for, which may be a foreign target's.
    python: str
    # That of the same version for the build machine, which makes the environment.
    native_python: str
    system: str


@dataclass(frozen=True)
class Run(Request[None]):
    task = "run"
    commands: Sequence[Sequence[str]]


@dataclass(frozen=True)
class BackendReply:
    # What the backend asks for. Unless this is empty, it has done nothing else.
    requires: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class WheelReply(BackendReply):
    # What the variables of `environment` were for the backend.
    values: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class MetadataReply(BackendReply):
    metadata: str = ""
    sdist_requires: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BackendRequest(Request[Reply]):
    """The first one for a copy of the project prepares it, and runs the hooks. A later one goes on from there."""

    task = "build"
    runs_project = True
    head_start = "backend"
    shell: Shell
    backend: Backend


class Prepare(BackendRequest[BackendReply]):
    """Stop before the hooks."""


class GetRequires(BackendRequest[BackendReply]):
    """Ask for all that the backend requires, installed or not."""


class ReadMetadata(BackendRequest[MetadataReply]):
    pass


class PeekAtMetadata(BackendRequest[MetadataReply]):
    """Without building, and without a trace in the project. The metadata is empty if the backend cannot do that."""


@dataclass(frozen=True)
class BuildSdist(BackendRequest[BackendReply]):
    # Further arguments of `sdist.repack`, for a nightly version.
    nightly: dict[str, str]


@dataclass(frozen=True)
class BuildWheel(BackendRequest[WheelReply]):
    # A requirement's wheel is not repaired.
    repair: Repair | None


@dataclass(frozen=True)
class LoadReply:
    loaded: list[str] = field(default_factory=list)
    # With the reason for each.
    not_loaded: dict[str, str] = field(default_factory=dict)
    change_float_mode: list[str] = field(default_factory=list)
    # A symbol is undefined, which one of the wheel's requirements may define.
    needs_requirements: bool = False


@dataclass(frozen=True)
class Load(Request[LoadReply]):
    """Load each module and library of the wheel in `paths.WHEELS`. Its requirements may be in `paths.VENV_TEMPLATE`."""

    task = "load"
    head_start = "tasks.load"
    # Its prefix.
    python: str
    # Such as 3.14t.
    version: str
    variables: dict[str, str]
    # Globs of the files that may fail to load.
    waived: Sequence[str]
    may_ask_for_requirements: bool
    format: str


@dataclass(frozen=True)
class Test(Request[None]):
    """Install the wheel in `paths.WHEELS` and run the project's tests."""

    task = "test"
    runs_project = True
    head_start = "tasks.test"
    shell: Shell
    before_test: str
    sources: Sequence[str]
    command: str
    # Commands to run afterwards in the project.
    afterwards: dict[Step, str]
    # For a root that has compilers.
    compiler: Wrapper | None
    artifacts: Sequence[str]
    coverage: bool
    steering: Steering | None


@dataclass(frozen=True)
class Symbolize(Request[list[list[str]]]):
    """Name addresses in the wheel in `paths.WHEELS`. Each gets a function and a place, and more where inlined."""

    task = "symbolize"
    # The path that each binary had in the tests, and an offset from where it was loaded.
    frames: Sequence[tuple[str, int]]
    format: str


@dataclass(frozen=True)
class CountLines(Request[dict[str, dict[int, int]]]):
    """Tell how often the tests ran each line of each compiled file, from the counters in `paths.COUNTERS`."""

    task = "count_lines"
    # The command that reads the compiler's counters.
    gcov: Sequence[str]


@dataclass(frozen=True)
class Interact(Request[int]):
    """Run a person's command, or a shell, among the trees of an earlier call. The reply is its exit status."""

    task = "interact"
    shell: Shell
    command: Sequence[str]
    # Its rows and columns; empty for no terminal.
    terminal: Sequence[int]


@dataclass(frozen=True)
class TestEvent:
    """A line of a file in `paths.TEST_REPORTS`. Each run of a test runner writes one file."""

    # Of a test: "started", "passed", "failed", "skipped" or "finished". Of a file: "collecting". Of the run:
    # "collected" or "ended".
    kind: str
    # As the runner shows it.
    name: str
    # A hash of the variables and options that the run began with.
    conditions: int
    time: float
    # The same in every run, whatever its root folder.
    key: str = ""
    # Its names in JUnit's terms.
    group: str = ""
    case: str = ""
    message: str = ""
    details: str = ""
    worker: str = ""
