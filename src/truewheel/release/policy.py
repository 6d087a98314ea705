"""Finding and reading a project's release policy."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from truewheel.errors import SettingsError
from truewheel.files import check_version, read_toml, toml_files
from truewheel.settings import kinds
from truewheel.settings.layers import check_keys, parse_value
from truewheel.settings.model import attribute
from truewheel.source.project import is_project, settings_roots

GATES = (
    *("tag", "sources", "large-files", "load", "tests", "metadata", "license", "secrets", "size", "cells"),
    *("requirements", "wheel-tags", "reproducible"),
)
_VERSION = 1
_KEYS = {
    "description": kinds.TEXT,
    "source": kinds.TEXT,
    "matrix": kinds.TEXT,
    "tag-prefix": kinds.TEXT,
    "require-tag": kinds.BOOLEAN,
    "require-tests": kinds.BOOLEAN,
    "max-size": kinds.SIZE,
    "waive": kinds.waivers(GATES),
    "triggers": kinds.some_of(("tag", "github-release", "manual")),
    "environment": kinds.TEXT,
    "trial-upload": kinds.BOOLEAN,
    "trial-environment": kinds.TEXT,
    "github-release": kinds.BOOLEAN,
}
# Without a `tag-prefix`, a tag's version may follow the project's name or one of these, and then a separator.
TAG_NAMES = ("release", "rel", "version")
TAG_SEPARATORS = "-_/@"
# Those that no other tool's table is likely to have.
_OWN_KEYS = ("require-tag", "require-tests", "max-size", "waive", "trial-upload", "trial-environment")
# Those that say nothing of whose file it is.
_COMMON_KEYS = ("triggers", "environment", "github-release")


@dataclass(frozen=True)
class Policy:
    source: Path
    description: str = ""
    matrix: str = ""
    # Without one, the usual ones count.
    tag_prefix: str | None = None
    require_tag: bool = False
    require_tests: bool = False
    # PyPI's limit for one file.
    max_size: int = 100 << 20
    waive: tuple[str, ...] = ()
    # The rest is for an exported release pipeline.
    triggers: tuple[str, ...] = ("tag",)
    environment: str = "pypi"
    trial_upload: bool = False
    trial_environment: str = "testpypi"
    github_release: bool = False


def find_policy(source: Path, file: Path | None = None) -> Policy:
    """`file`, or else the one in `release/` of the source or of its git root, or else the defaults."""
    if file:
        policy = _read(file, source, file.parent.parent if file.parent.name == "release" else file.parent)
        return policy if source == Path() else replace(policy, source=source)
    with settings_roots(source) as roots:
        policy = _among(roots)
    return policy if source.is_dir() else replace(policy, source=source)


def policy_files(root: Path, top: Path) -> list[Path]:
    """Other tools keep their settings in such a folder too."""
    files = [it for it in toml_files(root / "release", top) if it.stem == "policy" or _is_policy(read_toml(it))]
    return [it for it in files if it.stem == "policy"] or files


def _among(roots: list[Path]) -> Policy:
    source = roots[0]
    for root in roots:
        policies = {path: _read(path, source, root) for path in policy_files(root, roots[-1])}
        # A policy that names its source is for no other, but it may send us there from the folder that holds it.
        own = {path: it for path, it in policies.items() if it.source.resolve() == source.resolve()}
        found = own or (policies if root.resolve() == source.resolve() else {})
        if len(found) > 1:
            message = f"there are several release policies: {', '.join(map(str, found))}"
            raise SettingsError(message, hint="choose one with --policy, or call it policy.toml")
        if found:
            return next(iter(found.values()))
    return Policy(source)


def _is_policy(table: dict[str, Any]) -> bool:
    """One whose keys stand under a header counts too, so that it is refused and not passed over."""
    telling = [key for key in _KEYS if key not in _COMMON_KEYS]
    is_ours = bool(table) and set(table) <= set(_COMMON_KEYS) and not any(isinstance(it, dict) for it in table.values())
    return is_ours or any(get_close_matches(key, telling, cutoff=0.8) for key in table) or _has_own_key(table)


def _has_own_key(table: dict[str, Any]) -> bool:
    below = (value for value in table.values() if isinstance(value, dict))
    return any(key.replace("_", "-") in _OWN_KEYS for key in table) or any(map(_has_own_key, below))


def _read(path: Path, source: Path, root: Path) -> Policy:
    table = read_toml(path)
    check_version(str(path), table, _VERSION)
    check_keys(str(path), table, ("version", *_KEYS))
    values: dict[str, Any] = {
        attribute(key): parse_value(str(path), key, kind, table[key]) for key, kind in _KEYS.items() if key in table
    }
    if named := values.pop("source", ""):
        places = (place / named for place in (root, path.parent))
        if not (found := next((place for place in places if is_project(place) or place.is_file()), None)):
            raise SettingsError(f"{path}: 'source': {root / named} is not a Python project")
        source = found
    if values.get("matrix", "").endswith(".toml"):
        values["matrix"] = str(root / values["matrix"])
    return Policy(source, **values)
