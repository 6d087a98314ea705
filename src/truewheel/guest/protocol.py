"""What the host asks of the guest and what it answers, as JSON files in `paths.CALL`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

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
    # See `compiler.command`.
    compiler: dict[str, Any]
    # The arguments of `install` in each `startup_*` module that the build's Python is to run.
    startup: dict[str, dict[str, Any]]
    # The fields of a `Repair`.
    repair: dict[str, Any]
    # Further arguments of `sdist.repack`.
    sdist: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Load:
    """Load each extension module of the wheel in `paths.WHEELS`."""

    python: str
    variables: dict[str, str]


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
    loaded: list[str] = field(default_factory=list)
    not_loaded: list[str] = field(default_factory=list)
    change_float_mode: list[str] = field(default_factory=list)
    # Of the command of an `Interact`.
    status: int = 0
