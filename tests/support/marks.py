"""Marks that leave some cases of a test to `nox -s slow-tests`."""

import pytest


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


slow_in_docker = pytest.mark.parametrize("sandbox", [*slow("docker"), "bwrap"], indirect=True)
