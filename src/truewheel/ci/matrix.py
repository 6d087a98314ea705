"""Finding and reading a matrix."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from truewheel.ci import pipeline_keys
from truewheel.errors import SettingsError, suggest
from truewheel.files import check_version, read_toml, toml_files
from truewheel.platforms.builds import PLATFORMS, parse_interpreter
from truewheel.settings import kinds
from truewheel.settings.cibuildwheel_platforms import as_text
from truewheel.settings.layers import Layer, check_keys, parse_layer, parse_value
from truewheel.source.project import is_project, settings_roots

_VERSION = 1
_DEFAULT = "presubmit"
# Keys that become settings of the cells.
_SETTINGS = {
    "commands": "after-test",
    "nox-sessions": "nox-sessions",
    "timeout": "timeout",
    "requires": "test-requires",
}
_TOP_KEYS = (
    *("version", "description", "source", "install", "include", "exclude", "allow-failure"),
    *("configs", "python", "archs", "runs-on", "cibuildwheel-version", "settings"),
)
_SELECTING_KEYS = ("configs", "config", "python", "archs", "platform")
_HERMETIC_KEYS = ("configs", "config", "settings", "commands", "nox-sessions", "requires")
_HANDED_KEYS = ("cibuildwheel", "cibuildwheel-version")
# The entry's own keys choose the cells, so neither table of settings may.
_CHOOSING = ("python", "target", "extends", "build", "skip", "archs", "enable")
_PYTHONS = kinds.Kind(
    "a version or a list of versions",
    str | list[str],
    lambda value: tuple(it if it == "all" else str(parse_interpreter(it)) for it in kinds.NAMES.clean(value)),
)
_LABELS = kinds.Kind("a label or a list of labels", str | list[str], kinds.split_names)
_TABLE = kinds.Kind("a table", dict[str, Any])

Stack = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """Some cells: those to add, or those to match. What is empty stands for all of the matrix's."""

    origin: str
    stacks: tuple[Stack, ...] = ()
    pythons: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    platform: str = ""
    # Matches the names of cells.
    glob: str = ""
    may_fail: bool = False
    settings: Layer = field(default_factory=lambda: Layer("", {}))
    runs_on: tuple[str, ...] = ()
    # Its options, each as the value of its variable.
    cibuildwheel: Mapping[str, str] = field(default_factory=dict)
    cibuildwheel_version: str = ""


@dataclass(frozen=True)
class Matrix:
    path: Path
    # How the command line named it.
    reference: str
    source: Path
    description: str
    # The argument with which a pipeline installs truewheel.
    install: str
    cross: Entry
    include: tuple[Entry, ...]
    exclude: tuple[Entry, ...]
    allow_failure: tuple[Entry, ...]
    pipeline: pipeline_keys.PipelineKeys


@contextmanager
def matrices_of(source: Path | None) -> Iterator[dict[str, Path]]:
    """By name, from `ci/` in the source and then at its git root. Those of an sdist last as long as the block."""
    with settings_roots(source or Path()) as roots:
        yield {path.stem: path for root in reversed(roots) for path in toml_files(root / "ci", roots[-1])}


@contextmanager
def open_matrix(reference: str | None, source: Path | None) -> Iterator[Matrix]:
    if reference and (reference.endswith(".toml") or "/" in reference):
        yield read_matrix(Path(reference), reference, source)
        return
    with matrices_of(source) as found:
        name = reference or (next(iter(found)) if len(found) == 1 else _DEFAULT)
        if not found:
            message = f"there is no matrix in {(source or Path()) / 'ci'}, nor at the top of its checkout"
            raise SettingsError(message, hint='a matrix is a TOML file there, such as: python = ["3.12", "3.13"]')
        if name not in found:
            raise SettingsError(f"there is no matrix '{name}'", hint=suggest(name, found))
        yield read_matrix(found[name], name, source)


def read_matrix(path: Path, reference: str, source: Path | None) -> Matrix:
    table = read_toml(path)
    check_keys(str(path), table, (*_TOP_KEYS, *_SETTINGS, *pipeline_keys.KEYS))
    check_version(str(path), table, _VERSION)
    texts = {
        key: parse_value(str(path), key, kinds.TEXT, table.get(key, "")) for key in ("source", "description", "install")
    }

    def entries(key: str) -> tuple[Entry, ...]:
        items = table.get(key, [])
        numbered = enumerate(items if isinstance(items, list) else [items], 1)
        return tuple(
            _entry(f"{path}: '{key}' entry {number}", item, path, adds=key == "include") for number, item in numbered
        )

    return Matrix(
        path=path,
        reference=reference,
        source=_source(path, texts["source"], source),
        description=texts["description"],
        install=texts["install"],
        cross=_cells(str(path), table, path),
        include=entries("include"),
        exclude=entries("exclude"),
        allow_failure=entries("allow-failure"),
        pipeline=pipeline_keys.read_keys(str(path), table),
    )


