import os

import pytest

from support import machine
from support.marks import slow
from support.project import Project

# Fixtures that are made once for a module, and are too costly for each worker to make.
_COSTLY = {"actionlint", "built", "faulty", "portable"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, one worker takes such a module whole. All other tests go to whichever is free."""
    whole = {item.path for item in items if _COSTLY.intersection(item.fixturenames)}
    for item in items:
        if item.path in whole:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture
def project(tmp_path):
    """A setuptools project with one C module, for a test to alter. The store holds no result of it."""
    (made := Project(tmp_path / "sample", tmp_path / "out")).borrow_resolution()
    made.settings("tests", unique=os.urandom(8).hex())
    return made


@pytest.fixture(params=[*slow("docker"), "bwrap"])
def sandbox(request):
    machine.require_sandbox(request.param)
    return request.param


@pytest.fixture
def both_sandboxes():
    for name in ("docker", "bwrap"):
        machine.require_sandbox(name)
