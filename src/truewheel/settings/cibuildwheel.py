"""All use of cibuildwheel's code. It has no public API, so a contract test holds this module to it.

Imports are local: most of them are slow, and only projects with such settings need them. Nothing here evaluates a
value, since that would run its `$(...)` on the host.
"""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import msgspec
import tomli_w

from truewheel.errors import SettingsError
from truewheel.platforms import ARCHITECTURES, images

FILES = ("cibuildwheel.toml", ".cibuildwheel.toml", "pyproject.toml")

_COMMANDS = ("before-all", "before-build", "before-test", "test-command", "repair-wheel-command")
HONOURED = (
    *_COMMANDS,
    *("build", "skip", "environment", "environment-pass", "config-settings"),
    *("test-skip", "test-groups", "test-extras", "test-requires", "test-sources", "test-environment"),
)
# These choose settings that have other names.
_TRANSLATED = ("archs", "build-frontend", *map(images.option, ARCHITECTURES))
_WITHOUT_PLATFORM = ("build", "skip", "test-skip", "enable", "build-frontend")
_UNSET = "\0"
# Options without effect here, and why. An empty reason is an option of other platforms, which needs no note.
_IGNORED = {
    "manylinux-*-image": "no wheels are built for that platform",
    "musllinux-*-image": "musllinux wheels are built with the locked musl",
    "container-engine": "--sandbox chooses the sandbox",
    "audit-*": "truewheel audits each wheel itself",
    "enable": "the 'python' setting chooses among the locked CPythons",
    "free-threaded-support": "the 'python' setting chooses among the locked CPythons",
    "dependency-versions": "the toolchain locks pin these programs",
    "build-verbosity": "the log always holds the backend's whole output",
    "test-runtime": "it has no effect on these systems",
    "xbuild-*": "",
    "pyodide-version": "",
}


class _PutOff(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_module(self.__name__), name)


@contextmanager
def _bashlex_put_off() -> Iterator[None]:
    """It makes its parser's tables at each import, which takes a third of a run that finds nothing to do."""
    names = [] if "bashlex" in sys.modules else ["bashlex", "bashlex.errors"]
    sys.modules.update({name: _PutOff(name) for name in names})
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


def host_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("CIBW_")}


class Table:
    """A project's `[tool.cibuildwheel]`, with the `CIBW_*` variables that win over it."""

    def __init__(
        self, origin: str, table: object, variables: Mapping[str, str] | None = None, system: str = "linux"
    ) -> None:
        """`system` names the table within it that applies."""
        with _bashlex_put_off():
            from cibuildwheel import options

        self.origin = origin
        self._system = system
        self.notes: list[str] = []
        self._variables = variables or {}
        try:
            top = msgspec.convert(table, dict[str, Any])
            own = msgspec.convert(top.get(system, {}), dict[str, Any])
            overrides = msgspec.convert(top.get("overrides", []), list[dict[str, Any]])
        except msgspec.ValidationError:
            raise SettingsError(
                f"{origin} and its '{system}' must be tables, and 'overrides' a list of tables"
            ) from None
        kept = self._without_ignored(top)
        kept |= {system: self._without_ignored(own), "overrides": list(map(self._without_ignored, overrides))}
        self._keys = {key for section in (top, own, *overrides) for key in section}

        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "pyproject.toml")
            path.write_text(tomli_w.dumps({"tool": {"cibuildwheel": kept}}), encoding="utf-8")
            try:
                self._reader = options.OptionsReader(path, platform=cast("Any", system), env=self._variables)
            except options.OptionsReaderError as error:
                raise SettingsError(f"{origin}: {error}") from None
        self._reader.default_options |= dict.fromkeys(_TRANSLATED, _UNSET)
        self._note_variables()

    def _note_variables(self) -> None:
        from cibuildwheel import errors

        try:
            self._inherited = self._reader.env_platform_inherit
        except errors.ConfigurationError as error:
            raise SettingsError(str(error)) from None
        for key in self._reader.default_options:
            if reason := _why_ignored(key):
                self.notes += [f"{name} is ignored: {reason}" for name in self.variables_of(key)]
        for name in self.variables_of("repair-wheel-command"):
            if not self._variables[name]:
                self.notes.append(f"{name} is empty, and the wheel is repaired all the same: its tag needs that")
        if self._variables.get("CIBW_PLATFORM", "") not in ("", "auto", self._system):
            self.notes.append("CIBW_PLATFORM is ignored: the config chooses the system")

    def variables_of(self, key: str) -> list[str]:
        """Those that decide an option, the strongest last."""
        plain = f"CIBW_{key.upper().replace('-', '_')}"
        names = [plain] if key in _WITHOUT_PLATFORM else [plain, f"{plain}_{self._system.upper()}"]
        names = [name for name in names if name in self._variables and (self._variables[name] or not _skips_empty(key))]
        is_inherited = key in self._inherited and self._inherited[key].name != "NONE"
        return names if is_inherited else names[-1:]

    def origin_of(self, key: str) -> str:
        return " and ".join(self.variables_of(key)) or self.origin

    def _without_ignored(self, section: Mapping[str, Any]) -> dict[str, Any]:
        kept = {}
        if section.get("repair-wheel-command") in ("", []):
            self._note("an empty 'repair-wheel-command' is ignored: every wheel is repaired")
        for key, value in section.items():
            reason = _why_ignored(key)
            if reason is None:
                kept[key] = value
            elif reason:
                self._note(f"'{key}' is ignored: {reason}")
        return kept

    def _note(self, text: str) -> None:
        if (note := f"{self.origin}: {text}") not in self.notes:
            self.notes.append(note)

    def values(self, identifier: str | None) -> dict[str, Any]:
        """What it sets for a build such as `cp312-manylinux_x86_64`, in the forms that truewheel's settings take."""
        from cibuildwheel import options

        spaced, quoted = options.ListFormat(sep=" "), options.ListFormat(sep=" ", quote=shlex.quote)
        formats: dict[str, options.OptionFormat] = {
            **dict.fromkeys(_COMMANDS, options.ListFormat(sep=" && ")),
            **dict.fromkeys(("build", "skip", "test-skip", "test-groups", "environment-pass"), spaced),
            **dict.fromkeys(("test-requires", "test-sources"), quoted),
            **dict.fromkeys(("environment", "test-environment"), options.EnvironmentFormat()),
            "test-extras": options.ListFormat(sep=","),
            "config-settings": options.ShlexTableFormat(sep=" ", pair_sep="=", default_value=""),
        }
        keys = (key for key in HONOURED if key in self._keys or self.variables_of(key))
        values = {key: self._get(key, identifier, formats[key]) for key in keys}
        # cibuildwheel's own repair command is there to be inherited from. Alone, it must not hide truewheel's.
        defaults = self._reader.default_platform_options
        return {key: value for key, value in values.items() if value and value != defaults.get(key)}

    def image(self, identifier: str | None, target: str) -> str:
        return self._get(images.option(target), identifier, None)

    def architectures(self) -> list[str]:
        from cibuildwheel import options

        return self._get("archs", None, options.ListFormat(sep=" ")).replace(",", " ").split()

    def frontend_arguments(self, identifier: str | None) -> tuple[list[str], list[str]]:
        """The settings that they hand to the backend, and the others."""
        from cibuildwheel import frontend, options

        form = options.ShlexTableFormat(sep="; ", pair_sep=":", allow_merge=False)
        if (text := self._get("build-frontend", identifier, form)) in ("", "default"):
            return [], []
        try:
            words = iter(frontend.BuildFrontendConfig.from_config_string(text).args)
        except ValueError as error:
            raise SettingsError(f"{self.origin_of('build-frontend')}: 'build-frontend': {error}") from None
        settings, others = [], []
        for word in words:
            if match := re.fullmatch(r"(?:-C=?|--config-settings?(?:=|$))(.*)", word, re.DOTALL):
                settings.append(match[1] or next(words, ""))
            else:
                others.append(word)
        return settings, others

    def _get(self, key: str, identifier: str | None, form: Any) -> str:
        from cibuildwheel import options

        try:
            with self._reader.identifier(identifier):
                value = self._reader.get(
                    key, option_format=form, env_plat=key not in _WITHOUT_PLATFORM, ignore_empty=_skips_empty(key)
                )
        except (options.OptionsReaderError, AssertionError, ValueError) as error:
            raise SettingsError(f"{self.origin_of(key)}: '{key}': {str(error) or 'it must be text'}") from None
        return value.replace(_UNSET, "")


