"""What this machine can do."""

import os
from functools import cache

import pytest

from truewheel.errors import MachineError
from truewheel.observer import Observer
from truewheel.sandbox.choose import open_sandbox
from truewheel.store.disk import Store


def lacks(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@cache
def _problem(sandbox):
    try:
        open_sandbox(sandbox, Store(Observer()), offline=False)
    except MachineError as error:
        return error.message
    return ""


def require_sandbox(name):
    if problem := _problem(name):
        lacks(problem)


def quickest_sandbox():
    """For tests that do not depend on which one it is."""
    name = "docker" if _problem("bwrap") else "bwrap"
    require_sandbox(name)
    return name
