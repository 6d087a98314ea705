"""What the host asks of the guest and what it answers, as JSON files in `paths.CALL`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypedDict, TypeVar

REQUEST_FILE = "request.json"
REPLY_FILE = "reply.json"
# The guest's output is the only live channel, so an event travels in it as this, a step's name and a newline.
EVENT_MARK = b"\0truewheel:"
# The same for `SERVICE/SUBJECT`. A pipe keeps a line of this length whole.
ASK_MARK = EVENT_MARK + b"?"
LONGEST_ASK = 4096
# The ask with which a sandbox that was started early waits for its turn.
READY = "ready"
# It begins the line before the stacks that a timeout shows.
STUCK = "When the time was up,"
# What follows a repository's address in git's first request.
GIT_GREETING = "/info/refs?service=git-upload-pack"
# 2020-01-01: the default SOURCE_DATE_EPOCH, and the age of every committed file.
EPOCH = 1577836800
# Of a source, an sdist or a wheel, unpacked.
MOST_FILES = 250_000
MOST_BYTES = 8 << 30
# Stands for a nightly version that only the backend can tell.
VERSION_MARK = "@TRUEWHEEL_VERSION@"
OBSERVATIONS_FILE = "observations.json"
INVENTORY_FILE = "packages.json"
# Among a recipe's sources: the version, package URL and SHA-256 of each.
RECIPE_PINS = "pins.json"
# The files of `hooks` that run in the tests' own Pythons, by the names that they have there after `_truewheel_`.
TEST_HOOKS = {
    "startup_tests": "tests",
    "tests_recorder": "recorder",
    "tests_pytest": "pytest",
    "tests_unittest": "unittest",
    "tests_steering": "steering",
}
# Within a wheel's .dist-info folder.
SBOM = "sboms/truewheel.cdx.json"
THEIR_LICENCES = "licenses/third-party"

Step = Literal[
    "start", "restore", "provision", "prepare", "before-all", "before-build", "build", "repair", "audit", "load",
    "before-test", "test", "after-test", "nox", "deliver",
]  # fmt: skip
Reply = TypeVar("Reply")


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


class AnswerHead(TypedDict):
    """A line of the guest's input. A body of `size` bytes follows it."""

    # The others come unasked: what a person types, of which an empty one is the last, and the end of the job's time.
    kind: Literal["answer", "input", "timeout"]
    status: int
    size: int
    headers: dict[str, str]


class ProxySetup(TypedDict):
    """The certificate that the sandbox is to trust, and the job's `download-hosts`."""

    authority: str
    hosts: list[str]


class GitRefs(TypedDict):
    """Of a repository. What an annotated tag points to has the tag's name and `^{}`."""

    ids: dict[str, str]
    # The ref that HEAD stands for, if any.
    head: str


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
    folder: str
    # It stands for the content of the `fixed` folders, which hold the compilers and the system's headers.
    key: str
    fixed: list[str]
    # The library that tells what a compiler reads.
    tracer: str
    # Not where a command may hold a secret.
    keeps_commands: bool


class CxxRuntime(TypedDict):
    """All of it, keys included, is hashed into the name of a wheel's own runtime."""

    # The tag.
    platform: str
    # The command that links one for a wheel, and the folders that may hold a whole one.
    link: list[str]
    folders: list[str]


class OtherCompiler(TypedDict):
    """That of a language besides C and C++."""

    driver: str
    flags: Flags
    link: Flags


class Rust(TypedDict):
    # Of its part.
    folder: str
    target: str
    flags: Flags
    # The level that replaces cargo's default, if any.
    level: str
    # The command that links build scripts and macros.
    host_linker: list[str]
    # The `languages` setting names its version, which then wins over the project's.
    is_named: bool


class Wrapper(TypedDict):
    """The compiler wrapper's settings. It is a dict because the wrapper has no time to import a class."""

    drivers: dict[str, str]
    for_build: ForBuild | None
    c: Flags
    cxx: Flags
    link: Flags
    # By the name of each language that the job uses.
    others: dict[str, OtherCompiler]
    drop: list[str]
    keep_symbols: bool
    # The folder for the notes of a build for coverage, or none.
    counters: str
    line_tables: bool
    time_trace: bool
    mark: str
    records: str
    in_hooks: str
    cache: CompilerCache | None
    # Files to lock, one of which each call must hold.
    cores: list[str]
    cxx_runtime: CxxRuntime | None
    triplet: str
    # The module of `wrapper` that adapts each call to the target, if any.
    dialect: str
    rust: Rust | None


@dataclass(frozen=True)
class Observation:
    """A finding of the audit that only the sandbox can make."""

    check: str
    file: str
    subject: str
    message: str
    hint: str
    warning: bool = False


class CrossTarget(TypedDict):
    machine: str
    multiarch: str
    libc: str
    byte_order: Literal["little", "big"]
    elf_machine: int
    # Of the target's Python, and of the build's environment with that Python.
    prefix: str
    target_venv: str


class Repair(TypedDict):
    folder: str
    strip: bool
    label: str
    command: str
    # The package of `formats` for its binaries.
    format: str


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


class Shell(TypedDict):
    """Where a project's own commands run, and with what."""

    folder: str
    variables: dict[str, str]
    # The host's own, which win over those.
    passed: dict[str, str]
    # Names, and shell words for their values.
    assignments: Sequence[Sequence[str]]
    library_folders: Sequence[str]
    # The module of `systems` for the Python of its environment.
    system: str


class Backend(TypedDict):
    """How to call a project's build backend."""

    package: str
    # Its module, unless that is a file of the project's.
    module: str
    hooks: dict[Step, str]
    config_settings: dict[str, Any]
    compiler: Wrapper
    cross: CrossTarget | None
    # The target's, for the requirements that the backend asks for.
    markers: dict[str, str]
    # For the sources of one extension of setuptools.
    workers: int
    artifacts: Sequence[str]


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


class Steering(TypedDict):
    """What `truewheel test` asks of the project's test runner."""

    # Those that name the project's files are as the sandbox has them.
    arguments: Sequence[str]
    # The command names neither pytest nor unittest, so any Python that it starts may be the runner.
    is_unnamed: bool
    # The rows and columns of the person's terminal, if there is one.
    terminal: Sequence[int]
    takes_input: bool
    # The command that starts gdb, if it is wanted.
    debugger: Sequence[str]
    is_emulated: bool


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


@dataclass(frozen=True)
class Compile:
    """One call of a compiler, linker or generator. A backend request leaves a list of them in `paths.COMPILE_LIST`."""

    sources: list[str]
    output: str
    start: float
    end: float
    cpu_seconds: float
    peak_memory: int
    failed: bool = False
    cached: bool = False
    # It tests what the compiler can do, so that failing is an answer.
    probe: bool = False
    # Of a failed call only: what it printed, and the extension modules that it would have made.
    messages: str = ""
    modules: list[str] = field(default_factory=list)
    # With -ftime-trace: the kind, name, start and end of its slowest headers and templates.
    inside: list[tuple[str, str, float, float]] = field(default_factory=list)
    # Why the cache did not have it, if that was asked.
    miss: str = ""
    # The program that it ran, if that makes sources and not code, as Cython does.
    generator: str = ""