def _skips_empty(key: str) -> bool:
    return key == "archs" or key.endswith("-image")


def _why_ignored(key: str) -> str | None:
    reasons = (reason for pattern, reason in _IGNORED.items() if fnmatch(key, pattern))
    return None if key in _TRANSLATED else next(reasons, None)


def parse_environment(value: str | Mapping[str, str | int | bool]) -> tuple[tuple[str, str], ...]:
    from cibuildwheel import environment, options

    text = value if isinstance(value, str) else options.EnvironmentFormat().format_table(value)
    try:
        items = [item.partition("=") for item in environment.split_env_items(text)]
    except Exception:
        # On text that it does not understand, cibuildwheel's shell parser fails with errors of any type.
        names = ", ".join(re.findall(r"(?:^|\s)([A-Za-z_]\w*)=", text)) or "it"
        raise SettingsError(f"cannot read the value of {names} as shell assignments", hint="check its quotes") from None
    for name, equals, _ in items:
        if not equals or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise SettingsError(f"'{name}' is not an assignment to a variable")
    return tuple((name, word) for name, _, word in items)


def parse_config_settings(text: str) -> dict[str, str | list[str]]:
    from cibuildwheel import frontend

    try:
        return frontend.parse_config_settings(text)
    except ValueError as error:
        raise SettingsError(f"cannot split {text!r} into settings: {error}") from None


def selects(patterns: Iterable[str], identifier: str) -> bool:
    from cibuildwheel import selector

    text = " ".join(patterns)
    try:
        return selector.selector_matches(text, identifier)
    except Exception as error:
        # The library that expands braces for cibuildwheel has errors of its own.
        raise SettingsError(f"cannot expand the pattern '{text}': {error}") from None


def fill_placeholders(text: str, **values: str) -> str:
    from cibuildwheel.util import helpers

    return helpers.format_safe(text, **values)


def requires_python(folder: Path, pyproject: dict[str, Any]) -> str:
    """From its variable, pyproject.toml, setup.cfg or the text of setup.py; else from an sdist's PKG-INFO."""
    from configparser import Error as IniError

    from cibuildwheel import projectfiles

    if given := os.environ.get("CIBW_PROJECT_REQUIRES_PYTHON"):
        return given
    try:
        declared = projectfiles.get_requires_python_str(folder, pyproject)
    except (IniError, UnicodeDecodeError):
        # Whether such a setup.cfg or setup.py is acceptable is for the backend to say.
        declared = None
    if declared is None and (metadata := folder / "PKG-INFO").is_file() and not metadata.is_symlink():
        from packaging.metadata import parse_email

        declared = parse_email(metadata.read_bytes())[0].get("requires_python")
    return declared or ""