def _places(matrix: Path) -> list[Path]:
    """What a path in a matrix may be relative to: its own folder, and the one that holds `ci/`."""
    return [matrix.parent, matrix.parent.parent] if matrix.parent.name == "ci" else [matrix.parent]


def _source(matrix: Path, named: str, flag: Path | None) -> Path:
    # The flag wins, unless it only says where the matrix is.
    if flag and not (named and flag.resolve() == _places(matrix)[-1].resolve()):
        return flag
    if not named:
        holder = _places(matrix)[-1]
        is_elsewhere = is_project(holder) and not Path.cwd().is_relative_to(holder.resolve())
        return Path() if is_project(Path()) and not is_elsewhere else holder
    for path in (place / named for place in _places(matrix)):
        if is_project(path) or path.is_file():
            return path
    raise SettingsError(f"{matrix}: 'source': {_places(matrix)[-1] / named} is not a Python project")


def _entry(origin: str, item: object, matrix: Path, *, adds: bool) -> Entry:
    if isinstance(item, str) and not adds:
        return Entry(origin, glob=item)
    if not isinstance(item, dict) or not item:
        raise SettingsError(f'{origin} must be a table such as {{ configs = "release,avx2", python = "3.12" }}')
    more = ("allow-failure", "runs-on", "settings", *_HANDED_KEYS, *_SETTINGS) if adds else ()
    check_keys(origin, item, (*_SELECTING_KEYS, *more))
    for key in item:
        if "platform" in item and key in _HERMETIC_KEYS:
            message = f"{origin}: '{key}' cannot apply, since plain cibuildwheel builds for that platform"
            raise SettingsError(message, hint='give its options, as in cibuildwheel = { test-command = "..." }')
        if "platform" not in item and key in _HANDED_KEYS:
            message = f"{origin}: '{key}' cannot apply, since truewheel builds the cells of an entry without 'platform'"
            raise SettingsError(message, hint='give its settings, as in settings = { test-command = "..." }')
    may_fail = parse_value(origin, "allow-failure", kinds.BOOLEAN, item.get("allow-failure", False))
    return _cells(origin, item, matrix, may_fail=may_fail)


def _cells(origin: str, table: Mapping[str, Any], matrix: Path, *, may_fail: bool = False) -> Entry:
    def located(config: str) -> str:
        files = (place / config for place in _places(matrix))
        return str(next((file for file in files if file.is_file()), config)) if config.endswith(".toml") else config

    given = table.get("configs", table.get("config", []))
    stacks = [
        parse_value(origin, "configs", kinds.CONFIGS, it) for it in (given if isinstance(given, list) else [given])
    ]
    if not all(stacks):
        raise SettingsError(f"{origin}: 'configs' holds an empty stack")

    def read(key: str, kind: kinds.Kind, default: object) -> Any:
        return parse_value(origin, key, kind, table[key]) if key in table else default

    settings, options = read("settings", _TABLE, {}), read("cibuildwheel", _TABLE, {})
    for key in (*settings, *options):
        if key in _CHOOSING:
            message = f"{origin}: '{key}' would choose other cells"
            raise SettingsError(message, hint="use the keys 'configs', 'python', 'archs' and 'platform'")
    if not re.fullmatch(
        r"(\d+(\.\d+)+(\w+|\.\*)?)?", version := read("cibuildwheel-version", kinds.TEXT, "").lstrip("v")
    ):
        raise SettingsError(
            f"{origin}: 'cibuildwheel-version': '{version}' is no version", hint='write the like of "3.2.1"'
        )
    return Entry(
        origin,
        stacks=tuple(tuple(map(located, stack)) for stack in stacks),
        pythons=read("python", _PYTHONS, ()),
        archs=read("archs", kinds.NAMES, ()),
        platform=read("platform", kinds.one_of(PLATFORMS), ""),
        may_fail=may_fail,
        settings=parse_layer(
            origin, {it: table[key] for key, it in _SETTINGS.items() if key in table} | settings, matrix
        ),
        runs_on=read("runs-on", _LABELS, ()),
        cibuildwheel=read("cibuildwheel", replace(_TABLE, clean=_as_texts), {}),
        cibuildwheel_version=version,
    )


def _as_texts(options: Mapping[str, object]) -> dict[str, str]:
    return {key: as_text(key, value) for key, value in options.items()}
