"""What a release withholds, and how a rebuild gets it back."""

import hashlib
import tempfile
import zipfile
from pathlib import Path

import msgspec
import pytest

from truewheel import redaction
from truewheel.errors import SettingsError
from truewheel.plan.jobs import plan_jobs
from truewheel.release.manifest import Build, describe_job, job_of
from truewheel.release.secrets import ask_for, check_secrets
from truewheel.sandbox.log import Log
from truewheel.settings.private import secret_addresses
from truewheel.source.project import open_project

_ADDRESS = "https://me:MADE_UP_PASSWORD@host.test/MADE_UP_PATH/simple?key=MADE_UP_QUERY"


@pytest.fixture(autouse=True)
def _forget_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_values", [])
    monkeypatch.setattr(redaction, "_private", set())


def test_only_committed_files_give_public_variables(write, commit, monkeypatch, tmp_path):
    def config(name):
        return f"environment = {{ {name} = 1 }}"

    files = {f"build_configs/{name}.toml": config(name) for name in ("kept", "edited")}
    folder = commit(write({"pyproject.toml": f"[tool.cibuildwheel]\n{config('table')}", **files}))
    write({"build_configs/edited.toml": config("edited") + "\n#", "build_configs/new.toml": config("new")})
    outside = write({"outside.toml": f"test-{config('outside')}"}, "elsewhere") / "outside.toml"
    monkeypatch.setenv("CIBW_ENVIRONMENT", "variable=1")
    monkeypatch.setenv("CIBW_INHERIT", "environment")
    [job] = plan_jobs(open_project(folder, tmp_path), ["kept", "edited", "new", str(outside)], ["3.12"])
    assert [name for name, _ in job.settings.environment] == ["table", "variable", "kept", "edited", "new"]
    assert job.private_variables == ("edited", "new", "outside", "variable")


def test_a_manifest_holds_names_and_hashes_and_a_rebuild_asks(plan, monkeypatch):
    monkeypatch.setenv("CIBW_ENVIRONMENT", "WORD='MADE_UP one' WORD=\"$WORD two\"")
    monkeypatch.setenv("CIBW_TEST_ENVIRONMENT", "FOR_TESTS=MADE_UP")
    job = plan(f'[tool.truewheel]\nconfig-settings = {{ a = ["b", "{_ADDRESS}"] }}')
    written = msgspec.json.encode(describe_job(job, "a.whl", [], {}))
    assert b"MADE_UP" not in written
    assert hashlib.sha256(b"MADE_UP one").hexdigest().encode() in written

    build = msgspec.json.decode(written, type=Build)
    monkeypatch.setenv("WORD", "wrong")
    with pytest.raises(SettingsError) as caught:
        ask_for(build.withheld, None)
    problems = [line.partition(";")[0] for line in caught.value.excerpt.splitlines()]
    assert problems == ["WORD has another value", "WORD_2 is not set", "TRUEWHEEL_CONFIG_SETTINGS is not set"]
    monkeypatch.setenv("WORD", "MADE_UP one")
    given = ask_for(build.withheld, {"WORD_2": "$WORD two", "TRUEWHEEL_CONFIG_SETTINGS": _ADDRESS}.get)
    again = job_of(build, "demo", given).settings
    assert (again.environment, again.config_settings) == (job.settings.environment, job.settings.config_settings)


@pytest.mark.parametrize("words", [["build", "--dry-run"], ["configs", "release"], ["build", "--jobs", _ADDRESS]])
def test_no_output_holds_a_secret(project, cli, monkeypatch, words):
    monkeypatch.setenv("CIBW_ENVIRONMENT", "API_TOKEN=MADE_UP_VALUE")
    done = cli(*words, folder=project(f'[tool.truewheel]\nbefore-all = "fetch {_ADDRESS}"').folder)
    assert "host.test" in done.out + done.err
    assert "MADE_UP" not in done.out + done.err


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_log_holds_no_secret_however_it_arrives(size):
    text = f"one\n\xff {_ADDRESS} two\n{_ADDRESS}".encode("latin-1")
    with tempfile.TemporaryFile(buffering=0) as file:
        (log := Log(file)).begin("build")
        for at in range(0, len(text), size):
            log.receive(text[at : at + size])
        assert log.output_of("build") == redaction.redact(text.decode(errors="replace"))
        file.seek(0)
        assert b"MADE_UP" not in file.read()


def test_which_addresses_surely_hold_a_secret():
    secret = ["me:pw@a.test", "MADE_UP_TOKEN@a.test", "a.test/b?api_key=c", "a.test/MADE_UP_TOKEN/simple"]
    public = ["me:${PASSWORD}@a.test", "a.test:80/b@c", "a.test/b?tab=readme", "a.test/some-long-name/simple"]
    found = secret_addresses([f"https://{it}" for it in (*secret, *public)])
    assert found == [f"https://{it}" for it in secret]


def test_a_file_of_requirements_in_the_sdist_fails_the_gate(plan):
    with zipfile.ZipFile("a.zip", "w") as sdist:
        for name in ("needs.txt", "manual.txt"):
            sdist.writestr(f"a/{name}", _ADDRESS)
    job = plan('[tool.truewheel]\ntest-requires = ["-r needs.txt"]')
    assert [finding.subject for finding in check_secrets([Path("a.zip")], [job])] == ["needs.txt"]


def test_a_file_that_holds_a_password_of_the_settings_fails_the_gate(plan):
    with zipfile.ZipFile("a.whl", "w") as wheel:
        wheel.writestr("plain.py", "https://host.test/")
        wheel.writestr("leak.py", _ADDRESS)
    [finding] = check_secrets([Path("a.whl")], [plan(f'[tool.truewheel]\nenvironment.A = "{_ADDRESS}"')])
    assert (finding.severity, finding.message.split()[0]) == ("error", "leak.py")
