"""Every setting. This model drives parsing, stacking, the JSON schema and the reference in the docs."""

from dataclasses import dataclass, field, fields
from typing import Any

from truewheel.compilers import COMPILERS
from truewheel.settings import kinds
from truewheel.settings.kinds import Assignment, Kind
from truewheel.targets import BUILD_MACHINE, GLIBCS, TARGETS

_CPUS = dict.fromkeys(cpu for target in TARGETS.values() for cpu in target.cpus)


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
    python: tuple[str, ...] = _setting(kinds.PYTHONS, 'The Pythons to build for, or `"all"`.')
    build: tuple[str, ...] = _setting(kinds.SELECTORS, "What `all` includes, as in `cp31?-*`.", ("*",))
    skip: tuple[str, ...] = _setting(kinds.SELECTORS, "What `all` leaves out.")
    label: tuple[str, ...] = _setting(kinds.LABEL, "Gives the wheel a local version and a folder of its own.")

    toolchain: str = _setting(kinds.one_of(COMPILERS), "The locked compiler.", "gcc")
    target: str = _setting(kinds.one_of(TARGETS), "The architecture of the wheel.", BUILD_MACHINE.name)
    glibc: str = _setting(kinds.one_of(GLIBCS), "The oldest glibc that the wheel runs on.", GLIBCS[0])
    cpu: str = _setting(kinds.one_of(_CPUS), "The instruction set. Give any but the baseline a `label`.", "baseline")
    optimization: str = _setting(
        kinds.one_of("0123sg"), "The `-O` level. A project's own `-O` flag wins, except over `0` and `g`.", "3"
    )
    debug_info: bool = _setting(kinds.BOOLEAN, "Compile with `-g`.", False)
    assertions: bool = _setting(kinds.BOOLEAN, "Undefine `NDEBUG`, whatever the backend says.", False)
    strip: bool = _setting(kinds.BOOLEAN, "Strip the binaries. When false, the backend cannot strip them either.", True)
    cflags: tuple[str, ...] = _setting(kinds.FLAGS, "Flags for C, after the project's own.")
    cxxflags: tuple[str, ...] = _setting(kinds.FLAGS, "Flags for C++, after the project's own.")
    ldflags: tuple[str, ...] = _setting(kinds.FLAGS, "Flags for linking, after the project's own.")
    drop_flags: tuple[str, ...] = _setting(
        kinds.FLAGS, "The project's own flags to leave out. A final `*` matches any rest."
    )
    sanitizers: tuple[str, ...] = _setting(kinds.SANITIZERS, "Compiled in, and loaded for the tests.")
    time_trace: bool = _setting(
        kinds.BOOLEAN, "Add Clang's `-ftime-trace` to the profile. Files are not cached.", False
    )
    parallel_compile: bool = _setting(
        kinds.BOOLEAN, "Let setuptools compile the sources of one extension side by side.", True
    )

    system_packages: tuple[str, ...] = _setting(kinds.PACKAGES, "Libraries for the target, vendored into the wheel.")
    header_packages: tuple[str, ...] = _setting(kinds.PACKAGES, "Header-only libraries, the same for every target.")
    build_tools: tuple[str, ...] = _setting(kinds.PACKAGES, "Programs for the build.")
    build_requires: tuple[str, ...] = _setting(
        kinds.REQUIREMENTS, "Python packages for the hooks and the build, beside `build-system.requires`."
    )

    include_ignored: tuple[str, ...] = _setting(
        kinds.PATHS, "Files, folders or globs to copy although git ignores them or they look like build output."
    )
    environment: tuple[Assignment, ...] = _setting(
        kinds.ENVIRONMENT, "Variables for the build and the tests. `$NAME` and `$(...)` are evaluated in the sandbox."
    )
    before_all: str = _setting(kinds.COMMAND, "Runs first, in each job's copy of the project.", "")
    before_build: str = _setting(kinds.COMMAND, "Runs after `before-all`.", "")
    config_settings: dict[str, str | list[str]] = _setting(kinds.CONFIG_SETTINGS, "Passed to the build backend.", {})
    repair_wheel_command: str = _setting(
        kinds.COMMAND, "Replaces the call of auditwheel. It reads `{wheel}` and writes into `{dest_dir}`.", ""
    )
    optional_modules: tuple[str, ...] = _setting(kinds.NAMES, "Extension modules that may fail to compile.")
    waive: tuple[str, ...] = _setting(kinds.WAIVERS, "Findings of the audit to accept: `CHECK` or `CHECK:GLOB`.")

    test_command: str = _setting(kinds.COMMAND, "Tests the installed wheel. Without it no tests run.", "")
    before_test: str = _setting(kinds.COMMAND, "Runs in the test root before the wheel is installed.", "")
    test_requires: tuple[str, ...] = _setting(kinds.REQUIREMENTS, "Python packages for the tests; `-r FILE` works.")
    test_extras: tuple[str, ...] = _setting(kinds.NAMES, "Extras of the wheel to install for the tests.")
    test_groups: tuple[str, ...] = _setting(kinds.NAMES, "Dependency groups to install for the tests.")
    test_tools: tuple[str, ...] = _setting(kinds.PACKAGES, "Programs and libraries for the tests.")
    test_sources: tuple[str, ...] = _setting(kinds.PATHS, "Copied into the otherwise empty folder where tests run.")
    test_environment: tuple[Assignment, ...] = _setting(kinds.ENVIRONMENT, "More variables for the tests.")
    test_skip: tuple[str, ...] = _setting(kinds.SELECTORS, "Builds whose tests do not run.")
    after_test: str = _setting(kinds.COMMAND, "Runs after the tests, in their environment and in `{project}`.", "")
    nox_sessions: tuple[str, ...] = _setting(kinds.SESSIONS, "Run last, in that environment; they install nothing.")
    timeout: int = _setting(kinds.DURATION, "How long a job may spend in the sandbox. `0` is no limit.", 0)
    memory_limit: int = _setting(kinds.SIZE, "How much memory a job's processes may hold together. `0` is no limit.", 0)


KEYS: dict[str, Key] = {item.name.replace("_", "-"): item.metadata["key"] for item in fields(Settings)}
# These describe a layer and do not stack.
LAYER_KEYS = {
    "description": Key(kinds.TEXT, "One line for `truewheel configs`."),
    "extends": Key(kinds.CONFIGS, "Configs to apply first: names, or files relative to this one."),
}


def attribute(key: str) -> str:
    return key.replace("-", "_")


def as_table(settings: Settings) -> dict[str, Any]:
    return {key: getattr(settings, attribute(key)) for key in KEYS}
