"""Every setting. This model drives parsing, stacking, the JSON schema and the reference in the docs."""

from dataclasses import dataclass, field, fields
from typing import Any

from truewheel.languages import DETECTED, OPTIONAL
from truewheel.languages.compilers import DEFAULT_COMPILER
from truewheel.platforms import ARCHITECTURES, BUILD_MACHINE, FAMILIES, LIBC_VERSIONS
from truewheel.settings import kinds
from truewheel.settings.kinds import Assignment, Kind

_CPUS = dict.fromkeys(cpu for target in ARCHITECTURES.values() for cpu in target.cpus)


@dataclass(frozen=True)
class Key:
    kind: Kind
    meaning: str


def _setting(kind: Kind, meaning: str, default: object = ()) -> Any:
    metadata = {"key": Key(kind, meaning)}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    python: tuple[str, ...] = _setting(
        kinds.PYTHONS, 'Chooses the Pythons to build for. `"all"` stands for each one that the project supports.'
    )
    build: tuple[str, ...] = _setting(
        kinds.SELECTORS,
        "Limits `all` to the builds that match one of cibuildwheel's patterns, such as `cp31?-*`.",
        ("*",),
    )
    skip: tuple[str, ...] = _setting(kinds.SELECTORS, "Leaves the builds that match these patterns out of `all`.")
    label: tuple[str, ...] = _setting(
        kinds.LABEL, "Gives the wheel a local version, such as `1.0+avx2`, and an output folder of its own."
    )

    toolchain: str = _setting(
        kinds.TOOLCHAIN,
        'Chooses the compiler: `"gcc"` or `"clang"`, a version such as `"gcc=13"`, or a spec in `toolchains/`.',
        DEFAULT_COMPILER.name,
    )
    languages: tuple[str, ...] = _setting(
        kinds.languages((DETECTED, *OPTIONAL)),
        'Names the languages besides C and C++, each with an optional version, as in `"rust=1.94"`. `[]` means none.',
        (DETECTED,),
    )
    system: str = _setting(kinds.one_of(FAMILIES), "Chooses the system that the wheel runs on.", BUILD_MACHINE.family)
    target: str = _setting(
        kinds.one_of(ARCHITECTURES), "Chooses the architecture that the wheel runs on.", BUILD_MACHINE.arch.name
    )
    glibc: str = _setting(
        kinds.one_of(LIBC_VERSIONS),
        "Sets the oldest glibc that the wheel runs on, and so its manylinux tag.",
        LIBC_VERSIONS[0],
    )
    older_tags: bool = _setting(
        kinds.BOOLEAN, "Also tags the wheel for any older glibc that has all its symbols, as auditwheel does.", False
    )
    cpu: str = _setting(
        kinds.one_of(_CPUS),
        "Chooses the instruction set. Give the wheel a `label` unless this is the baseline.",
        "baseline",
    )
    optimization: str = _setting(
        kinds.one_of("0123sg"), "Sets the `-O` level. A project's own `-O` flag wins, unless this is `0` or `g`.", "3"
    )
    debug_info: bool = _setting(kinds.BOOLEAN, "Compiles with `-g`.", False)
    assertions: bool = _setting(kinds.BOOLEAN, "Undefines `NDEBUG`, even if the backend defines it.", False)
    strip: bool = _setting(
        kinds.BOOLEAN, "Strips the binaries. When this is false, the backend cannot strip them either.", True
    )
    cflags: tuple[str, ...] = _setting(kinds.FLAGS, "Adds flags for C, after the project's own.")
    cxxflags: tuple[str, ...] = _setting(kinds.FLAGS, "Adds flags for C++, after the project's own.")
    fflags: tuple[str, ...] = _setting(kinds.FLAGS, "Adds flags for Fortran, after the project's own.")
    cudaflags: tuple[str, ...] = _setting(kinds.FLAGS, "Adds flags for nvcc, after the project's own.")
    ldflags: tuple[str, ...] = _setting(kinds.FLAGS, "Adds flags for linking, after the project's own.")
    drop_flags: tuple[str, ...] = _setting(
        kinds.FLAGS, "Removes these from the project's own flags. A final `*` matches any ending."
    )
    sanitizers: tuple[str, ...] = _setting(
        kinds.SANITIZERS, "Compiles with these sanitizers, and loads their libraries for the tests."
    )
    coverage: bool = _setting(
        kinds.BOOLEAN, "Counts the lines of C, C++, Fortran and Python that the tests reach, and reports them.", False
    )
    time_trace: bool = _setting(
        kinds.BOOLEAN, "Adds Clang's `-ftime-trace` to the profile. The compiler cache is then not used.", False
    )
    parallel_compile: bool = _setting(
        kinds.BOOLEAN, "Lets setuptools compile the sources of one extension in parallel.", True
    )

    system_packages: tuple[str, ...] = _setting(
        kinds.PACKAGES, "Installs libraries for the target. Those that the wheel needs are vendored into it."
    )
    header_packages: tuple[str, ...] = _setting(
        kinds.PACKAGES, "Installs header-only libraries, which are the same for every target."
    )
    build_tools: tuple[str, ...] = _setting(kinds.PACKAGES, "Installs programs that the build runs, such as `swig`.")
    build_requires: tuple[str, ...] = _setting(
        kinds.REQUIREMENTS, "Installs Python packages for the hooks and the build, besides `build-system.requires`."
    )
    download_hosts: tuple[str, ...] = _setting(
        kinds.HOSTS, "Lets the build download from these hosts, each with an optional port. Its files are pinned."
    )

    include_ignored: tuple[str, ...] = _setting(
        kinds.PATHS, "Copies these files, folders or globs even if git ignores them or they look like build output."
    )
    environment: tuple[Assignment, ...] = _setting(
        kinds.ENVIRONMENT,
        "Sets variables for the build and the tests. `$NAME` and `$(...)` are evaluated in the sandbox.",
    )
    environment_pass: tuple[str, ...] = _setting(
        kinds.VARIABLES, "Passes these variables of this machine to the build and the tests. No record holds a value."
    )
    before_all: str = _setting(kinds.COMMAND, "This command runs first, in each job's copy of the project.", "")
    before_build: str = _setting(kinds.COMMAND, "This command runs after `before-all`, before the backend builds.", "")
    config_settings: dict[str, str | list[str]] = _setting(
        kinds.CONFIG_SETTINGS, "These settings are passed to the build backend.", {}
    )
    repair_wheel_command: str = _setting(
        kinds.COMMAND,
        "This command replaces the call of auditwheel. It reads `{wheel}` and writes into `{dest_dir}`.",
        "",
    )
    optional_modules: tuple[str, ...] = _setting(
        kinds.NAMES, "Names the extension modules that may fail to compile without failing the job."
    )
    waive: tuple[str, ...] = _setting(
        kinds.WAIVERS, "Accepts findings of the audit. Each entry is `CHECK` or `CHECK:GLOB`."
    )

    test_command: str = _setting(kinds.COMMAND, "This command tests the installed wheel. Without it, no tests run.", "")
    before_test: str = _setting(
        kinds.COMMAND, "This command runs in the tests' sandbox before the wheel is installed.", ""
    )
    test_requires: tuple[str, ...] = _setting(
        kinds.REQUIREMENTS, "Installs Python packages for the tests. `-r FILE` reads them from a file."
    )
    test_extras: tuple[str, ...] = _setting(kinds.NAMES, "Installs these extras of the wheel for the tests.")
    test_groups: tuple[str, ...] = _setting(kinds.NAMES, "Installs these dependency groups for the tests.")
    test_tools: tuple[str, ...] = _setting(kinds.PACKAGES, "Installs programs and libraries for the tests.")
    test_with_compilers: bool = _setting(
        kinds.BOOLEAN,
        "Gives the tests the build's compilers and tools from the start.",
        False,
    )
    test_sources: tuple[str, ...] = _setting(
        kinds.PATHS, "Copies these files into the otherwise empty folder where the tests run."
    )
    test_environment: tuple[Assignment, ...] = _setting(kinds.ENVIRONMENT, "Sets more variables for the tests alone.")
    test_skip: tuple[str, ...] = _setting(kinds.SELECTORS, "Skips the tests of the builds that match these patterns.")
    after_test: str = _setting(
        kinds.COMMAND, "This command runs after the tests, in their environment and in `{project}`.", ""
    )
    nox_sessions: tuple[str, ...] = _setting(
        kinds.SESSIONS, "These nox sessions run last, in the tests' environment. What they install is pinned."
    )
    artifacts: tuple[str, ...] = _setting(
        kinds.GLOBS, "Copies the files that match these globs, which tests and hooks leave, to the reports."
    )
    timeout: int = _setting(
        kinds.DURATION, "Limits the time that a job may spend in the sandbox. `0` means no limit.", 0
    )
    memory_limit: int = _setting(
        kinds.SIZE, "Limits the memory that a job's processes may hold together. `0` means no limit.", 0
    )


KEYS: dict[str, Key] = {item.name.replace("_", "-"): item.metadata["key"] for item in fields(Settings)}
# These describe a layer and do not stack.
LAYER_KEYS = {
    "description": Key(kinds.TEXT, "Describes the config in one line, which `truewheel configs` shows."),
    "extends": Key(kinds.CONFIGS, "Applies these configs first. Each is a name, or a path relative to this file."),
}


def attribute(key: str) -> str:
    return key.replace("-", "_")


def as_table(settings: Settings) -> dict[str, Any]:
    return {key: getattr(settings, attribute(key)) for key in KEYS}
