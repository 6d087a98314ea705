"""`truewheel test`, and what a failed or silent job tells, with a fake sandbox."""

import shlex
import time
import zipfile

import pytest

from truewheel import timeline
from truewheel.guest import paths
from truewheel.sandbox.log import Echo
from truewheel.settings.passed import take_variables


@pytest.fixture
def sample(sample):
    sample.write("tests/test_it.py", "")
    sample.settings(test_command="pytest {project}/tests", after_test="echo judged")
    return sample


def _test(sample, *words):
    return sample.truewheel("test", *words, cwd=sample.folder)


def test_it_shows_the_output_and_delivers_and_stores_nothing(sample):
    sample.fake.on_test = lambda guest: guest.say("1 passed, they say")
    tried = _test(sample, "--", "-k", "hash")
    assert tried.status == 0, tried.output
    assert "1 passed, they say" in tried.output
    assert "building sample" not in tried.output
    (guest,) = sample.fake.calls("Test")
    assert (guest.request.steering["arguments"], guest.request.afterwards) == (["-k", "hash"], {})
    assert not list(sample.folder.rglob("*.whl"))
    assert not sample.build(cache=True).job["cached"]
    assert sample.fake.calls("Test")[0].request.afterwards == {"after-test": "echo judged"}


def test_it_builds_only_after_a_change_and_tests_every_time(sample):
    def calls(*flags):
        assert _test(sample, *flags).status == 0
        return len(sample.fake.calls("BuildWheel")), len(sample.fake.calls("Test"))

    assert [calls(), calls(), calls("--no-cache")] == [(1, 1), (0, 1), (1, 1)]
    sample.write("native.c", "edited")
    assert [calls(), calls("--", "-x")] == [(1, 1), (0, 1)]
    assert sample.build(cache=True).status == 0
    assert calls() == (0, 1)


@pytest.mark.parametrize(
    ("settings", "given", "expected"),
    [
        ({}, "tests/test_it.py::test_a[x/y]", "/project/tests/test_it.py::test_a[x/y]"),
        ({}, "-k tests --ignore=tests absent.py", "-k tests --ignore=/project/tests absent.py"),
        ({"test_sources": ["tests"]}, "./tests/test_it.py", "/job/test/tests/test_it.py"),
    ],
)
def test_paths_among_the_arguments_become_the_sandboxs(sample, settings, given, expected):
    sample.settings(**settings)
    assert _test(sample, "--", *given.split()).status == 0
    assert sample.fake.calls("Test")[0].request.steering["arguments"] == expected.split()


def test_a_command_that_names_no_runner_gets_them_as_text(sample):
    sample.settings(test_command="python check.py")
    assert _test(sample, "--", "a b", "$(c)").status == 0
    assert shlex.split(sample.fake.calls("Test")[0].request.command) == ["python", "check.py", "a b", "$(c)"]


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"test_command": "", "after_test": ""}, [], "the project has no 'test-command'"),
        ({"test_skip": "*"}, [], "'test-skip' leaves out this build"),
        ({}, ["--debugger", "--config", "windows"], "--debugger cannot follow"),
    ],
)
def test_what_it_cannot_do_is_refused(sample, settings, flags, message):
    sample.settings(**settings)
    assert message in _test(sample, *flags).refusal(2)


def test_a_failed_build_says_how_to_run_its_first_failed_test_and_to_open_its_shell(sample):
    def fail(guest):
        guest.report(**{"/project/tests/test_it.py /project/tests/test_it.py::test_b[1 2]": "failed"})

    sample.fake.on_test = fail
    said = sample.truewheel("build", "--config", "avx2", "--python", "3.12", cwd=sample.folder).refusal()
    assert "test: truewheel test --config avx2 --python 3.12 -- 'tests/test_it.py::test_b[1 2]'" in said
    assert "inspect: truewheel shell --config avx2 --python 3.12" in said
    assert "- assert 7 == 8" in said


def test_a_step_that_has_long_been_silent_says_so_with_its_last_line(sample, monkeypatch):
    monkeypatch.setattr(timeline, "SECONDS_OF_SILENCE", 0.05)
    sample.fake.on_test = lambda guest: (guest.say("waiting for the server"), time.sleep(0.5))
    assert "step 'test' has printed nothing for 0.05 s. Its last line: waiting for the server" in sample.build().output


def test_a_crash_is_told_with_the_frames_of_the_wheel(sample):
    frames = ["0 1 on_crash /crashes.so", "1 10  /venv/sample/_native.so", *(["0 20 PyEval /bin/python3"] * 9)]

    def crash(guest):
        guest.report(test_fine="passed", test_boom="", ends=False)
        guest.path(f"{paths.TEST_REPORTS}/1.crash").write_text("\n".join([f"{time.time()} SIGSEGV", *frames, ""]))
        guest.fail("the command exited with status 139")

    sample.fake.on_test = crash
    sample.fake.names = {0x10: ["inner", "/project/build/../src/a.h:3 (discriminator 1)", "outer", "/project/a.c:9"]}
    built = sample.build()
    stack = "Native stack of SIGSEGV:\n  inner at src/a.h:3\n  outer at a.c:9\n  PyEval in Python (2 times)"
    assert built.job["failure"]["excerpt"].startswith(stack)
    assert "test_it.py::test_boom - the process ended during this test: SIGSEGV in inner at src/a.h:3" in built.output
    for report in ("junit.xml", "report.html"):
        assert stack in (built.out / ".reports" / report).read_text()


@pytest.mark.parametrize("padding", [0, 12_278])
def test_output_that_is_shown_as_it_comes_never_holds_part_of_a_secret(padding):
    take_variables(["API_TOKEN"], {"API_TOKEN": (secret := "Zq81x Wv40PmT7Z")})
    text, hidden = (
        f"{'.' * padding}it is {it} at https://{user}@host/\n(Pdb) " for it, user in ((secret, "me:pw"), ("***", "***"))
    )
    for cut in range(padding, len(text) - 22):
        shown = []
        (echo := Echo(shown.append)).receive(text[:cut].encode())
        echo.receive(text[cut:].encode())
        assert b"".join(shown).decode() == hidden


def test_a_folder_of_artifacts_that_truewheel_did_not_write_is_left_alone(sample, tmp_path):
    def leave(guest):
        with zipfile.ZipFile(guest.path(paths.ARTIFACTS), "w") as archive:
            archive.writestr("made.txt", "/project/native.c")

    sample.fake.on_test = leave
    (mine := tmp_path / "reports/artifacts/cp312-x86_64-release/mine.txt").parent.mkdir(parents=True)
    mine.touch()
    flags = ("--python", "3.12", "--reports", tmp_path / "reports")
    assert "truewheel did not write it" in sample.build(*flags).output
    mine.unlink()
    assert sample.build(*flags).status == 0
    assert mine.with_name("made.txt").read_text() == f"{sample.folder}/native.c"
    sample.fake.on_test = lambda _guest: None
    assert (sample.build(*flags).status, mine.parent.exists()) == (0, False)


def test_a_debugger_gets_a_build_that_has_its_sources(sample):
    for flags, builds in (([], 1), (["--debugger"], 1), (["--debugger"], 0)):
        assert _test(sample, "--config", "debug", *flags).status == 0
        assert len(sample.fake.calls("BuildWheel")) == builds
