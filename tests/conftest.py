import pytest

from support import machine
from support.project import Project


@pytest.fixture
def project(tmp_path):
    """A setuptools project with one C module, for a test to alter."""
    return Project(tmp_path / "sample", tmp_path / "out")


@pytest.fixture(params=["docker", "bwrap"])
def sandbox(request):
    machine.require_sandbox(request.param)
    return request.param


@pytest.fixture
def both_sandboxes():
    for name in ("docker", "bwrap"):
        machine.require_sandbox(name)
