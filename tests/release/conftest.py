import shutil

import pytest
from filelock import FileLock

from support.command import PYTHON
from support.project import Project

_PRIVATE = {"CIBW_ENVIRONMENT": "FLAVOUR=only-the-maker-knows"}


@pytest.fixture(scope="session")
def _made(tmp_path_factory, worker_id):
    """Once for all workers."""
    top = tmp_path_factory.getbasetemp()
    top = (top if worker_id == "master" else top.parent) / "one-release"
    with FileLock(f"{top}.lock"):
        if not (top / "dist").exists():
            project = Project(top / "sample", top / "dist")
            project.write("ci/all.toml", f'configs = ["release", "release,avx2"]\npython = "{PYTHON}"')
            project.pyproject["project"]["requires-python"] = ">=3.10"
            project.settings(
                before_build="env", test_command="env; python -c 'import sample; assert sample.answer() == 7'"
            )
            project.make_releasable()
            made = project.release("--matrix", "all", env={"TWINE_PASSWORD": "a password of the host", **_PRIVATE})
            assert made.status == 0, made.output
    return top / "dist"


@pytest.fixture
def dist(_made, tmp_path):
    """A copy of a release of sample 2.0, with a portable wheel and one for AVX2."""
    return shutil.copytree(_made, tmp_path / "dist")
