"""A group's commands, each imported when it is used, since importing is most of a short run."""

from collections import UserDict
from importlib import import_module
from typing import Any

import click


class LazyCommands(UserDict[str, Any]):
    """A value may be the name of the module in this package that has the command."""

    def __getitem__(self, name: str) -> click.Command:
        found = self.data[name]
        if isinstance(found, str):
            found = getattr(import_module(f"{__package__}.{found}"), name.replace("-", "_"))
        command: click.Command = found
        return command
