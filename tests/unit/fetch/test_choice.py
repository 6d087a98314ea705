"""Which index, version and file a requirement gets, and for whom that is remembered."""

import hashlib
from dataclasses import replace

import pytest

from truewheel.errors import JobError, LockError, MachineError, SettingsError
from truewheel.fetch.pins import Pins
from truewheel.fetch.pypi import Need, PyPI
from truewheel.indexes import Index, from_pip
from truewheel.locks.model import VERSION, PartLock, ProjectLock, PythonPin, Requirements, Resolution, Spec

NEWER_GLIBC = "cp312-cp312-manylinux_2_39_x86_64"


@pytest.fixture
def first(serve, env, default):
    env(UV_INDEX=(server := serve()).url)
    return server


def _pin(server, file):
    return PythonPin(file.partition("-")[0], file, hashlib.sha256(server.files[file]).hexdigest())


def _fail(pin):
    raise JobError(f"{pin.file} does not build")


@pytest.mark.parametrize("tag", ["py3-none-any", "sdist"])
def test_no_later_index_hears_of_a_name_that_the_first_has(first, default, resolve, tag):
    private = first.add("a", "1.0", tag, requires=["b"])
    default.add("a", "1.0", "py312-none-any")
    default.add("a", "2.0")
    public = default.add("b", "1.0")
    assert resolve("a") == [private, public]
    with pytest.raises(JobError, match="cannot resolve a>1"):
        resolve("a>1")
    assert not [path for path in default.requests if "/a/" in path]


def test_nor_when_a_locked_file_is_gone_from_the_first(first, default, store):
    first.add("a", "1.0")
    with pytest.raises(MachineError, match=r"the first index that has a, .*, lacks a-2\.0"):
        PyPI(store).fetch(_pin(default, default.add("a", "2.0")))
    assert not default.requests


def test_nor_when_the_first_is_a_folder_that_does_not_exist(default, env, resolve):
    default.add("a", "1.0")
    env(UV_INDEX="misspelt")
    with pytest.raises(SettingsError, match="misspelt does not exist"):
        resolve("a")


def test_uvs_other_strategies_are_the_users_to_choose(first, default, env, resolve):
    old, new = first.add("a", "1.0"), default.add("a", "2.0")
    env(UV_INDEX_STRATEGY="unsafe-first-match")
    assert resolve("a") + resolve("a>1") == [old, new]
    env(UV_INDEX_STRATEGY="unsafe-best-match")
    assert resolve("a") == [new]


def test_find_links_come_first_and_give_way_only_for_the_package_that_they_cannot_supply(serve, default, env, resolve):
    env(PIP_FIND_LINKS=f"absent {(links := serve()).url}/flat/")
    private = links.add("a", "1.0", requires=["b>1"])
    links.add("b", "1.0")
    default.add("a", "2.0")
    newer = default.add("b", "2.0")
    assert resolve("a") == [private, newer]
    assert not [path for path in default.requests if "/a/" in path]


def test_a_projects_index_comes_before_the_default_and_an_explicit_one_only_for_its_packages(serve, default, resolve):
    own, explicit = serve(), serve()
    expected = [own.add("a", "1.0"), explicit.add("b", "1.0")]
    for server, name in ((default, "a"), (explicit, "a"), (own, "b")):
        server.add(name, "2.0")
    indexes = (Index(explicit.url, is_explicit=True, packages=("b",)), Index(own.url))
    assert resolve("a", "b", indexes=indexes) == expected


def test_the_newest_version_wins_as_an_sdist_unless_wheels_are_asked_for(default, resolve):
    wheel, sdist = default.add("a", "1.0"), default.add("a", "2.0", "sdist", requires=["b"])
    needed = default.add("b", "1.0")
    assert resolve("a") == resolve("a>1", prefer_binary=True) == [sdist, needed]
    for wishes in ({"constraints": ("a<2",)}, {"only_binary": (":all:",)}, {"prefer_binary": True}):
        assert resolve("a", build=_fail, **wishes) == [wheel]
    with pytest.raises(JobError, match="does not build"):
        resolve("a", build=_fail)


def test_an_sdist_whose_requirements_conflict_is_given_up(default, resolve):
    default.add("a", "2.0", "sdist", requires=["b>1"])
    expected = [default.add("a", "1.0"), default.add("b", "1.0")]
    assert resolve("a", "b") == expected


def test_a_wheel_for_any_roots_glibc_beats_the_sdist_and_the_oldest_glibc_is_best(default, resolve):
    default.add("a", "1.0", "sdist")
    wheel = default.add("a", "1.0", "cp312-cp312-manylinux_2_28_x86_64")
    assert resolve("a") == [wheel]
    wheel = default.add("a", "1.0", "cp39-abi3-manylinux2014_x86_64")
    assert resolve("a") == [wheel]


