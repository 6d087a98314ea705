"""Cargo's formats, and finding its registry."""

import tomllib

import msgspec
import pytest

from support.crates import Registry
from support.downloads import Site
from support.servers import serving
from truewheel.errors import JobError, LockError, MachineError, SettingsError
from truewheel.fetch import crates
from truewheel.fetch.crates_config import read_registry
from truewheel.fetch.crates_manifest import crate_pin, entry_of, locked_packages, satisfies
from truewheel.observer import Observer
from truewheel.store.disk import Store


@pytest.fixture
def registry(tmp_path, monkeypatch):
    (made := Registry(tmp_path / "registry")).publish("Alpha", "1.0.0+build.1")
    monkeypatch.setenv("CARGO_HOME", made.variables["CARGO_HOME"])
    return made


@pytest.fixture
def fetcher(tmp_path):
    return crates.Crates(Store(Observer(), tmp_path / "store"), pytest.fail)


def _replaced(**more):
    return {"source": {"crates-io": {"replace-with": "my-own"}, **more.pop("source", {})}, **more}


@pytest.mark.parametrize(
    ("requirement", "inside", "outside"),
    [
        ("1.2.3", "1.2.3 1.10.0+build", "1.2.2 2.0.0 1.3.0-rc.1"),
        ("^0.2", "0.2.0 0.2.9", "0.3.0"),
        ("0.0.3", "0.0.3", "0.0.4"),
        ("0.0", "0.0.7", "0.1.0"),
        ("0", "0.9.0", "1.0.0"),
        ("~1.2.3", "1.2.9", "1.3.0"),
        ("~1", "1.9.0", "2.0.0"),
        ("1.2.*", "1.2.9", "1.3.0"),
        ("*", "0.0.1", "1.0.0-alpha"),
        ("= 1.2", "1.2.5", "1.3.0"),
        (">0.52, <=0.61", "0.53.0 0.61.2", "0.52.9 0.62.0"),
        ("1.0.0-rc.2", "1.0.0-rc.10 1.1.0", "1.0.0-rc.1 1.0.0-beta 1.1.0-rc.3"),
    ],
)
def test_requirements_mean_what_they_do_to_cargo(requirement, inside, outside):
    assert [it for it in f"{inside} {outside}".split() if satisfies(it, requirement)] == inside.split()


def test_an_entry_has_all_that_decides_a_crates_features():
    manifest = """
        package = { name = "it", version = "1.0.0", links = "z", rust-version = "1.70" }
        features = { fast = ["dep:new", "old?/x"] }
        dependencies.new = { package = "old", version = "2", optional = true, default-features = false }
        target.'cfg(unix)'.build_dependencies.cc = { version = "1", features = ["parallel"], default_features = false }
        dev-dependencies.plain = "3"
    """
    entry = entry_of(tomllib.loads(manifest), "0" * 64)
    assert (entry.links, entry.rust_version, entry.features) == ("z", "1.70", {"fast": ["dep:new", "old?/x"]})
    assert list(map(msgspec.structs.astuple, entry.deps)) == [
        ("new", "2", [], True, False, None, "normal", None, "old"),
        ("plain", "3", [], False, True, None, "dev", None, None),
        ("cc", "1", ["parallel"], False, False, "cfg(unix)", "build", None, None),
    ]


def test_the_first_format_of_a_lock_gives_its_checksums():
    package = {"name": "it", "version": "1.0.0", "source": "s"}
    (locked,) = locked_packages({"package": [package], "metadata": {"checksum it 1.0.0 (s)": "a" * 64}})
    assert locked.checksum == "a" * 64


def test_a_mirror_gets_its_token_and_the_server_of_its_files_does_not(registry, fetcher):
    with serving(Site(registry.folder)) as index, serving(Site(registry.folder)) as files:
        registry.serve_at(files.url)
        registry.configure(_replaced(registries={"my-own": {"index": f"sparse+{index.url}/index/"}}))
        registry.configure({"registries": {"my-own": {"token": "Bearer secret"}}}, "credentials.toml")
        (entry,) = fetcher.resolve("alpha")
        assert fetcher.fetch(entry.pin).read_bytes() == registry.file("Alpha", "1.0.0+build.1").read_bytes()
        assert fetcher.resolve("absent") == []
    assert {headers["Authorization"] for *_, headers in index.requests} == {"Bearer secret"}
    assert [headers["Authorization"] for *_, headers in files.requests] == [None]


def test_the_default_registry_is_the_one_that_cargo_has(registry, tmp_path):
    registry.configure({})
    (cargo := tmp_path / "cargo").write_bytes(b"\0sparse+VERSIONsparse+https://index.example.org/next")
    assert read_registry(lambda: cargo).index == "https://index.example.org"
    cargo.write_bytes(b"older")
    with pytest.raises(MachineError, match="knows no sparse registry"):
        read_registry(lambda: cargo)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"replace-with": "crates-io"}, "in a circle"),
        ({"registry": "https://example.org/index.git"}, "neither a sparse registry nor a local one"),
        ({"registry": 1}, "cannot be read"),
    ],
)
def test_settings_that_cannot_be_followed_are_refused(registry, source, message):
    registry.configure(_replaced(source={"my-own": source}))
    with pytest.raises(SettingsError, match=message):
        read_registry(pytest.fail)


def test_a_crate_must_be_the_one_that_its_pin_names(registry, fetcher):
    (entry,) = fetcher.resolve("alpha")
    fetcher.fetch(entry.pin)
    with pytest.raises(LockError, match="is that of Alpha"):
        fetcher.entry(crate_pin("other", "1.0.0", entry.cksum))
    registry.publish("broken", "1.0.0", files={"Cargo.toml": "["})
    with pytest.raises(JobError, match=r"no Cargo\.toml that can be read"):
        fetcher.fetch(fetcher.resolve("broken")[0].pin)


def test_a_crate_may_not_be_endless(registry, fetcher, monkeypatch):
    with serving(Site(registry.folder)) as site:
        registry.configure(_replaced(source={"my-own": {"registry": registry.serve_at(site.url)}}))
        (entry,) = fetcher.resolve("alpha")
        monkeypatch.setattr(crates, "_MOST_BYTES", 10)
        with pytest.raises(JobError, match="which is the limit"):
            fetcher.fetch(entry.pin)
