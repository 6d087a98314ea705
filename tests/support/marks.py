"""Marks that leave some cases of a test to `nox -s slow-tests`."""

import pytest


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def slow_rows(*rows):
    """For a test with several parameters."""
    return [pytest.param(*row, marks=pytest.mark.slow) for row in rows]


# Without it, a test that takes `sandbox` is slow in Docker.
quick_in_docker = pytest.mark.parametrize("sandbox", ["docker", "bwrap"], indirect=True)
