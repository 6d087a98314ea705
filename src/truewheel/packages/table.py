"""Looking things up in the table of conda-forge's packages."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Literal, get_args

Kind = Literal["libraries", "headers", "programs", "tools", "compilers", "present"]
Field = Literal["names", "headers", "libs", "pc", "cmake", "bin"]

# A library's own name, within those of its packages for developers and for users.
_STEM = re.compile(r"(?:lib)?(.+)-dev(?:el)?|lib(.*[a-z])\d*|(.+?)(?:-libs)?")
_GLOB = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Row:
    kind: Kind
    # Those of conda-forge. The first is the row's own.
    packages: tuple[str, ...]
    language: str
    # In small letters.
    words: Mapping[Field, tuple[str, ...]]


@cache
def _table() -> dict[str, dict[str, dict[str, str]]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def rows() -> list[Row]:
    return [
        Row(
            kind,
            () if kind == "present" else (name, *fields.get("with", "").split()),
            fields.get("language", ""),
            {field: tuple(fields.get(field, "").lower().split()) for field in get_args(Field)},
        )
        for kind in get_args(Kind)
        for name, fields in _table()[kind].items()
    ]


def _words(field: Field) -> Iterator[tuple[str, Row]]:
    return ((word, row) for row in rows() for word in row.words[field])


def find(field: Field, name: str) -> Row | None:
    """A row that spells the name out wins over one that has a glob for it."""
    name = name.lower()
    exact = next((row for word, row in _words(field) if word == name), None)
    return exact or next((row for word, row in _words(field) if _GLOB.search(word) and fnmatchcase(name, word)), None)


def names() -> list[str]:
    """Of other systems' packages."""
    return [word for word, _ in _words("names") if not _GLOB.search(word)]


def named(name: str) -> list[Row]:
    """What a package, a group or a glob of another system stands for. It is empty if that is not known."""
    name = name.lower()
    if group := _table()["groups"].get(name):
        return [row for member in str(group).split() for row in named(member)]
    if _GLOB.search(name) and (matching := [row for word, row in _words("names") if fnmatchcase(word, name)]):
        return matching
    if row := find("names", name):
        return [row]
    for_developers = ((word, row) for word, row in _words("names") if word.endswith(("-dev", "-devel")))
    return [row for word, row in for_developers if _stem(word) == _stem(name)][:1]


def _stem(name: str) -> str:
    return match[match.lastindex or 0] if (match := _STEM.fullmatch(name)) else name
