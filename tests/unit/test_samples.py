"""What version 0.1.0 wrote still opens. Never write these files again with a later version."""

import shutil
from pathlib import Path

import pytest

from truewheel.locks.model import ProjectLock, read_record
from truewheel.profile.model import read_trace
from truewheel.release.manifest import job_of
from truewheel.release.policy import find_policy
from truewheel.release.verify import verify
from truewheel.reports.ownership import foreign_files

_SAMPLES = Path(__file__).parents[1] / "samples/0.1.0"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(_SAMPLES, tmp_path / "old")


@pytest.mark.parametrize("folder", ["project", "release"])
def test_a_lock(folder):
    lock = read_record(_SAMPLES / folder / "truewheel.lock", ProjectLock)
    assert "gcc" in [part.name for part in lock.toolchains]
    assert "setuptools" in [pin.name for resolution in lock.resolutions for pin in resolution.files]


def test_a_matrix_and_a_policy(old, cli):
    assert cli("ci", "list", "presubmit", folder=old / "project").rows == [
        "cp312-x86_64-release cp312-manylinux_x86_64",
        "cp313-x86_64-release cp313-manylinux_x86_64",
        "cp312-x86_64-release+avx2 cp312-manylinux_x86_64+avx2",
        "cp312-macos cp312-macosx_arm64 (may fail; not hermetic; not run here)",
    ]
    policy = find_policy(old / "project")
    assert (policy.tag_prefix, policy.require_tag, policy.max_size) == ("v", True, 3_000_000)


def test_a_release_verifies_gives_its_job_and_is_published(old, cli):
    manifest = verify(old / "release")
    job = job_of(manifest.builds[0], manifest.project)
    assert (job.name, job.settings.environment) == ("cp312-x86_64-release", (("MODE", '"plain"'),))
    assert cli("publish", old / "release", "--index-dir", old / "index").status == 0
    assert "tiny-1.0.tar.gz" in (old / "index/no-label/tiny/index.html").read_text()


@pytest.mark.parametrize("folder", ["reports", "release/.reports"])
def test_reports_and_traces(cli, folder):
    assert foreign_files(_SAMPLES / folder) == []
    assert "build" in [span.name for span in read_trace(_SAMPLES / folder).spans("phase")]
    assert "tiny.c" in cli("profile", _SAMPLES / folder).out


def test_an_export_is_replaced_with_force(old, cli):
    with (old / "project/ci/presubmit.toml").open("a") as matrix:
        matrix.write('install = "./tools/truewheel"\n')
    pipeline = old / "project/gitlab.yml"
    arguments = ("ci", "export", "gitlab", "presubmit", "--output", pipeline)
    assert "--force" in cli(*arguments, folder=old / "project").err
    assert cli(*arguments, "--force").status == 0
    assert "truewheel==" not in pipeline.read_text()