def test_wheels_for_a_newer_glibc_lead_to_the_sdist_and_then_to_an_older_version(default, resolve):
    default.add("a", "2.0", NEWER_GLIBC)
    with pytest.raises(JobError) as caught:
        resolve("a")
    assert "glibc 2.28" in caught.value.hint
    older, sdist = default.add("a", "1.0"), default.add("a", "2.0", "sdist")
    assert resolve("a") == [sdist]
    assert resolve("a", build=_fail) == [older]


def test_a_large_wheel_is_not_downloaded_to_learn_what_it_requires(default, resolve):
    expected = [default.add("a", "1.0", requires=["b"], ballast=4 << 20), default.add("b", "1.0")]
    assert resolve("a") == expected
    assert default.sent < 1 << 20


def test_another_machine_is_sent_the_indexes_without_their_passwords(serve, default, env, store, resolve):
    private = serve()
    file = private.add("a", "1.0")
    default.add("a", "2.0")
    env(UV_DEFAULT_INDEX=private.url.replace("//", "//me:hush@"))
    sent = PyPI(store).indexes_to_send()
    env(UV_DEFAULT_INDEX=default.url)
    assert resolve("a", indexes=sent) == [file]
    assert "hush" not in str(sent)


def test_an_answer_is_remembered_for_one_project_and_one_origin(plan, store, env):
    job, asked = plan(""), []
    wanted, spec = Requirements("3.12", "x86_64", ("a",)), Spec(("a",))

    def ask(job, refresh=False, **variables):
        env(**variables)
        asked.clear()
        pins = Pins(store, None, locked=False, offline=False, refresh=refresh).for_one_job(job)
        pins.requirements(wanted, lambda: asked.append("pypi") or Resolution(VERSION, wanted, ()))
        pins.packages("a", spec, lambda: asked.append("conda") or PartLock(VERSION, "a", spec))
        return asked

    assert ask(job, UV_INDEX="https://me:old@a.invalid") == ["pypi", "conda"]
    assert ask(job, UV_INDEX="https://me:renewed@a.invalid") == []
    assert ask(job, refresh=True) == ["pypi", "conda"]
    assert ask(replace(job, identity="another")) == ["pypi", "conda"]
    assert ask(replace(job, indexes=(Index("https://b.invalid"),))) == ["pypi"]
    assert ask(job, UV_INDEX="https://b.invalid") == ["pypi"]
    assert ask(job, TRUEWHEEL_CONDA_MIRROR="https://b.invalid") == ["conda"]


def test_a_lock_meets_later_constraints_and_wishes_that_its_pins_obey(store):
    wanted, pins = Requirements("3.12", "x86_64", ("a",)), (PythonPin("a", "a-1-py3-none-any.whl", "0" * 64),)
    lock = ProjectLock(VERSION, "demo", resolutions=(Resolution(VERSION, wanted, pins),))
    locked = Pins(store, lock, locked=True, offline=True, refresh=False)
    assert locked.requirements(Requirements("3.12", "x86_64", ("a",), ("a<2",), only_binary=("a",)), None) == pins
    with pytest.raises(LockError, match="stale"):
        locked.requirements(Requirements("3.12", "x86_64", ("a",), ("a>1",)), None)


def test_a_yanked_file_is_passed_over_and_a_hash_that_is_none_is_not_believed(default, resolve, monkeypatch):
    old, new = default.add("a", "1.0"), default.add("a", "2.0")
    page = f'<a href="{old}#sha256=../../x"></a><a href="{new}" data-yanked></a>'.encode()
    monkeypatch.setattr(default, "content", lambda path: default.files.get(path.rpartition("/")[2], page))
    assert resolve("a") + resolve("a==2.0") == [old, new]


def test_uvs_variable_replaces_only_the_default_index_that_a_project_gives_uv(serve, default, resolve):
    own = serve()
    ours, theirs = default.add("a", "1.0"), own.add("a", "2.0")
    assert resolve("a", indexes=(Index(own.url, is_default=True),)) == [ours]
    assert resolve("a", indexes=(from_pip("index-url", own.url, None),)) == [theirs]


@pytest.mark.parametrize(("needs", "expected"), [("base", "1.0"), ("base>=2", "2.0")])
def test_a_preferred_version_moves_only_if_it_must(default, store, needs, expected):
    for name in ("base", "other", "top"):
        default.add(name, "1.0")
    need = Need(Requirements("3.12", "x86_64", ("base", "other", "top")), "3.12.1", None)
    kept = tuple(pin for pin in PyPI(store).resolve(need).files if pin.name != "top")
    for name in ("base", "other", "top"):
        default.add(name, "2.0", requires=[needs] if name == "top" else [])
    default.add("other", "1.0", "cp312-cp312-manylinux2014_x86_64")
    files = [pin.file for pin in PyPI(store).resolve(replace(need, preferred=kept)).files]
    assert files == [f"{it}-py3-none-any.whl" for it in (f"base-{expected}", "other-1.0", "top-2.0")]
