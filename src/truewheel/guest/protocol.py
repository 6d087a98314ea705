"""What the host asks of the guest and what it answers, as JSON files in `paths.CALL`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

REQUEST_FILE = "request.json"
REPLY_FILE = "reply.json"
# Begins a line of output that names the step which follows.
STEP_MARK = "==> truewheel: "
# 2020-01-01: the default SOURCE_DATE_EPOCH, and the age of every source file.
EPOCH = 1577836800
# Of a source, an sdist or a wheel, unpacked.
MOST_FILES = 250_000
MOST_BYTES = 8 << 30
# Stands for a nightly version that only the backend can tell.
VERSION_MARK = "@TRUEWHEEL_VERSION@"
OBSERVATIONS_FILE = "observations.json"
INVENTORY_FILE = "packages.json"
# Within a wheel's .dist-info folder.
SBOM = "sboms/truewheel.cdx.json"
THEIR_LICENCES = "licenses/third-party"


@dataclass(frozen=True)
class Package:
    """An entry of a part's inventory."""

    name: str
    version: str
    purl: str
    sha256: str
    licence: str
    libraries: list[str]
    has_headers: bool


class Flags(TypedDict):
    """Those that go before the project's own, as defaults, and those that go after them, to win."""

    first: list[str]
    last: list[str]


class ForBuild(TypedDict):
    """In a cross build: what the names of the build machine's compilers begin with, and their commands."""

    prefix: str
    c: list[str]
    cxx: list[str]


class CompilerCache(TypedDict):
    program: str
    variables: dict[str, str]


class CxxRuntime(TypedDict):
    platform: str
    # The command that links one for a wheel, and the folders that may hold a whole one.
    link: list[str]
    folders: list[str]


class Wrapper(TypedDict):
    """The compiler wrapper's settings. It is a dict because the wrapper has no time to import a class."""

    drivers: dict[str, str]
    for_build: ForBuild | None
    c: Flags
    cxx: Flags
    link: Flags
    drop: list[str]
    keep_symbols: bool
    line_tables: bool
    time_trace: bool
    mark: str
    records: str
    in_hooks: str
    ccache: CompilerCache | None
    # Files to lock, one of which each call must hold.
    cores: list[str]
    cxx_runtime: CxxRuntime


@dataclass(frozen=True)
class Observation:
    """A finding of the audit that only the sandbox can make."""

    check: str
    file: str
    subject: str
    message: str
    hint: str


@dataclass(frozen=True)
class Linkage:
    """Fill `paths.LINKAGE` for a platform tag. `compiler` is the command for C."""

    platform: str
    compiler: Sequence[str]


@dataclass(frozen=True)
class Install:
    """Make a virtual environment from the wheels in `paths.WHEELS`."""

    venv: str
    with_pip: bool
    # The file of the `installer` package, which installs the others and is then imported from its wheel.
    installer: str
    # The prefix of the Python that the environment is for, which may be a foreign target's.
    python: str


@dataclass(frozen=True)
class Run:
    commands: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Repair:
    folder: str
    strip: bool
    label: str
    command: str


@dataclass(frozen=True)
class Build:
    """Run the hooks, ask the backend what it needs and, if nothing is missing, build."""

    # "wheel"; "metadata", for the wheel's requirements alone; "dependency", for a wheel that is not repaired;
    # "requirements", for those of the backend alone; "sdist"; or "copy", to stop before the hooks.
    goal: str
    # The hooks have run, and the environment now holds what the backend asked for.
    resume: bool
    project: str
    package: str
    variables: dict[str, str]
    assignments: Sequence[Sequence[str]]
    library_folders: Sequence[str]
    hooks: dict[str, str]
    config_settings: dict[str, Any]
    compiler: Wrapper
    # The arguments of `install` in each `startup_*` module that the build's Python is to run.
    startup: dict[str, dict[str, Any]]
    # The fields of a `Repair`.
    repair: dict[str, Any]
    # Further arguments of `sdist.repack`.
    sdist: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Load:
    """Load each module and library of the wheel in `paths.WHEELS`. Its requirements may be in `paths.VENV_TEMPLATE`."""

    python: str
    variables: dict[str, str]
    # Globs of the files that may fail to load.
    waived: Sequence[str]
    may_ask_for_requirements: bool


@dataclass(frozen=True)
class Test:
    """Install the wheel in `paths.WHEELS` and run the project's tests."""

    project: str
    variables: dict[str, str]
    assignments: Sequence[Sequence[str]]
    library_folders: Sequence[str]
    before_test: str
    sources: Sequence[str]
    command: str
    # Commands to run afterwards in the project, by the name of their step.
    afterwards: dict[str, str]


@dataclass(frozen=True)
class Interact:
    """Run a person's command, or a shell, among the trees of an earlier call."""

    folder: str
    variables: dict[str, str]
    assignments: Sequence[Sequence[str]]
    library_folders: Sequence[str]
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


@dataclass(frozen=True)
class Compile:
    """One call of the compiler or the linker."""

    sources: list[str]
    output: str
    start: float
    end: float
    cpu_seconds: float
    peak_memory: int
    failed: bool
    cached: bool
    # It tests what the compiler can do, so that failing is an answer.
    probe: bool
    # Of a failed call only: what it printed, and the extension modules that it would have made.
    messages: str
    modules: list[str]
    # With -ftime-trace: the kind, name, start and end of its slowest headers and templates.
    inside: list[tuple[str, str, float, float]] = field(default_factory=list)


@dataclass
class Reply:
    error: str = ""
    hint: str = ""
    notes: list[str] = field(default_factory=list)
    # What the backend asked for, when the environment lacks any of it.
    backend_requires: list[str] = field(default_factory=list)
    # For the goal "metadata": the wheel's METADATA, and what the backend needs for making an sdist.
    metadata: str = ""
    sdist_requires: list[str] = field(default_factory=list)
    compiles: list[Compile] = field(default_factory=list)
    # What the variables of `environment` were for the backend.
    values: dict[str, str] = field(default_factory=dict)
    # A symbol is undefined, which one of the wheel's requirements may define.
    needs_requirements: bool = False
    loaded: list[str] = field(default_factory=list)
    not_loaded: list[str] = field(default_factory=list)
    change_float_mode: list[str] = field(default_factory=list)
    # Of the command of an `Interact`.
    status: int = 0
