"""What cargo is shown, and what is pinned of it."""

import json
import tomllib
from types import SimpleNamespace

import pytest
import tomli_w

from support.crates import Registry
from truewheel.fetch.crates_manifest import page_path, precedence, satisfies
from truewheel.files import sha256_of
from truewheel.observer import Observer
from truewheel.pipeline.driver_crates import write_registry
from truewheel.services.crates import CargoRegistry
from truewheel.store.disk import Store


@pytest.fixture
def registry(tmp_path, monkeypatch):
    made = Registry(tmp_path / "registry")
    made.publish("alpha", "1.0.0", {"beta": "1"}, only_on_windows={"windows": "0.1"})
    for name, version in (("beta", "1.0.0"), ("windows", "0.1.0"), ("surplus", "1.0.0")):
        made.publish(name, version)
    monkeypatch.setenv("CARGO_HOME", made.variables["CARGO_HOME"])
    return made


_ALL = ("alpha 1.0.0", "beta 1.0.0", "windows 0.1.0")


class Cargo:
    """It takes the newest fitting version, from the lock if it can, and downloads only what Linux needs."""

    def __init__(self, sample, lock="", *, is_optional=False, **needs):
        self.needs, self.is_optional = needs, is_optional
        self.locked = {it["checksum"] for it in tomllib.loads(lock).get("package", ())}
        sample.write("rust/Cargo.toml", tomli_w.dumps({"dependencies": needs}))
        sample.write("Cargo.lock", lock)
        sample.fake.on_build = self

    def __call__(self, guest):
        self.taken, self.entries, downloads = set(), {}, []
        waiting = [{"name": name, "req": req, "target": None} for name, req in self.needs.items()]
        for need in waiting:
            page = map(json.loads, guest.ask(f"cargo/{page_path(need['name'])}")[1].splitlines())
            if not (fitting := [it for it in page if satisfies(it["vers"], need["req"]) and not it["yanked"]]):
                guest.say(f'error: failed to select a version for the requirement `{need["name"]} = "{need["req"]}"`')
                return None if self.is_optional else guest.fail()
            entry = max(fitting, key=lambda it: (it["cksum"] in self.locked, precedence(it["vers"])))
            self.entries[entry["name"]] = entry
            waiting += entry["deps"]
            downloads += [] if need["target"] else [entry]
        for it in downloads:
            assert guest.ask(f"cargo/crates/{it['name']}/{it['vers']}/download")[0] == 200
            self.taken.add(f"{it['name']} {it['vers']}")
        return None


def _build(sample, *flags, **options):
    built = sample.build(*flags, **options)
    assert built.status == 0, built.output
    return built


def _pinned(lock):
    served = tomllib.loads(lock.read_text()).get("served", ())
    return {f"{pin['name']} {pin['version']}" for it in served for pin in it["pins"]}


def test_a_cargo_lock_decides_whatever_the_index_says_and_needs_no_other_pins(sample, registry):
    cargo = Cargo(sample, registry.lock(*_ALL, "surplus 1.0.0"), alpha="1")
    registry.publish("beta", "1.1.0")
    registry.amend("beta", "1.0.0", yanked=True, features={"default": ["added"], "added": []})
    registry.file("surplus", "1.0.0").unlink()
    assert not _pinned(sample.lock("--build"))
    _build(sample, "--locked", "--offline")
    assert (cargo.taken, cargo.entries["beta"]["features"]) == ({"alpha 1.0.0", "beta 1.0.0"}, {})

    cargo = Cargo(sample, registry.lock("alpha 1.0.0", "beta 1.1.0", "windows 0.1.0"), alpha="1")
    assert "beta-1.1.0.crate is not in the store" in sample.build("--locked", "--offline").refusal(3)
    _build(sample, "--locked", cache=True)
    assert "beta 1.1.0" in cargo.taken
    _build(sample, "--locked", cache=True)
    assert not sample.fake.calls("BuildWheel")


