"""What pip and uv are shown when a project's commands run them."""

import re
import tomllib
from datetime import UTC, datetime

import pytest

from support.command import PYTHON
from support.index import Index
from truewheel.fetch.config import newest_upload


@pytest.fixture
def index(tmp_path, monkeypatch):
    (made := Index(tmp_path / "index")).wheel("answer", "1.0")
    monkeypatch.setenv("UV_FIND_LINKS", str(made.folder))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return made


class Pip:
    """It takes the newest file of each package whose name holds the wanted text."""

    def __init__(self, **wanted):
        self.wanted, self.taken = wanted, []

    def __call__(self, guest):
        self.taken = []
        for name, text in self.wanted.items():
            files = [it for it in re.findall(r">([^<\n]+)</a>", guest.ask(f"pypi/{name}/")[1].decode()) if text in it]
            if not files:
                guest.say(f"ERROR: No matching distribution found for {name}")
                guest.fail()
            assert guest.ask(f"pypi/{name}/{files[-1]}")[0] == 200
            self.taken.append(files[-1].split("-")[1])


def _build(sample, *flags, **options):
    built = sample.build(*flags, **options)
    assert built.status == 0, built.output
    return built


def test_the_first_choice_holds_until_refresh(sample, index):
    sample.settings(before_build="install")
    sample.fake.on_build = pip = Pip(answer="")
    _build(sample)
    assert (pip.taken, len(sample.fake.calls("BuildWheel"))) == (["1.0"], 1)
    index.wheel("answer", "2.0")
    _build(sample, "--offline")
    assert pip.taken == ["1.0"]
    _build(sample, "--refresh")
    assert pip.taken == ["2.0"]


@pytest.mark.parametrize(("wanted", "named"), [({"answer": "2.0"}, "answer"), ({"answer": "", "other": ""}, "other")])
def test_a_changed_need_drops_the_pins_unless_they_must_hold(sample, index, wanted, named):
    sample.fake.on_build = Pip(answer="")
    sample.lock("--build")
    index.wheel("answer", "2.0"), index.wheel("other", "2.0")
    sample.fake.on_build = pip = Pip(**wanted)
    assert f"does not pin the version of {named}" in sample.build("--locked").refusal(2)
    assert f"pins the version of {named}" in sample.build("--offline").refusal(3)
    assert "truewheel.lock is stale" in _build(sample).output
    assert set(pip.taken) == {"2.0"}


def test_a_lock_that_was_made_with_build_keeps_what_only_a_build_shows(sample, index):
    sample.fake.on_build = Pip(answer="")
    assert tomllib.loads(sample.lock().read_text())["version"] == 1
    assert "lock --build" in sample.build("--locked").refusal(2)
    whole = sample.lock("--build").read_text()
    assert tomllib.loads(whole)["version"] == 2
    assert sample.lock().read_text() == whole
    _build(sample, "--locked")


def test_tests_that_install_run_on_the_newest_system_and_are_locked_unasked(sample, index):
    sample.settings(before_test="pip install answer", test_command="check")
    sample.fake.on_test = Pip(answer="")
    assert "answer-1.0-py3-none-any.whl" in sample.lock().read_text()
    assert _build(sample, "--locked").job["checks"][0]["tests"]["glibc"] == "2.28"


@pytest.mark.parametrize(("wanted", "taken"), [("", "1.0"), ("9.0", "9.0")])
def test_an_index_is_shown_only_if_the_folder_of_files_does_not_do(sample, index, tmp_path, wanted, taken):
    (tmp_path / "simple").mkdir()
    Index(tmp_path / "simple/answer").wheel("answer", "9.0")
    sample.fake.on_build = pip = Pip(answer=wanted)
    _build(sample, env={"PIP_NO_INDEX": "0", "UV_DEFAULT_INDEX": (tmp_path / "simple").as_uri()})
    assert pip.taken == [taken]


def test_a_failure_of_another_cause_is_not_tried_again(sample, index):
    sample.settings(test_command="check")
    sample.fake.on_test = pip = Pip(answer="")
    _build(sample)
    sample.fake.on_test = lambda guest: (pip(guest), guest.fail("the command exited with status 1"))
    sample.build().refusal()
    assert len(sample.fake.calls("Test")) == 1


