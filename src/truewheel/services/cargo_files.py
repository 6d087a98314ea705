"""What a project's own Cargo.lock and Cargo.toml files declare. They are read as data, wherever in it they are."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from truewheel.errors import SettingsError
from truewheel.fetch.crates import MALFORMED
from truewheel.fetch.crates_manifest import Dependency, Locked, dependencies, locked_packages
from truewheel.files import read_toml
from truewheel.hosts import plain_address
from truewheel.locks.model import ServedPin

_GIT_SOURCE = re.compile(r"git\+(?P<url>[^?#]+)(\?(?P<kind>\w+)=(?P<name>[^#]*))?#(?P<commit>[0-9a-f]{40})")
_T = TypeVar("_T")


class CargoFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def packages(self) -> list[Locked]:
        return self._read("Cargo.lock", locked_packages)

    @cached_property
    def requirements(self) -> list[Dependency]:
        return [it for it in self._read("Cargo.toml", dependencies) if not it.registry]

    @cached_property
    def pins(self) -> dict[str, set[ServedPin]]:
        """By name in lower case. A package from elsewhere has none, but cargo looks it up if it is a patch."""
        found: dict[str, set[ServedPin]] = {it.name.lower(): set() for it in self.packages}
        for it in self.packages:
            if it.is_from_default_registry and it.checksum:
                found[it.name.lower()].add(it.pin)
        return found

    def commits(self, url: str) -> dict[str, set[str]]:
        """Those that the locks take from this repository, by their branch. That of a tag or a revision is empty."""
        found = defaultdict(set)
        for match in filter(None, (_GIT_SOURCE.fullmatch(it.source) for it in self.packages)):
            with suppress(ValueError):
                if plain_address(match["url"]).rstrip("/") == url.rstrip("/"):
                    branch = f"refs/heads/{unquote(match['name'])}" if match["kind"] == "branch" else ""
                    found[branch if match["kind"] else "HEAD"].add(match["commit"])
        return found

    def likely_needed(self, name: str) -> set[str]:
        """Besides this crate. An sdist's lock often has many entries that only the rest of its repository needs."""
        edges: dict[str, set[str]] = defaultdict(set)
        for it in self.packages:
            edges[it.name.lower()] |= {text.partition(" ")[0].lower() for text in it.dependencies}
        found: set[str] = set()
        more = {name, *(it.crate for it in self.requirements if it.kind != "dev")}
        while more := (more & self.pins.keys()) - found:
            found |= more
            more = {other for it in more for other in edges[it]}
        return found

    def _read(self, name: str, parse: Callable[[dict[str, Any]], Iterable[_T]]) -> list[_T]:
        found: list[_T] = []
        for path in self._paths:
            # It may be a test's or a template. If cargo reads it, cargo says what is wrong.
            with suppress(SettingsError, *MALFORMED):
                found += parse(read_toml(path)) if path.name == name else ()
        return found

    @cached_property
    def _paths(self) -> list[Path]:
        return sorted(self._walk())

    def _walk(self) -> Iterator[Path]:
        for parent, folders, files in os.walk(self._folder):
            # The lock of a vendored crate is never used.
            is_vendored = ".cargo-checksum.json" in files
            folders[:] = [] if is_vendored else [name for name in folders if name != ".git"]
            for name in () if is_vendored else {"Cargo.lock", "Cargo.toml"}.intersection(files):
                if Path(os.path.realpath(path := Path(parent, name))).is_relative_to(self._folder.resolve()):
                    yield path
