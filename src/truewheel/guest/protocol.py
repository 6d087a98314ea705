"""The data that the host and the guest both know. `messages` has the requests and replies that carry it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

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
    # The library that makes GCC quicker, if the root has it.
    allocator: str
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
    # For `truewheel test`: the tag that the wheel may simply be given, if it needs no library to be vendored.
    plain_tag: str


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
