"""The indexes that a project names. Without them, its private packages would be sought on the public index."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from truewheel.errors import SettingsError
from truewheel.files import read_toml
from truewheel.indexes import Index, from_uv
from truewheel.source.project import Project


def project_indexes(project: Project, for_pip: Iterable[Index]) -> tuple[Index, ...]:
    """`for_pip` are those that its requirement files and its `environment` name."""
    # A variable of the host is never filled in, so that a project cannot send a secret where it likes.
    found = [replace(it, url=re.sub(r"://[^/]*\$[^/]*@", "://", it.url)) for it in (*_for_uv(project), *for_pip)]
    local = (index for index in found if index.url.startswith("file:"))
    outside = {index for index in local if not index.path.resolve().is_relative_to(project.tree)}
    for index in outside:
        # Such as a folder that a hook makes in the sandbox.
        if not index.is_flat:
            hint = "name it yourself, in UV_INDEX or PIP_EXTRA_INDEX_URL, and not in the project"
            raise SettingsError(f"the project names the index {index.path}, which is outside it", hint=hint)
    return tuple(dict.fromkeys([*(index for index in found if index not in outside), *_above(project)]))


def _above(project: Project) -> list[Index]:
    """uv also takes the nearest `uv.toml` in a folder that holds the project."""
    file = next(filter(os.path.isfile, (folder / "uv.toml" for folder in project.tree.parents)), None)
    return from_uv(read_toml(file), file) if file else []


def _for_uv(project: Project) -> list[Index]:
    """Those of the project's folder, and of a workspace above it."""
    indexes: list[Index] = []
    sources: dict[str, Any] = {}
    for folder in (it for it in (project.folder, *project.folder.parents) if it.is_relative_to(project.tree)):
        pyproject, own_file = project.find(folder / "pyproject.toml"), project.find(folder / "uv.toml")
        document = project.pyproject if folder == project.folder else read_toml(pyproject) if pyproject else {}
        table = _table(_table(document, "tool"), "uv")
        indexes += from_uv(read_toml(own_file) if own_file else table, own_file or folder / "pyproject.toml")
        sources = _table(table, "sources") | sources
    names: dict[str, str] = {canonicalize_name(package): _index_name(source) for package, source in sources.items()}
    return [
        replace(index, packages=tuple(package for package, name in names.items() if name and name == index.name))
        for index in indexes
    ]


def _table(table: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := table.get(key), dict) else {}


def _index_name(source: Any) -> str:
    """Of the first of a package's sources that holds on this machine."""
    try:
        for choice in source if isinstance(source, list) else [source]:
            if "marker" not in choice or Marker(choice["marker"]).evaluate({"extra": ""}):
                return str(choice.get("index", ""))
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise SettingsError(f"pyproject.toml: 'tool.uv.sources' cannot be read: {error}") from None
    return ""
