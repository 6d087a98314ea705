"""The forms that a setting may take in TOML, and how its values from two layers combine."""

import math
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from truewheel.checks import CHECKS
from truewheel.errors import SettingsError, suggest
from truewheel.hosts import parse_host
from truewheel.languages.compilers import COMPILERS
from truewheel.pythons import parse_python
from truewheel.settings import cibuildwheel

# A variable's name and its value as one unevaluated shell word.
Assignment = tuple[str, str]
_Words = str | list[str]
_Scalar = str | int | bool


def replace(_old: Any, new: Any) -> Any:
    return new


def append(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    return old + new


def collect(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({*old, *new}))


def merge(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return old | new


def merge_assignments(old: tuple[Assignment, ...], new: tuple[Assignment, ...]) -> tuple[Assignment, ...]:
    """An assignment drops an earlier one to its name, unless something has read that, as `X="$X more"` does."""
    merged = [*old, *new]

    def is_dead(index: int) -> bool:
        name = merged[index][0]
        for later_name, word in merged[index + 1 :]:
            if re.search(rf"\$\{{?{name}\b", word):
                return False
            if later_name == name:
                return True
        return False

    return tuple(assignment for index, assignment in enumerate(merged) if not is_dead(index))


@dataclass(frozen=True)
class Kind:
    form: str
    accepts: Any
    clean: Callable[[Any], Any] = lambda value: value
    combine: Callable[[Any, Any], Any] = replace
    choices: tuple[str, ...] = ()


def one_of(names: Iterable[str]) -> Kind:
    choices = tuple(names)

    def clean(value: str | int) -> str:
        if str(value) not in choices:
            raise SettingsError(f"'{value}' is not valid", hint=suggest(str(value), choices))
        return str(value)

    return Kind(" or ".join(f'"{name}"' for name in choices), str | int, clean, choices=choices)


def _words(value: _Words) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(value) if isinstance(value, str) else value)
    except ValueError as error:
        raise SettingsError(f"cannot split {value!r} into words: {error}") from None


def split_names(value: _Words) -> tuple[str, ...]:
    """Names in a list, or joined by commas."""
    items = [value] if isinstance(value, str) else value
    return tuple(name.strip() for item in items for name in item.split(",") if name.strip())


def _spaced_names(value: _Words) -> tuple[str, ...]:
    return tuple(word for name in split_names(value) for word in name.split())


def _variables(value: _Words) -> tuple[str, ...]:
    for name in (names := _spaced_names(value)):
        if "=" in name:
            hint = "give only its name here, or its value in 'environment'"
            raise SettingsError(f"{name.partition('=')[0]} is given a value", hint=hint)
    return names


def _pythons(value: _Words) -> tuple[str, ...]:
    return tuple(name if name == "all" else str(parse_python(name)) for name in _spaced_names(value))


def _flags(value: _Words) -> tuple[str, ...]:
    if isinstance(value, str):
        return _words(value)
    return tuple(flag for item in value if item.strip() for flag in (_words(item) if _is_several(item) else (item,)))


def _is_several(item: str) -> bool:
    """A space separates flags, as in ["-O2 -g"], unless it belongs to a macro's value or to a path."""
    return bool(re.match(r"\s+-|-\S*\s", item)) and not re.match(r"-[DIL]\S(?!.* -)", item)


def _command(value: _Words) -> str:
    commands = list(filter(None, map(str.strip, [value] if isinstance(value, str) else value)))
    # Unless it is grouped, the `;` or `||` of one command would hide the failure of those before it.
    return " && ".join(f"{{ {it}\n}}" if len(commands) > 1 and re.search(r"[;|&#\n]", it) else it for it in commands)


def ungrouped(command: str) -> str:
    """For the shell of Windows, which has other brackets."""
    return re.sub(r"(?s)(^|(?<= && ))\{ (.*?)\n\}(?=$| && )", r"(\2)", command)


def _selectors(value: _Words) -> tuple[str, ...]:
    # No identifier holds a comma, so outside braces one can only separate patterns.
    return tuple(re.sub(r",(?![^{]*\})", " ", value if isinstance(value, str) else " ".join(value)).split())


def _packages(value: _Words) -> tuple[str, ...]:
    if not isinstance(value, str):
        return tuple(value)
    # Spaces and commas also occur within a version's range, so only those before a name separate packages.
    return tuple(filter(None, re.split(r"[\s,]+(?=\d*[A-Za-z_])", " ".join(_words(value)).strip(", "))))


def _requirements(value: _Words) -> tuple[str, ...]:
    if isinstance(value, str):
        try:
            Requirement(value)
        except InvalidRequirement:
            return _words(value)
        return (value,)
    return tuple(value)


def _paths(value: _Words) -> tuple[str, ...]:
    paths = _words(value)
    for path in map(PurePosixPath, paths):
        if path.is_absolute() or ".." in path.parts:
            raise SettingsError(f"'{path}' is outside the project", hint="give a path relative to the project's folder")
    return paths


def _globs(value: _Words) -> tuple[str, ...]:
    """The project's folder is one of those that they start from."""
    return _paths([word.removeprefix("{project}/") for word in _words(value)])


def _label(value: str) -> tuple[str, ...]:
    if not re.fullmatch(r"[a-z0-9]+", value):
        raise SettingsError(f"'{value}' cannot be part of a version", hint="use lower-case letters and digits")
    return (value,)


def _seconds(value: str | int) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *([smhd]?)", str(value).strip())):
        raise SettingsError(
            f"'{value}' is not a length of time", hint='give seconds, or the like of "90s", "20m", "2h"'
        )
    return math.ceil(float(match[1]) * {"m": 60, "h": 3600, "d": 86400}.get(match[2], 1))


def _among(value: _Words, valid: Iterable[str], name_of: Callable[[str], str] = str) -> tuple[str, ...]:
    for name in map(name_of, items := split_names(value)):
        if name not in valid:
            raise SettingsError(f"'{name}' is not valid", hint=suggest(name, valid))
    return items


def some_of(names: tuple[str, ...]) -> Kind:
    return Kind(f"a list of {', '.join(map(repr, names))}", _Words, lambda value: _among(value, names))


def waivers(checks: tuple[str, ...]) -> Kind:
    return Kind("a list of checks", _Words, lambda v: _among(v, checks, lambda item: item.partition(":")[0]), append)


def _toolchain(value: str) -> str:
    name, sign, version = (word.strip() for word in value.replace("==", "=").partition("="))
    name = name.lower() if name.lower() in COMPILERS else name
    if sign and name not in COMPILERS and re.fullmatch(r"[\w+-]*", name):
        raise SettingsError(f"'{name}' is no compiler", hint=suggest(name, COMPILERS))
    cleaned = f"{name}{sign}{version.removesuffix('.*')}"
    if not re.fullmatch(r"\w[\w.+-]*(?<!\.toml)(=\d+(\.\d+){0,2})?", cleaned, re.ASCII):
        hint = 'write the like of "gcc" or "gcc=13", or "NAME" for toolchains/NAME.toml'
        raise SettingsError(f"'{value}' is not valid", hint=hint)
    return cleaned


def languages(names: tuple[str, ...]) -> Kind:
    def clean(value: _Words) -> tuple[str, ...]:
        items = _spaced_names([re.sub(r"\s*=+\s*", "=", item.lower()) for item in split_names(value)])
        for item in _among(list(items), names, lambda item: re.split(r"[=<>~@]", item)[0]):
            if not re.fullmatch(r"\w+(=\d+(\.\d+){0,2})?", item):
                raise SettingsError(f"'{item}' has no valid version", hint='write the like of "rust" or "rust=1.94"')
        if len({item.partition("=")[0] for item in items}) < len(set(items)):
            raise SettingsError(f"a language is named twice: {', '.join(items)}", hint="keep one version of each")
        return tuple(sorted(set(items)))

    def combine(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[str, ...]:
        """The first name stands for the earlier layers' choice, so that a config adds to a project's languages."""
        if names[0] not in new:
            return new
        added = (item for item in new if item != names[0])
        # A name with a version sorts after the bare one.
        items = sorted([*old, *added], key=lambda item: "=" in item)
        return tuple(sorted({item.partition("=")[0]: item for item in items}.values()))

    return Kind("a list of languages", _Words, clean, combine)


def _bytes(value: str | int) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(value).strip().lower())):
        raise SettingsError(f"'{value}' is not a size", hint='give bytes, or the like of "800kB", "50MB", "4GiB"')
    return round(float(match[1]) * (1024.0 if match[3] else 1000.0) ** " kmgt".index(match[2] or " "))


