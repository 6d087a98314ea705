"""`environment-pass`: who may name a variable, who gets its value, and what never holds it."""

import gzip
import hashlib
import json
import shutil

import pytest

from truewheel import redaction
from truewheel.errors import SettingsError
from truewheel.files import digest
from truewheel.guest import paths
from truewheel.settings.passed import take_variables
from truewheel.text import clean

_SECRET = "MADE_UP 'one' \"$(two)\""


@pytest.fixture(autouse=True)
def _forget_secrets(monkeypatch, tmp_path):
    monkeypatch.setattr(redaction, "_values", [])
    monkeypatch.setattr(redaction, "_passed", {})
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def _passed(sample, kind="BuildWheel"):
    return sample.fake.calls(kind)[-1].request.shell["passed"]


def _holders(text, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    contents = {it: gzip.decompress(it.read_bytes()) if it.suffix == ".gz" else it.read_bytes() for it in files}
    return [path for path, content in contents.items() if text.encode() in content]


def test_the_layers_add_names_and_an_unset_variable_is_skipped(plan, monkeypatch):
    for name, value in {"CIBW_ENVIRONMENT_PASS_LINUX": "B UNSET", "A": "$x", "B": "", "C": "3"}.items():
        monkeypatch.setenv(name, value)
    job = plan('[tool.truewheel]\nenvironment-pass = "A"\n[tool.cibuildwheel.linux]\nenvironment-pass = ["C"]')
    assert job.settings.environment_pass == ("A", "B", "UNSET")
    assert {it.name: it.value for it in job.passed} == {"A": "$x", "B": ""}
    assert "$x" not in repr(job)


def test_a_value_in_place_of_a_name_or_one_that_is_no_text_is_refused(plan, monkeypatch):
    with pytest.raises(SettingsError, match=r"A is given a value$"):
        plan('[tool.truewheel]\nenvironment-pass = ["A=MADE_UP"]')
    monkeypatch.setenv("A", "\udcff")
    with pytest.raises(SettingsError, match="A, whose value is not UTF-8"):
        plan('[tool.truewheel]\nenvironment-pass = ["A"]')


@pytest.mark.parametrize(
    ("name", "value", "secrecy"),
    [
        ("CI", "true", "common"),
        ("USE_AUTH", "false", "common"),
        ("PRETEND_VERSION_FOR_TOKENIZERS", "1.22.3.dev4+gabcdef0", "common"),
        ("ARCH", "x86_64", "common"),
        ("FOLDER", "/usr/lib", "common"),
        ("MODE", "Release", "private"),
        ("CFLAGS", "-O2 -g0", "private"),
        ("GITHUB_SHA", "0a1b2c3d" * 5, "private"),
        ("TRIPLE", "aarch64-unknown-linux-gnu", "private"),
        ("DB_PASSWORD", "4711", "secret"),
        ("LICENCE", "x9f8a7b6c5d4e3", "secret"),
        ("INDEX", "https://me:word@host.test/", "secret"),
    ],
)
def test_how_well_a_value_is_guarded(name, value, secrecy):
    assert [it.secrecy for it in take_variables([name], {name: value}, "cp312-x86_64-release")] == [secrecy]


def test_values_are_hidden_without_ruining_the_log():
    values = {"FAST": "1", "MODE": "Release", "RUN": "20240101", "API_KEY": f"{_SECRET}\nMADE_UP too"}
    take_variables(values, values)
    printed = f"FAST=1 {{'FAST': '1'}} -DType=Release {values['API_KEY']} {values['API_KEY']!r} {json.dumps(_SECRET)}"
    assert clean(printed) == "FAST=*** {'FAST': '***'} -DType=*** ***\n*** '***\\n***' \"***\""
    untouched = "1 passed, FAST=1.5, BREAKFAST=1; Released a-1.0+20240101-py3-none-any.whl"
    assert clean(untouched) == untouched


def test_the_build_and_the_tests_get_it_and_no_record_holds_it(sample, tmp_path):
    sample.settings(environment_pass=["API_TOKEN", "UNSET"], test_command="true")
    sample.fake.on_build = sample.fake.on_test = lambda guest: guest.say(guest.request.shell["passed"]["API_TOKEN"])
    planned = sample.build("--dry-run", env={"API_TOKEN": _SECRET})
    assert "API_TOKEN, UNSET (not set)" in planned.output

    built = sample.build(cache=True, env={"API_TOKEN": _SECRET, "OTHER": "1"})
    assert _passed(sample) == _passed(sample, "Test") == {"API_TOKEN": _SECRET}
    assert "MADE_UP" not in planned.output + built.output
    for text in ("MADE_UP", hashlib.sha256(_SECRET.encode()).hexdigest()[:24], digest(_SECRET)):
        assert _holders(text, tmp_path) == []

    assert sample.build(cache=True, env={"API_TOKEN": _SECRET}).job["cached"]
    for env in ({"API_TOKEN": "MADE_UP other"}, {"API_TOKEN": ""}):
        assert sample.build(cache=True, env=env).job["rebuilt-because"] == "the variable API_TOKEN changed"


@pytest.mark.parametrize("writes", [False, True])
def test_a_failed_sandbox_is_kept_unless_it_holds_the_value(sample, tmp_path, writes):
    def fail(guest):
        guest.path(f"{paths.PROJECT}/config.log").write_text(_SECRET if writes else "")
        guest.fail(f"it failed with {_SECRET}")

    sample.settings(environment_pass=["API_TOKEN"])
    sample.fake.on_build = fail
    failed = sample.build(env={"API_TOKEN": _SECRET})
    assert "it failed with ***" in failed.refusal()
    assert ("holds the value of API_TOKEN" in failed.output) == writes
    assert bool(list(tmp_path.glob("store/*/failed/*/state"))) != writes
    assert _holders("MADE_UP", tmp_path) == []


def test_an_sdist_cannot_choose_what_it_sees(sample, tmp_path):
    sample.settings(environment_pass=["A"], extends="more")
    sample.write("build_configs/more.toml", 'environment-pass = ["B"]')
    override = {"select": "*", "inherit": {"environment-pass": "append"}, "environment-pass": ["D"]}
    sample.settings("cibuildwheel", linux={"environment-pass": ["C"]}, overrides=[override])
    sdist = shutil.make_archive(tmp_path / "sample-2.0", "gztar", tmp_path, "sample")
    env = dict.fromkeys("ABCDEF", "1") | {"CIBW_ENVIRONMENT_PASS": "E", "CIBW_INHERIT": "environment-pass"}
    flags = ("--config", sample.write("../mine.toml", 'environment-pass = ["F"]'))
    assert sample.build(*flags, env=env, source=sdist).log.count("an sdist's own 'environment-pass' has no effect") == 3
    assert [*_passed(sample)] == ["E", "F"]
    sample.build(*flags, env=env)
    assert [*_passed(sample)] == [*"ABCDEF"]


def _building_in(sample, name):
    def build(guest):
        guest.files["sample/built_in.txt"] = guest.request.shell["passed"].get(name, "").encode()

    sample.settings(environment_pass=["API_TOKEN", "VERSION", "UNSET"])
    sample.make_releasable()
    sample.fake.on_build = build
    return sample.release(env={"API_TOKEN": _SECRET, "VERSION": "2.0.12345"})


def test_a_secret_in_a_wheel_stops_the_release(sample):
    refused = _building_in(sample, "API_TOKEN")
    assert refused.status == 1
    assert "sample/built_in.txt holds the value of API_TOKEN" in refused.output
    assert not sample.out.exists()


def test_a_version_in_a_wheel_is_released_and_a_rebuild_gets_it_only_when_told(sample):
    assert _building_in(sample, "VERSION").status == 0
    assert json.loads((sample.out / "manifest.json").read_bytes())["builds"][0]["passed"] == ["API_TOKEN", "VERSION"]
    assert _holders("MADE_UP", sample.out) == []

    env = {"API_TOKEN": _SECRET, "VERSION": "2.0.12345", "UNSET": "1"}
    unasked = sample.truewheel("verify", sample.out, "--rebuild", env=env)
    assert "add --environment-pass API_TOKEN,VERSION" in unasked.refusal()
    assert _passed(sample) == {}
    asked = sample.truewheel("verify", sample.out, "--rebuild", "--environment-pass", "VERSION,UNSET", env=env)
    assert asked.status == 0, asked.output
    assert _passed(sample) == {"VERSION": "2.0.12345"}
