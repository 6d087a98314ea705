"""What differs between the systems whose Pythons run in a sandbox. Each has a module here."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, cast

from .. import messages


class System(Protocol):
    # The file of `hooks` that tells a process of it who its parents are.
    PARENTS: str

    def create_environment(self, request: messages.Install) -> None:
        """An empty one, in which `bin/python` starts its interpreter."""

    def destination(self, environment: str, distribution: str) -> Mapping[str, Any]:
        """The arguments of `installer`'s destination."""

    def link_programs(self, environment: str) -> None:
        """So that the shell finds in `bin` those that were installed."""

    def path(self, path: str | Path) -> str:
        """As its programs spell it."""

    def prepare(self, env: Mapping[str, str]) -> dict[str, str]:
        """Make ready to run its programs, which get these variables."""


def system_of(name: str) -> System:
    return cast("System", importlib.import_module(f"{__name__}.{name}"))


def site_packages(environment: str) -> Path:
    """The environment may be of another Python than the guest's own."""
    return min([*Path(environment).glob("lib/python3.*/site-packages"), *Path(environment).glob("Lib/site-packages")])
