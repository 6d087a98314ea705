"""What cibuildwheel knows of the platforms that it builds for itself: their builds, and a project's options there."""

import shlex
import tempfile
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w

from truewheel.errors import SettingsError, suggest
from truewheel.platforms.builds import SYSTEMS, Build, parse_identifier


@cache
def known_builds() -> tuple[Build, ...]:
    from cibuildwheel.util import resources

    return tuple(parse_identifier(it["identifier"]) for rows in resources.read_all_configs().values() for it in rows)


@cache
def _formats() -> dict[str, Any]:
    """How each option that may be a list or a table is written as the value of a variable."""
    from cibuildwheel import options

    rows = {
        "before-all before-build before-test test-command repair-wheel-command audit-command": options.ListFormat(
            " && "
        ),
        "archs enable test-skip test-groups environment-pass": options.ListFormat(" "),
        "test-requires test-sources xbuild-tools audit-requires": options.ListFormat(" ", quote=shlex.quote),
        "test-extras": options.ListFormat(","),
        "environment test-environment": options.EnvironmentFormat(),
        "config-settings": options.ShlexTableFormat(sep=" ", pair_sep="=", default_value=""),
        "build-frontend container-engine dependency-versions test-runtime xbuild-files": options.ShlexTableFormat(
            sep="; ", pair_sep=":", allow_merge=False
        ),
    }
    return {key: form for keys, form in rows.items() for key in keys.split()}


def as_text(key: str, value: object) -> str:
    from cibuildwheel import options

    if key not in (names := _reader({}, "linux").default_options.keys() - {it.table for it in SYSTEMS.values()}):
        raise SettingsError(f"cibuildwheel has no option '{key}'", hint=suggest(key, names))
    try:
        return options._stringify_setting(value, _formats().get(key))  # type: ignore[arg-type]
    except (options.OptionsReaderError, AssertionError):
        raise SettingsError(f"'{key}' cannot be {value!r}") from None


def variable(key: str) -> str:
    return f"CIBW_{key.upper().replace('-', '_')}"


def is_enabled(build: Build, groups: Iterable[str]) -> bool:
    from cibuildwheel import selector

    # Those of older versions have become the default.
    known = " ".join(group for group in groups if group in ("all", *selector.EnableGroup))
    enable = selector.EnableGroup.parse_option_value(known)
    return selector.BuildSelector(build_config="*", skip_config="", enable=enable)(build.identifier)


def _reader(table: Mapping[str, Any], platform: Any) -> Any:
    return _read(tomli_w.dumps({"tool": {"cibuildwheel": table}}), platform)


@cache
def _read(text: str, platform: Any) -> Any:
    from cibuildwheel import options

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "pyproject.toml")).write_text(text, encoding="utf-8")
        return options.OptionsReader(path, platform=platform, env={})


class PlatformOptions:
    """A project's `[tool.cibuildwheel]`, as it applies to one of the tables `linux`, `macos` and so on."""

    def __init__(self, origin: str, table: Mapping[str, Any], platform: str) -> None:
        def known(section: object) -> dict[str, Any]:
            if not isinstance(section, dict):
                raise SettingsError(f"{origin}: '{platform}' must be a table")
            return {key: value for key, value in section.items() if key in (*_formats(), "select", "inherit")}

        self._origin, self._platform = origin, platform
        self._table = known(table) | {platform: known(table.get(platform, {}))}
        self._table["overrides"] = list(map(known, table.get("overrides", [])))

    def get(self, key: str, build: Build | None = None, general: str = "") -> str:
        """`general` takes the place of the value for all platforms, so the platform's own and overrides beat it."""
        from cibuildwheel import options

        try:
            reader = _reader(self._table | ({key: general} if general else {}), self._platform)
            with reader.identifier(build and build.identifier):
                return str(reader.get(key, option_format=_formats()[key]))
        except (options.OptionsReaderError, AssertionError, ValueError) as error:
            raise SettingsError(f"{self._origin}: '{key}': {str(error) or 'it must be text'}") from None


class RunOptions:
    """Every option of one run of cibuildwheel. Its table may be an older version's, which had other `defaults`."""

    def __init__(
        self, origin: str, table: Any, platform: str, variables: Mapping[str, str], defaults: Mapping[str, str]
    ) -> None:
        from cibuildwheel import options

        def known(section: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in section.items() if key in (*self.keys, "select", "inherit")}

        self.keys = sorted(_reader({}, platform).default_options.keys() - {it.table for it in SYSTEMS.values()})
        self._origin = origin
        try:
            kept = {**defaults, **known(table), platform: known(table.get(platform, {}))}
            self._reader = copy(_reader(kept | {"overrides": list(map(known, table.get("overrides", [])))}, platform))
        except (options.OptionsReaderError, AttributeError, TypeError) as error:
            raise SettingsError(f"{origin} is not valid: {error}") from None
        self._reader.env = variables
        for name in ("env_inherit", "env_platform_inherit"):
            vars(self._reader).pop(name, None)

    def get(self, key: str, build: Build | None = None) -> str:
        from cibuildwheel import errors, options

        try:
            with self._reader.identifier(build and build.identifier):
                value = self._reader.get(
                    key,
                    option_format=options.ListFormat(" ") if key in ("build", "skip") else _formats().get(key),
                    env_plat=key not in ("build", "skip", "test-skip", "enable", "build-frontend", "pyodide-version"),
                    ignore_empty=key == "archs" or key.endswith("-image"),
                    default_env_rule=options.InheritRule.APPEND if key == "enable" else options.InheritRule.NONE,
                )
        except (errors.ConfigurationError, AssertionError, ValueError) as error:
            raise SettingsError(f"{self._origin}: '{key}': {str(error) or 'it must be text'}") from None
        return str(value)
