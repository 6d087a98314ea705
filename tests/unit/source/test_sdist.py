"""Opening a folder or an sdist."""

import io
import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from truewheel.errors import SettingsError
from truewheel.source.project import open_project

PYPROJECT = b'[project]\nname = "My_Demo"\n'


def member(name, content=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, io.BytesIO(content)


def tar(*members, top="demo-1.0/", name="demo-1.0.tar.gz", **options):
    with tarfile.open(name, "w:" + name.rpartition(".")[2], **options) as archive:
        for info, content in (member(f"{top}pyproject.toml", PYPROJECT), *members):
            archive.addfile(info, content)
    return Path(name)


def zipped(files, name="demo-1.0.zip"):
    with zipfile.ZipFile(name, "w") as archive:
        for path, content in {"demo-1.0/pyproject.toml": PYPROJECT, **files}.items():
            archive.writestr(path, content)
    return Path(name)


def opened(source):
    return open_project(Path(source), Path("deep/unpacked").absolute())


@pytest.mark.parametrize("top", ["demo-1.0/", "./demo-1.0/", "", "d\u00e9mo (1)/"])
@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
def test_the_project_is_found_in_a_tar(top, compression):
    project = opened(tar(member("._demo-1.0", b"macOS"), top=top, name=f"a.tar.{compression}"))
    assert (project.name, project.git_root) == ("my-demo", None)
    assert project.shown(project.folder / "pyproject.toml") == f"a.tar.{compression}/pyproject.toml"


@pytest.mark.parametrize("name", ["demo.zip", "DEMO.ZIP"])
def test_a_zip_keeps_its_scripts_executable(name):
    script = zipfile.ZipInfo("demo-1.0/configure")
    script.external_attr = 0o100755 << 16
    folder = opened(zipped({script: "#!/bin/sh", "__MACOSX/x": ""}, name)).folder
    assert (folder / "configure").stat().st_mode & 0o100
    assert not (folder / "pyproject.toml").stat().st_mode & 0o100


@pytest.mark.parametrize(
    "attributes",
    [
        {"name": "../escaped"},
        {"name": "demo-1.0/../../escaped"},
        {"name": "demo-1.0/escaped", "type": tarfile.LNKTYPE, "linkname": "../../outside"},
        {"name": "demo-1.0/escaped", "type": tarfile.CHRTYPE},
        {"name": "demo-1.0/escaped", "type": tarfile.FIFOTYPE},
    ],
)
def test_a_hostile_member_is_refused_by_name(attributes, tmp_path):
    (tmp_path / "outside").write_text("private")
    with pytest.raises(SettingsError, match=r"demo-1\.0\.tar\.gz is refused: .*escaped"):
        opened(tar(member(**attributes)))
    assert list(tmp_path.rglob("escaped")) == []


@pytest.mark.parametrize("make", [lambda name: tar(member(name)), lambda name: zipped({name: ""})], ids=["tar", "zip"])
def test_an_absolute_member_is_refused(make, tmp_path):
    with pytest.raises(SettingsError, match="would land outside"):
        opened(make(f"{tmp_path}/escaped"))
    assert list(tmp_path.rglob("escaped")) == []


def test_nothing_is_written_through_a_link_that_leaves_the_archive(tmp_path):
    (tmp_path / "victim").mkdir()
    folder = opened(
        tar(
            member("demo-1.0/absolute", type=tarfile.SYMTYPE, linkname=str(tmp_path / "victim")),
            member("demo-1.0/absolute/a"),
            member("demo-1.0/relative", type=tarfile.SYMTYPE, linkname="../../../victim"),
            member("demo-1.0/relative/b"),
            member("demo-1.0/inside", type=tarfile.SYMTYPE, linkname="pyproject.toml"),
            member("demo-1.0/setuid", mode=0o4755),
        )
    ).folder
    assert os.listdir(tmp_path / "victim") == []
    assert (folder / "inside").readlink() == Path("pyproject.toml")
    assert (folder / "setuid").stat().st_mode & 0o7777 == 0o755


def flip_a_byte(content):
    return content.replace(b"return 42", b"return 43")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:700], lambda data: b"", lambda data: b"<html>Not found</html>", flip_a_byte]
)
def test_a_damaged_download_is_refused(damage):
    path = tar(member("demo-1.0/a.c", b"return 42;"), compresslevel=0)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SettingsError, match=r"demo-1\.0\.tar\.gz is not an sdist, or is damaged"):
        opened(path)


@pytest.mark.parametrize(
    "attributes",
    [{"name": "demo-1.0/b", "type": tarfile.LNKTYPE, "linkname": "demo-1.0/a"}, {"name": "demo-1.0/pyproject.toml/x"}],
)
def test_members_that_contradict_each_other_are_damage(attributes):
    with pytest.raises(SettingsError, match="is damaged"):
        opened(tar(member(**attributes)))


def test_an_empty_archive_is_no_project():
    zipfile.ZipFile("empty.zip", "w").close()
    with pytest.raises(SettingsError, match=r"empty\.zip is not a Python project"):
        opened("empty.zip")


def test_a_wheel_is_no_sdist():
    with pytest.raises(SettingsError, match="is not an sdist"):
        opened(zipped({}, "demo-1.0-py3-none-any.whl"))


def test_a_missing_source_and_a_folder_without_a_project_are_named(write):
    with pytest.raises(SettingsError, match="nowhere does not exist"):
        opened("nowhere")
    with pytest.raises(SettingsError, match="demo is not a Python project"):
        opened(write({"main.c": ""}))


def test_no_file_is_read_through_a_link_that_leaves_the_project(write):
    outside, folder = write({"other.toml": PYPROJECT}, "elsewhere"), write({"setup.py": ""})
    (folder / "tests.txt").symlink_to(outside / "other.toml")
    assert opened(folder).find("tests.txt") is None
    (folder / "pyproject.toml").symlink_to(outside / "other.toml")
    with pytest.raises(SettingsError, match=r"pyproject\.toml is a link that leaves the project"):
        opened(folder)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"pyproject.toml": b"\xef\xbb\xbf[project]\r\nname = 'A.b'\r\n"}, "a-b"),
        ({"setup.py": "", "PKG-INFO": "Metadata-Version: 2.1\r\nName: From_Info\r\n"}, "from-info"),
        ({"setup.py": "", "setup.cfg": "[metadata]\nname = from.cfg\n"}, "from-cfg"),
        ({"setup.py": b"# caf\xe9\nsetup(\n    name='from_setup',\n)"}, "from-setup"),
        ({"setup.py": "setup(name=NAME)"}, "projet-d-t-copie-2"),
    ],
)
def test_the_name_is_found_without_running_anything(write, files, name):
    assert opened(write(files, "Projet d'\u00e9t\u00e9 (copie 2)")).name == name


def test_an_sdist_keeps_its_authors_files_but_not_an_old_builds(snapshot):
    kept = ["demo.egg-info/SOURCES.txt", "core.c", "core.o", "libcore.so", "build/make.py"]
    stale = ["build/lib.linux-x86_64-cpython-312/old.py", "CMakeCache.txt"]
    taken = snapshot(tar(*(member(f"demo-1.0/{name}") for name in kept + stale)))
    assert taken.files == {"pyproject.toml", *kept}