def test_a_stored_result_counts_only_with_its_pins(sample, index):
    sample.settings(before_build="install")
    sample.fake.on_build = pip = Pip(answer="")
    _build(sample, cache=True)
    _build(sample, cache=True)
    assert not sample.fake.calls("BuildWheel")
    index.wheel("answer", "2.0")
    _build(sample, "--refresh")
    assert "what its commands install or download changed" in _build(sample, f"--python={PYTHON}", cache=True).output
    assert pip.taken == ["2.0"]


@pytest.mark.parametrize("text", ["pypi/../../etc/", "pypi/answer/../x", "pypi/answer/unlisted.whl", "nothing/x", ""])
def test_anything_else_is_not_found(sample, index, text):
    sample.settings(before_build="install")
    answers = []
    sample.fake.on_build = lambda guest: answers.append(guest.ask(text))
    _build(sample)
    assert answers == [(404, b"")]


def test_configs_whose_hook_installs_different_versions_are_locked_side_by_side(sample, index):
    index.wheel("answer", "2.0")
    sample.settings(before_build="install")
    wanted = {"release": "1.0", "debug": "2.0"}
    for config, version in wanted.items():
        sample.fake.on_build = Pip(answer=version)
        sample.lock("--build", "--config", config)
    for config, version in wanted.items():
        sample.fake.on_build = pip = Pip(answer="")
        _build(sample, "--locked", "--config", config)
        assert (pip.taken, len(sample.fake.calls("BuildWheel"))) == ([version], 1)


def test_a_lock_with_build_has_what_only_the_sdist_asks_for(sample, index):
    sample.fake.on_sdist = pip = Pip(answer="")
    sample.lock("--build")
    sample.make_releasable()
    index.wheel("answer", "2.0")
    released = sample.release("--locked")
    assert (released.status, pip.taken) == (0, ["1.0"]), released.output


def test_an_sdist_that_cannot_be_made_is_no_reason_to_have_no_lock(sample):
    sample.fake.on_sdist = lambda guest: guest.fail()
    sample.lock("--build")
    _build(sample, "--locked")


def test_every_file_has_a_date_for_a_project_that_excludes_newer_ones(sample, index):
    pages = []
    sample.settings(before_build="install")
    sample.fake.on_build = lambda guest: (pages.append(guest.ask("pypi/answer/")[1]), Pip(answer="")(guest))
    _build(sample), _build(sample, "--offline")
    assert [page.count(b'data-upload-time="1970-') for page in pages] == [1, 1]


@pytest.mark.parametrize(
    ("text", "day"),
    [("2026-01-05T00:00:00Z", 5), ("7 days", 13), ("1 week 24 hours", 12), ("P2D", 18), ("PT48H", 18), ("3d", 17)],
)
def test_exclude_newer_may_be_a_span_of_time(text, day):
    assert newest_upload(text, datetime(2026, 1, 20, tzinfo=UTC)) == datetime(2026, 1, day, tzinfo=UTC)


def test_tests_that_no_longer_install_run_on_the_promised_system_again(sample, index):
    sample.settings(test_command="check")
    for on_test, glibc in ((Pip(answer=""), "2.28"), (lambda _guest: None, "2.17")):
        sample.fake.on_test = on_test
        assert _build(sample).job["checks"][0]["tests"]["glibc"] == glibc
    _build(sample)
    assert len(sample.fake.calls("Test")) == 1


@pytest.mark.parametrize(("needs", "other"), [("other>=1", "1.0"), ("other>=2", "2.0")])
def test_an_upgraded_package_moves_others_only_if_it_must(sample, index, needs, other):
    for name in ("other", "third"):
        index.wheel(name, "1.0")
    sample.fake.on_build = pip = Pip(other="", answer="", third="")
    sample.lock("--build")
    for name in ("other", "third"):
        index.wheel(name, "2.0")
    index.wheel("answer", "2.0", requires=[needs])
    sample.lock("--upgrade-package", "answer")
    _build(sample, "--locked")
    assert pip.taken == [other, "2.0", "1.0"]


def test_an_edit_of_tests_that_install_is_refused_before_compiling(sample, index):
    sample.settings(before_test="pip install answer", test_command="true")
    sample.fake.on_test = Pip(answer="")
    sample.lock()
    _build(sample, "--locked")
    sample.settings(test_command="true -v")
    assert "edited commands of the tests" in sample.build("--locked", "--dry-run").refusal(2)
