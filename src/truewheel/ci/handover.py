"""What plain cibuildwheel is told, so that a cell which truewheel cannot build still gets the project's settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from truewheel.ci.matrix import Entry
from truewheel.errors import SettingsError
from truewheel.languages import choose_languages
from truewheel.plan.cibuildwheel import find_table
from truewheel.plan.jobs import mentions_stable_abi, supports
from truewheel.plan.stack import Stack
from truewheel.platforms.builds import SYSTEMS, Build, expand_archs, parse_interpreter
from truewheel.settings import cibuildwheel, kinds
from truewheel.settings.cibuildwheel_platforms import PlatformOptions, as_text, is_enabled, known_builds, variable
from truewheel.settings.layers import stack
from truewheel.settings.model import KEYS, attribute
from truewheel.source.project import Project

if TYPE_CHECKING:
    from truewheel.ci.cells import Cell

_OWN_VERSION = "cibuildwheel>=4.4,<4.5"
_SHARED = [key for key in cibuildwheel.HONOURED if key not in ("build", "skip")]
# Without these, a wheel may differ in more than how it was compiled, or be tested less.
_MISSED = (
    *("label", "cpu", "cflags", "cxxflags", "fflags", "cudaflags", "ldflags", "drop-flags"),
    *(
        "system-packages",
        "header-packages",
        "build-tools",
        "build-requires",
        "test-tools",
        "after-test",
        "nox-sessions",
    ),
)
_TYPICAL = {("cp", False): "3.11", ("cp", True): "3.14t", ("pp", False): "pp311", ("gp", False): "gp312"}
_FLAGS = {"cflags": "CFLAGS", "cxxflags": "CXXFLAGS"}


@dataclass(frozen=True)
class Handover:
    # What `pip install` is given.
    requirement: str
    # Only what cibuildwheel would not find in the project by itself.
    variables: Mapping[str, str]
    # From the project's folder. It is empty for pyproject.toml.
    config_file: str
    tools: frozenset[str]
    # In seconds, and 0 for no limit.
    timeout: int
    notes: tuple[str, ...]


class Handovers:
    """Of one project."""

    def __init__(self, project: Project) -> None:
        self._project = project
        origin, table, file = find_table(project) or ("", {}, None)
        self._config_file = file.name if file and file.name != "pyproject.toml" else ""
        layers = Stack(project, ())
        self._settings = layers.resolve().settings
        self._own = stack(layers.own_layers)
        self._options = {name: PlatformOptions(origin, table, it.table) for name, it in SYSTEMS.items()}
        self._requires = cibuildwheel.requires_python(project.folder, project.pyproject)
        self._uses_rust = "rust" in choose_languages(project, self._settings)

    def builds(self, platform: str, entry: Entry, pythons: Sequence[str]) -> list[Build]:
        """`entry` has the matrix's values where it has none of its own."""
        names = entry.archs or kinds.NAMES.clean(self._options[platform].get("archs"))
        archs = expand_archs(platform, names, entry.runs_on)
        found: list[Build] = []
        for name in pythons:
            if name == "all":
                found += self._all(platform, archs, entry)
            elif supports(self._requires, parse_interpreter(name).version):
                named = _named(platform, archs, name, entry)
                found += named if entry.archs else [build for build in named if not self._is_skipped(build)]
            else:
                raise SettingsError(f"{self._project.name} requires Python {self._requires}, which excludes {name}")
        return sorted(set(found), key=lambda build: (archs.index(build.arch), build))

    def _is_skipped(self, build: Build) -> bool:
        return cibuildwheel.selects(self._settings.skip, build.identifier)

    def _all(self, platform: str, archs: Sequence[str], entry: Entry) -> list[Build]:
        if entry.cibuildwheel_version:
            raise SettingsError(
                f"truewheel does not know all the Pythons of cibuildwheel {entry.cibuildwheel_version}",
                hint="name them in 'python'",
            )
        groups = self._options[platform].get("enable").split()
        builds = [
            build
            for build in known_builds()
            if build.platform == platform and build.arch in archs and is_enabled(build, groups)
            if supports(self._requires, build.interpreter.version) and not self._is_skipped(build)
        ]
        # The entry asks for a platform, even if `build` was written for others.
        return [it for it in builds if cibuildwheel.selects(self._settings.build, it.identifier)] or builds

    def may_share_wheel(self, build: Build, entry: Entry) -> bool:
        interpreter, options = build.interpreter, self._options[build.platform]
        more = [entry.cibuildwheel, *(options.get(key, build) for key in ("environment", "config-settings"))]
        has_one = interpreter.is_cpython and interpreter.version.has_stable_abi
        return has_one and mentions_stable_abi(self._project, self._settings, more)

    def runs_tests(self, build: Build, handover: Handover) -> bool:
        options, keys = self._options[build.platform], ("test-command", "test-skip")
        command, skip = (handover.variables.get(variable(key), options.get(key, build)) for key in keys)
        return bool(command) and not cibuildwheel.selects([skip], build.identifier)

    def of(self, build: Build, entry: Entry) -> Handover:
        options, values = self._options[build.platform], {}
        for key in _SHARED:
            if ours := self._text(key, build):
                is_replaced = KEYS[key].kind.combine is kinds.replace
                values[key] = (
                    options.get(key, build, ours) if is_replaced else f"{options.get(key, build)} {ours}".strip()
                )
        values |= entry.cibuildwheel
        frontend = values.get("build-frontend") or options.get("build-frontend", build)
        tools = {"uv": bool(re.match(r"(name:\s*)?['\"]?(build\[uv\]|uv)", frontend)), "rust": self._uses_rust}
        return Handover(
            f"cibuildwheel=={entry.cibuildwheel_version}" if entry.cibuildwheel_version else _OWN_VERSION,
            {variable(key): text for key, text in values.items()},
            self._config_file,
            frozenset(tool for tool, is_needed in tools.items() if is_needed),
            entry.settings.values.get("timeout", self._own.settings.timeout),
            self._notes(),
        )

    def _text(self, key: str, build: Build) -> str:
        """What `[tool.truewheel]` gives, as the value of cibuildwheel's variable."""
        value = getattr(self._own.settings, attribute(key))
        if key == "environment":
            value = (*value, *self._macros(build))
        if not value or (key == "repair-wheel-command" and build.platform != "manylinux"):
            return ""
        if KEYS[key].kind is kinds.ENVIRONMENT:
            return " ".join(f"{name}={word}" for name, word in value)
        if KEYS[key].kind is kinds.COMMAND and build.platform == "windows":
            return kinds.ungrouped(value)
        return as_text(key, list(value) if isinstance(value, tuple) else value)

    def _macros(self, build: Build) -> list[kinds.Assignment]:
        """Every compiler takes these flags, and they change what the code does."""
        # setuptools would take CFLAGS in place of its own flags, and so stop optimising.
        is_setuptools = "setuptools" in str(self._project.table("build-system", "build-backend") or "setuptools")
        shared = "CL" if build.platform == "windows" else "CPPFLAGS" if is_setuptools else ""
        found: dict[str, dict[str, None]] = {}
        for key, name in _FLAGS.items():
            for flag in filter(_is_macro, getattr(self._own.settings, key)):
                found.setdefault(shared or name, {})[flag] = None
        return [(name, f'"${name} {" ".join(flags)}"') for name, flags in found.items()]

    def _notes(self) -> tuple[str, ...]:
        def is_missed(key: str) -> bool:
            value = getattr(self._own.settings, attribute(key))
            return key in self._own.history and bool(value) and not (key in _FLAGS and all(map(_is_macro, value)))

        return tuple(
            f"{self._own.origin(key)}: '{key}' does not reach the cells that cibuildwheel builds"
            for key in filter(is_missed, _MISSED)
        )


