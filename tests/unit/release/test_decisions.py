"""Policies, tags, differences and the manifest's format, without a sandbox."""

import io
import tarfile
import zipfile
from pathlib import Path, PurePosixPath

import pytest
from packaging.version import Version

from truewheel.errors import SettingsError
from truewheel.release.checkout import Commit, matching_tag
from truewheel.release.difference import differences
from truewheel.release.policy import Policy, find_policy
from truewheel.release.sources import forgotten


@pytest.mark.parametrize(
    ("line", "size"), [("1500", 1500), ('"2 MB"', 2_000_000), ('"1.5KiB"', 1536), ('"3m"', 3_000_000)]
)
def test_a_policy_as_windows_saves_it(write, line, size):
    text = f"\ufeffmax-size = {line}\r\nwaive = 'license:libz, size'\r\n"
    policy = find_policy(write({"release/any.toml": text.encode()}))
    assert (policy.max_size, policy.waive) == (size, ("license:libz", "size"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tag_prefix = 'v'", "did you mean 'tag-prefix'"),
        ("waive = ['licence']", "did you mean 'license'"),
        ("[tool.release]\nrequire_tests = true", "tool"),
        ("max-size = 'big'", "is not a size"),
        ("source = 'nowhere'", "is not a Python project"),
        ("version = 2\nmatrix = 'x'", "format version 2"),
    ],
)
def test_a_mistake_in_a_policy_is_named(write, line, message):
    with pytest.raises(SettingsError) as caught:
        find_policy(write({"release/any.toml": line}))
    assert message in caught.value.message + caught.value.hint


def test_a_policy_that_names_its_source_is_for_no_other(write, commit):
    files = {"release/policy.toml": "source = 'one'\nrequire-tag = true", "one/setup.py": "", "two/setup.py": ""}
    top = commit(write(files))
    assert find_policy(top) == find_policy(top / "one") == Policy(top / "one", require_tag=True)
    assert find_policy(top / "two") == Policy(top / "two")


@pytest.mark.parametrize(
    ("tags", "prefix", "expected"),
    [
        (["v1.0.0"], None, "v1.0.0"),
        (["1.0rc1", "My_Demo-1.0"], None, "My_Demo-1.0"),
        (["release/v1.0"], None, "release/v1.0"),
        (["other-2.0", "latest"], None, ""),
        (["v2.0", "core/1.0"], "core/", "core/1.0"),
        (["v1.0"], "core/", ""),
    ],
)
def test_which_tags_state_the_version(tags, prefix, expected):
    policy = Policy(Path(), tag_prefix=prefix)
    assert matching_tag(Commit("", "", tags, tags, set()), "my-demo", Version("1.0"), policy) == expected


def _wheel(folder, members):
    Path(folder).mkdir()
    with zipfile.ZipFile(path := Path(folder, "a.whl"), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return path


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ({"a": b"\0\1", "c": "x"}, ["b is only in the first", "c is only in the second"]),
        ({"a": b"\0\2", "b": "x"}, ["a: byte 1: 01, then 02"]),
        ({"b": "x", "a": b"\0\1"}, ["the members are the same, but their order or their compression is not"]),
    ],
)
def test_how_two_wheels_differ(second, expected):
    assert differences(_wheel("one", {"a": b"\0\1", "b": "x"}), _wheel("two", second)) == expected


def test_two_sdists_that_differ_in_a_mode():
    for folder, mode in (("one", 0o644), ("two", 0o755)):
        Path(folder).mkdir()
        with tarfile.open(Path(folder, "a.tar.gz"), "w:gz") as archive:
            archive.addfile(tarfile.TarInfo("a/run").replace(mode=mode), io.BytesIO())
    assert differences(Path("one/a.tar.gz"), Path("two/a.tar.gz")) == ["a/run: its mode is 0o644, then 0o755"]


def test_which_files_an_sdist_has_forgotten():
    shipped = ["setup.py", "pkg/__init__.py", "src/core.c", "tests/test_a.py"]
    forgot = ["pkg/extra.py", "pkg/sub/__init__.py", "src/fast.h"]
    needless = ["noxfile.py", "pkg/notes.txt", "pkg/scripts/run.py", "tests/conftest.py", "examples/main.c"]
    found = forgotten(list(map(PurePosixPath, shipped + forgot + needless)), set(map(PurePosixPath, shipped)))
    assert list(map(str, found)) == forgot
