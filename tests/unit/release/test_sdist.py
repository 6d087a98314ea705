"""The name of a release's sdist, and its nightly version."""

import io
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from truewheel.errors import SettingsError
from truewheel.guest import paths
from truewheel.guest.formats.sdist import repack, restate_version
from truewheel.release import archives, gates
from truewheel.release.publish import plan_shipments


@pytest.fixture
def sdist(tmp_path):
    files = {"PKG-INFO": b"Name: My.Odd-Name\nVersion: 1.0RC1\n", "odd/__init__.py": b"__version__ = '1.0rc1'\n"}
    with tarfile.open(path := tmp_path / "My.Odd-Name-1.0RC1.tar.gz", "w:gz") as tar:
        for name, content in files.items():
            (member := tarfile.TarInfo(f"My.Odd-Name-1.0RC1/{name}")).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize(("date", "version"), [("", "1.0rc1"), ("20240305", "1.0rc1.dev20240305")])
def test_a_backends_sdist_is_named_as_pep_625_demands(sdist, monkeypatch, date, version):
    monkeypatch.setattr(paths, "SDIST", "made")
    repack(sdist, 0, date, "[project]")
    code = archives.read(Path(f"made/my_odd_name-{version}.tar.gz"), f"my_odd_name-{version}/odd/__init__.py")
    assert code == f"__version__ = '{version}'\n".encode()


def test_a_given_one_is_renamed_with_its_folder(sdist):
    assert len(list(gates.check_file_name(sdist))) == 1
    copy = gates.copy_sdist(sdist, Path())
    assert list(gates.check_file_name(copy)) == []
    assert archives.read(copy, "my_odd_name-1.0rc1/PKG-INFO") == archives.metadata(sdist)


def test_publish_refuses_another_name_before_it_asks_the_index():
    builds = [SimpleNamespace(label="", wheel="a.whl")]
    manifest = SimpleNamespace(project="my-name", project_version="1.0", sdist="My-Name-1.0.tar.gz", builds=builds)
    manifest.gathered = []
    with pytest.raises(SettingsError, match=r"demands my_name-1\.0\.tar\.gz"):
        plan_shipments(Path(), manifest, SimpleNamespace(is_pypi=True), [], None)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.py", '__version__: str = "1.0"  # ours', '__version__: str = "1.0.dev5"  # ours'),
        ("a.py", 'version = "1.0"\n__version__ = "2.0"', 'version = "1.0"\n__version__ = "2.0"'),
        (
            "_version.py",
            "VERSION = '1.0'\n__version_tuple__ = (1, 0)",
            "VERSION = '1.0.dev5'\n__version_tuple__ = (1, 0, 'dev5')",
        ),
    ],
)
def test_only_the_projects_own_version_is_restated(name, before, after):
    assert restate_version(name, before.encode(), "1.0", "1.0.dev5") == after.encode()