def _text(value: _Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _config_settings(value: str | dict[str, _Scalar | list[_Scalar]]) -> dict[str, str | list[str]]:
    if isinstance(value, str):
        return cibuildwheel.parse_config_settings(value)
    return {key: list(map(_text, item)) if isinstance(item, list) else _text(item) for key, item in value.items()}


TEXT = Kind("text", str)
BOOLEAN = Kind("true or false", bool)
COMMAND = Kind("a command or a list of commands", _Words, _command)
SELECTORS = Kind("a list of patterns", _Words, _selectors)
NAMES = Kind("a list of names", _Words, _spaced_names)
VARIABLES = Kind("a list of names", _Words, _variables, collect)
CONFIGS = Kind("a config or a list of configs", _Words, split_names)
PATHS = Kind("a list of paths", _Words, _paths)
GLOBS = Kind("a list of globs", _Words, _globs, collect)
PYTHONS = Kind("a version or a list of versions", _Words, _pythons)
LABEL = Kind("text", str, _label, collect)
FLAGS = Kind("a list of flags", _Words, _flags, append)
SANITIZERS = Kind('a list of "address" and "undefined"', _Words, lambda v: _among(v, ("address", "undefined")), collect)
WAIVERS = waivers(CHECKS)
SIZE = Kind('bytes, or the like of "50MB"', str | int, _bytes)
DURATION = Kind('seconds, or the like of "20m"', str | int, _seconds)
TOOLCHAIN = Kind("a name", str, _toolchain)
HOSTS = Kind("a list of hosts", _Words, lambda v: tuple(map(parse_host, _spaced_names(v))), collect)
SESSIONS = Kind("a list of names", _Words, _words)
PACKAGES = Kind("a list of conda-forge packages", _Words, _packages, append)
REQUIREMENTS = Kind("a list of requirements", _Words, _requirements, append)
ENVIRONMENT = Kind("a table of variables", str | dict[str, _Scalar], cibuildwheel.parse_environment, merge_assignments)
CONFIG_SETTINGS = Kind("a table of texts or lists", str | dict[str, _Scalar | list[_Scalar]], _config_settings, merge)
