"""The options that cibuildwheel will have for a handed cell, and the paths that they name."""

import os
import re
import shlex
from functools import cached_property
from pathlib import Path

from truewheel.ci.cells import Cell
from truewheel.plan.cibuildwheel import find_table
from truewheel.plan.stack import Stack
from truewheel.platforms.builds import SYSTEMS
from truewheel.settings.cibuildwheel_platforms import PlatformOptions, variable
from truewheel.source.named import named_files, written_paths
from truewheel.source.project import Project

_OF_BUILD = (
    *("before-all", "before-build", "repair-wheel-command", "audit-command"),
    *("environment", "config-settings", "dependency-versions"),
)
_OF_TESTS = ("before-test", "test-command", "test-requires")


class Options:
    """The current folder is the top of the repository."""

    def __init__(self, project: Project) -> None:
        self._project = project
        origin, table, _ = find_table(project) or ("", {}, None)
        self._of_platforms = {name: PlatformOptions(origin, table, it.table) for name, it in SYSTEMS.items()}
        # From the top. An sdist's files are nowhere in the checkout.
        self.package = Path() if project.archive else Path(os.path.relpath(project.folder))

    def get(self, cell: Cell, key: str) -> str:
        assert cell.handover
        given = cell.handover.variables.get(variable(key))
        return self._of_platforms[cell.platform].get(key, cell.builds[0]) if given is None else given

    @cached_property
    def rust_version(self) -> str:
        """rustup finds by itself any that the `languages` setting does not name."""
        named = Stack(self._project, ()).resolve().settings.languages
        return next((it.removeprefix("rust=") for it in named if it.startswith("rust=")), "")

    def root(self, cell: Cell) -> Path:
        """The folder that cibuildwheel starts in, which `{project}` means. On Linux it sees nothing else.

        For a package in a subfolder, that is the top unless the options mean the subfolder, as they do to truewheel.
        """
        if self.package == Path():
            return self.package
        keys = (*_OF_BUILD, *_OF_TESTS)
        named = [path for base, path in self._paths(cell, keys) if base != "package"] + self._test_sources(cell)
        if any(os.path.exists(path) and not os.path.exists(self.package / path) for path in named):
            return Path()
        is_bare = any(re.search(r"\{project\}(?![/\\])", self.get(cell, key)) for key in keys)
        return self.package if is_bare or any(os.path.exists(self.package / path) for path in named) else Path()

    def named_by_build(self, cell: Cell) -> set[Path]:
        """From the top."""
        return named_files((self.get(cell, key) for key in _OF_BUILD), self.root(cell), self.package)

    def test_sources(self, cell: Cell) -> list[Path]:
        return [self.root(cell) / path for path in self._test_sources(cell)]

    def _test_sources(self, cell: Cell) -> list[str]:
        return shlex.split(self.get(cell, "test-sources"))

    def _paths(self, cell: Cell, keys: tuple[str, ...]) -> list[tuple[str, str]]:
        """Each with its placeholder, if it has one. A bare word counts only if it is a file, or holds a slash."""
        found = [it for key in keys for it in written_paths(self.get(cell, key))]
        return [
            (base, path)
            for base, path in found
            if base or "/" in path or os.path.isfile(path) or os.path.isfile(self.package / path)
        ]
