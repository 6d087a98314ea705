"""A place that Python packages come from, and the ways in which pip's and uv's settings name one."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from truewheel.errors import SettingsError
from truewheel.redaction import keep_private

# The address of the public index, which only the code that downloads knows.
PUBLIC = ""


@dataclass(frozen=True)
class Index:
    url: str
    name: str = ""
    # One page or folder with the files of all packages, as `--find-links` names.
    is_flat: bool = False
    # It takes the place of the public index.
    is_default: bool = False
    # Whether whoever listed it meant the order. pip gives the order of its indexes no meaning.
    is_ordered: bool = True
    # It is asked only for its `packages`.
    is_explicit: bool = False
    # These come from no other index.
    packages: tuple[str, ...] = ()
    # The statuses by which it says that it lacks a package, besides 404.
    lacking: tuple[int, ...] = ()

    @property
    def path(self) -> Path:
        """Of a `file:` address."""
        return Path(unquote(urlsplit(self.url).path))


class _UvIndex(msgspec.Struct, rename="kebab"):
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False
    format: str = "simple"
    ignore_error_codes: tuple[int, ...] = ()


class _UvTable(msgspec.Struct, rename="kebab"):
    index: list[_UvIndex] = []
    index_url: str = ""
    extra_index_url: list[str] = []
    find_links: list[str] = []


def parse_index(text: str, folder: Path, **traits: Any) -> Index:
    """An address, or a path from `folder`."""
    if re.match(r"file:|[\w+]+://", text):
        keep_private(text)
        return Index(text, **traits)
    return Index(Path(os.path.normpath(folder / os.path.expanduser(text))).absolute().as_uri(), **traits)


def from_pip(option: str, text: str, folder: Path) -> Index:
    """The option is `index-url`, `extra-index-url` or `find-links`."""
    return parse_index(text, folder, is_flat=option == "find-links", is_default=option == "index-url", is_ordered=False)


def from_uv(table: dict[str, Any], file: Path) -> list[Index]:
    """Those of a `uv.toml` or a `[tool.uv]`."""
    try:
        uv = msgspec.convert(uv_settings(table), _UvTable)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{file}: uv's indexes cannot be read: {error}") from None
    named = [
        replace(
            parse_index(it.url, file.parent, name=it.name, lacking=it.ignore_error_codes),
            is_flat=it.format == "flat",
            is_default=it.default,
            is_explicit=it.explicit,
        )
        for it in uv.index
    ]
    return [
        *named,
        *(parse_index(url, file.parent) for url in uv.extra_index_url),
        *(parse_index(url, file.parent, is_default=True) for url in filter(None, [uv.index_url])),
        *(parse_index(url, file.parent, is_flat=True) for url in uv.find_links),
    ]


def uv_settings(table: dict[str, Any]) -> dict[str, Any]:
    """As `uv pip` sees them."""
    pip = table["pip"] if isinstance(table.get("pip"), dict) else {}
    lists = [key for key in pip if isinstance(pip[key], list) and isinstance(table.get(key), list)]
    return table | pip | {key: pip[key] + table[key] for key in lists}


def is_true(text: str) -> bool:
    """As pip reads a switch."""
    return text.lower() in ("1", "true", "yes", "on", "y", "t")