def test_without_a_cargo_lock_the_first_resolution_holds_until_refresh(sample, registry):
    cargo = Cargo(sample, alpha="1")
    _build(sample)
    assert len(sample.fake.calls("BuildWheel")) == 1
    registry.publish("beta", "1.1.0"), registry.publish("windows", "0.1.1")
    _build(sample, "--offline")
    assert _pinned(sample.lock("--build")) == set(_ALL)
    assert _pinned(sample.lock("--refresh")) == {"alpha 1.0.0", "beta 1.1.0", "windows 0.1.1"}
    _build(sample, "--locked", "--offline")
    assert "beta 1.1.0" in cargo.taken


def test_the_rest_of_an_incomplete_cargo_lock_is_pinned(sample, registry):
    registry.publish("beta", "1.1.0")
    cargo = Cargo(sample, registry.lock("beta 1.0.0"), beta="1", alpha="1")
    assert _pinned(sample.lock("--build")) == {"alpha 1.0.0", "windows 0.1.0"}
    _build(sample, "--locked", "--offline")
    assert "beta 1.0.0" in cargo.taken


@pytest.mark.parametrize("is_optional", [False, True])
@pytest.mark.parametrize(("needs", "named"), [({"beta": "2"}, "beta"), ({"beta": "1", "surplus": "1"}, "surplus")])
def test_an_edited_manifest_drops_the_pins_unless_they_must_hold(sample, registry, needs, named, is_optional):
    Cargo(sample, beta="1")
    sample.lock("--build")
    registry.publish("beta", "2.0.0")
    cargo = Cargo(sample, is_optional=is_optional, **needs)
    assert f"does not pin the version of the crate {named}" in sample.build("--locked").refusal(2)
    assert f"pins the version of the crate {named}" in sample.build("--offline").refusal(3)
    assert "truewheel.lock is stale" in _build(sample).output
    assert cargo.taken == {f"{name} {req}.0.0" for name, req in needs.items()}


def test_a_failure_of_another_cause_is_not_tried_again(sample, registry):
    cargo = Cargo(sample, registry.lock(*_ALL), alpha="1")
    sample.fake.on_build = lambda guest: (cargo(guest), guest.fail())
    sample.build().refusal()
    assert len(sample.fake.calls("BuildWheel")) == 1


def test_other_bytes_than_the_checksums_are_refused(sample, registry):
    cargo = Cargo(sample, registry.lock(*_ALL), alpha="1")
    registry.publish("beta", "1.0.0", files={"build.rs": "fn main() {}"})
    assert "beta-1.0.0.crate does not have the SHA-256 that is pinned" in sample.build().refusal(2)
    assert not cargo.taken


def test_locks_that_cargo_does_not_read_may_hold_anything(sample, registry):
    cargo = Cargo(sample, registry.lock(*_ALL), alpha="1")
    sample.write("Cargo.lock", "\ufeff" + registry.lock(*_ALL).replace("\n", "\r\n"))
    sample.write("tests/a/Cargo.lock", registry.lock("beta 1.0.0").replace("1.0.0", "1.5.0"))
    sample.write("tests/b/Cargo.lock", registry.lock("beta 1.0.0").replace("1.0.0", "../1"))
    sample.write("tests/c/Cargo.lock", "{{ template }}")
    sample.write("tests/c/Cargo.toml", "dependencies = 1")
    _build(sample)
    assert cargo.taken == {"alpha 1.0.0", "beta 1.0.0"}


def test_the_crates_of_another_registry_are_not_sought_in_the_default_one(sample, registry):
    sample.write("Cargo.lock", registry.lock("beta 1.0.0", source="sparse+https://example.org/private/"))
    answers = []
    sample.fake.on_build = lambda guest: answers.append(guest.ask("cargo/be/ta/beta"))
    _build(sample)
    assert answers == [(404, b"")]


def test_a_program_that_is_installed_with_its_own_lock_keeps_that(sample, registry):
    registry.publish("tool", "1.0.0", {"alpha": "1"}, files={"Cargo.lock": registry.lock(*_ALL)})
    registry.publish("windows", "0.1.1")
    Cargo(sample, tool="1")
    sample.write("rust/Cargo.toml", "")
    assert _pinned(sample.lock("--build")) >= {"tool 1.0.0", *_ALL}


