"""cibuildwheel's options for one build: reading them, comparing them, and writing them as people would."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from packaging.version import Version

from truewheel.errors import SettingsError
from truewheel.migrate import history
from truewheel.platforms.builds import SYSTEMS, Build
from truewheel.settings import cibuildwheel, kinds
from truewheel.settings.cibuildwheel_platforms import RunOptions
from truewheel.settings.model import KEYS

# A matrix names its cells instead.
CHOOSING = ("build", "skip", "archs", "enable")
ENVIRONMENTS = ("environment", "test-environment")
_ONLY_ON = {
    "container-engine": ("linux",),
    "environment-pass": ("linux",),
    "xbuild-tools": ("ios",),
    "xbuild-files": ("ios", "android"),
    "pyodide-version": ("pyodide",),
}
_OF_TESTS = re.compile(r"before-test|test-(?!command)")

# Its name in messages, and its contents.
Table = tuple[str, Any]


def run_options(table: Table, platform: str, release: Version, variables: Mapping[str, str]) -> RunOptions:
    return RunOptions(*table, platform, variables, history.defaults_of(release, platform))


def image_option(build: Build) -> str:
    is_pypy = build.interpreter.implementation == "pp" and build.platform == "manylinux"
    return f"{build.platform}-{'pypy_' if is_pypy else ''}{build.arch}-image"


def options_of(run: RunOptions, build: Build) -> dict[str, str]:
    """Those that have an effect on this build."""
    platform, has_tests = SYSTEMS[build.platform].table, bool(run.get("test-command", build).strip())
    return {
        key: run.get(key, build).strip()
        for key in run.keys
        if key not in CHOOSING and platform in _ONLY_ON.get(key, (platform,))
        if (key == image_option(build) or not key.endswith("-image")) and (has_tests or not _OF_TESTS.match(key))
    }


def meaning(key: str, text: str, build: Build) -> Any:
    """It is equal for two values that have the same effect on the build."""
    if key == "test-skip":
        # One half of a universal2 wheel's tests may be skipped.
        halves = ("", ":x86_64", ":arm64") if build.arch == "universal2" else ("",)
        return [cibuildwheel.selects([text], build.identifier + half) for half in halves]
    if key in ENVIRONMENTS:
        return [(name, _unquoted(word) or word) for name, word in assignments(text)]
    try:
        value = KEYS[key].kind.clean(text) if key in KEYS else text.split()
    except SettingsError:
        return text
    return set(value) if isinstance(value, tuple) else value


def assignments(text: str) -> tuple[kinds.Assignment, ...]:
    """Without those that a later one replaces."""
    return kinds.merge_assignments((), cibuildwheel.parse_environment(text)) if text.strip() else ()


def joined(pairs: Any) -> str:
    return " ".join(f"{name}={word}" for name, word in pairs)


def readable(key: str, text: str) -> Any:
    """As the value of a key in TOML."""
    if key in ENVIRONMENTS:
        values = {name: _unquoted(word) for name, word in assignments(text)}
        return values if None not in values.values() and len(values) == len(assignments(text)) else text
    if key in ("test-requires", "test-sources"):
        try:
            return shlex.split(text)
        except ValueError:
            return text
    return text.replace(",", " ").split() if key in ("test-extras", "test-groups", "environment-pass") else text


def _unquoted(word: str) -> str | None:
    """What would give this word between double quotes, as the values of a table do."""
    match = re.fullmatch(r""""([^"]*)"|'([^'"$`\\]*)'|([^'"\\~]*)""", word)
    return next(it for it in match.groups() if it is not None) if match else None