def _is_macro(flag: str) -> bool:
    """One that needs no quotes, which each compiler and backend would read in its own way."""
    return bool(re.fullmatch(r"-[DU][\w=.+-]+", flag))


def _named(platform: str, archs: Sequence[str], name: str, entry: Entry) -> list[Build]:
    known = [build for build in known_builds() if build.interpreter.answers_to(name)]
    if not known and entry.cibuildwheel_version:
        # Another version has it where this one has a typical interpreter of its kind.
        wanted = parse_interpreter(name)
        like = _TYPICAL.get((wanted.implementation, wanted.version.free_threaded), "")
        known = [Build(it.platform, it.arch, wanted) for it in known_builds() if it.interpreter.answers_to(like)]
    if not known:
        raise SettingsError(
            f"cibuildwheel has no Python {name}", hint="'cibuildwheel-version' can name a version that has it"
        )
    return [build for build in known if build.platform == platform and build.arch in archs]


def commands(unit: Sequence["Cell"]) -> tuple[dict[str, str], list[str]]:
    """cibuildwheel's variables and arguments for cells that run together, without the project and the output folder."""
    handover, builds = unit[0].handover, [build for cell in unit for build in cell.builds]
    assert handover
    arguments = [f"--config-file={{package}}/{handover.config_file}"] if handover.config_file else []
    if len(builds) == 1:
        # This flag alone overrides `build`, `skip` and `enable`, in every version.
        return dict(handover.variables), [f"--only={builds[0].identifier}", *arguments]
    choice = {
        "CIBW_PLATFORM": SYSTEMS[builds[0].platform].table,
        "CIBW_ARCHS": " ".join(dict.fromkeys(build.arch for build in builds)),
        "CIBW_BUILD": " ".join(build.identifier for build in builds),
        "CIBW_SKIP": "",
    }
    return {**handover.variables, **choice}, arguments