def test_the_lock_that_cargo_writes_decides_among_crates_that_it_does_not_download(sample, registry):
    registry.publish("windows", "0.1.1")
    cargo, older = Cargo(sample, alpha="1"), registry.entries["windows", "0.1.0"]["cksum"]
    sample.fake.on_build = lambda guest: (cargo(guest), guest.ask(f"cargo/chosen/{older}"))
    assert _pinned(sample.lock("--build")) == set(_ALL)


def test_a_release_lists_the_crates_of_both_locks_and_is_rebuilt_with_them(sample, registry):
    cargo = Cargo(sample, registry.lock("beta 1.0.0"), alpha="1")
    sample.make_releasable()
    released = sample.release()
    assert released.status == 0, released.output
    statement = json.loads(next(sample.out.rglob("*provenance*")).read_text())
    listed = {
        it.get("uri", "").partition("?")[0] for it in statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    }
    assert listed >= {f"pkg:cargo/{it.replace(' ', '@')}" for it in _ALL}

    registry.publish("alpha", "1.1.0")
    verified = sample.truewheel("verify", sample.out, "--rebuild")
    assert verified.status == 0, verified.output
    assert (len(sample.fake.calls("BuildWheel")), cargo.taken) == (1, {"alpha 1.0.0", "beta 1.0.0"})


def test_cibuildwheels_container_is_given_every_pinned_crate(tmp_path, registry):
    (tmp_path / "Cargo.lock").write_text(registry.lock(*_ALL))
    pins = SimpleNamespace(before_upgrade=lambda *_: [], offline=False, served=lambda *_: [])
    store, source = Store(Observer(), tmp_path / "store"), SimpleNamespace(folder=tmp_path)
    service = CargoRegistry(SimpleNamespace(name="", store=store, source=source, pins=pins, listen=lambda: str))
    service.begin(None)
    (folder := tmp_path / "mounted").mkdir()
    with store.scratch():
        write_registry(folder, lambda text: service.answer(text.removeprefix("cargo/")))
    assert {path.stem.replace("-", " ") for path in folder.glob("*.crate")} == set(_ALL)
    assert json.loads((folder / "index/be/ta/beta").read_text())["cksum"] == sha256_of(folder / "beta-1.0.0.crate")


@pytest.mark.parametrize("text", ["../../etc", "be/ta/../x", "crates/beta/1.0.0/download", "crates/../1/download", ""])
def test_anything_else_is_not_found(sample, registry, text):
    answers = []
    sample.fake.on_build = lambda guest: answers.append(guest.ask(f"cargo/{text}"))
    _build(sample)
    assert answers == [(404, b"")]


def test_the_sdist_is_made_without_the_hooks_and_with_the_crates_of_the_build(sample, registry):
    sample.settings(before_all="prepare")
    sample.fake.on_sdist = cargo = Cargo(sample, alpha="1")
    sample.lock("--build")
    sample.make_releasable()
    assert sample.release("--locked").status == 0
    assert len(tomllib.loads((sample.folder / "truewheel.lock").read_text())["served"]) == 1
    assert cargo.taken == {"alpha 1.0.0", "beta 1.0.0"}


def test_a_lock_has_the_crates_of_a_requirement_that_the_store_has_built_already(sample, registry):
    sample.network.sdist("helper", "1.0", build_requires=["setuptools-rust"])
    sample.settings(build_requires=["helper"])
    sample.fake.on_requirement, sample.fake.on_build = Cargo(sample, beta="1"), lambda _guest: None
    _build(sample)
    assert _pinned(sample.lock()) == {"beta 1.0.0"}
    _build(sample, "--locked")


@pytest.mark.parametrize(("needs", "beta"), [("1", "beta 1.0.0"), ("1.1", "beta 1.1.0")])
def test_an_upgraded_crate_moves_others_only_if_it_must(sample, registry, needs, beta):
    Cargo(sample, alpha="1", surplus="1")
    sample.lock("--build")
    registry.publish("alpha", "1.1.0", {"beta": needs})
    for name in ("beta", "surplus"):
        registry.publish(name, "1.1.0")
    assert _pinned(sample.lock("--upgrade-package", "alpha")) == {"alpha 1.1.0", beta, "surplus 1.0.0"}
    _build(sample, "--locked")
