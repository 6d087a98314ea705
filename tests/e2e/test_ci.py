"""Running a matrix, and getting from a red cell to its cause."""

import os
import pty
import re
import shlex
import subprocess
from xml.etree import ElementTree

import pytest

from support import machine
from support.command import PYTHON, TRUEWHEEL, abi, truewheel
from support.marks import slow
from support.processes import is_running
from support.project import module

_PLAIN, _AVX2 = f"{abi(PYTHON)}-x86_64-release", f"{abi(PYTHON)}-x86_64-release+avx2"
_TWO_CELLS = f'configs = ["release", "release,avx2"]\npython = "{PYTHON}"\n'
_FAILS_WITH_AVX2 = module(prelude="#ifdef __AVX2__\n#error planted\n#endif")


def _printed(done, heading):
    """The command after this heading, as arguments."""
    return shlex.split(re.search(rf"{heading}: truewheel (.*)", done.output)[1])


def test_a_matrix_runs_its_cells_commands_and_nox_sessions_in_docker(project):
    machine.require_sandbox("docker")
    project.write(
        "noxfile.py",
        """
        import nox

        @nox.session
        def answer(session):
            session.install(".")
            session.run("python", "-c", "import sample; print('nox says', sample.answer() * 6)")
        """,
    )
    project.write(
        "ci/all.toml",
        _TWO_CELLS
        + """commands = ["python -c 'import sample; print(sample.__file__)'", "test -f native.c"]\n"""
        + 'include = [{ configs = "release", nox-sessions = "answer" }, { platform = "macos" }]',
    )
    done = project.ci("run", sandbox="docker")
    assert done.status == 0, done.output
    assert done.outcomes == {_PLAIN: "passed", _AVX2: "passed"}
    assert [wheel.parent.name for wheel in done.wheels] == ["avx2", "wheelhouse"]
    assert re.search(r"macos +not run", done.output)

    reports = done.out / ".reports"
    logs = {name: (reports / f"logs/{name}.log").read_text() for name in (_PLAIN, _AVX2)}
    assert all("site-packages/sample/__init__.py" in log for log in logs.values())
    assert ["nox says 42" in log for log in logs.values()] == [True, False]
    suites = ElementTree.parse(reports / "junit.xml").getroot()
    assert {suite.get("name"): suite.get("skipped") for suite in suites} == {
        _PLAIN: "0",
        _AVX2: "0",
        f"{abi(PYTHON)}-macos": "1",
    }
    for page in ("summary.md", "report.html"):
        assert all(word in (reports / page).read_text() for word in ("avx2", "passed", "macos"))


def test_a_failed_cell_is_rerun_and_inspected_by_the_commands_that_it_prints(project):
    project.write("ci/it's red.toml", _TWO_CELLS)
    project.write("native.c", _FAILS_WITH_AVX2)
    project.settings(before_build="echo left behind > clue", environment={"WORD": "given"})
    done = project.ci("run", "it's red")
    assert (done.status, done.outcomes) == (1, {_PLAIN: "passed", _AVX2: "failed"})
    assert shlex.join(_printed(done, "rerun")) in (done.out / ".reports/summary.md").read_text()

    again = truewheel(*_printed(done, "rerun"), cwd=project.folder, out=done.out)
    assert (again.status, again.outcomes) == (1, {_AVX2: "failed"})
    assert "planted" in again.output

    shell = _printed(done, "inspect")
    compile_it = "gcc -c native.c $(python3-config --includes)"
    inside = truewheel(*shell, "--", f"cat clue; echo $WORD; {compile_it}; exit 7", cwd=project.folder)
    assert inside.status == 7
    assert "left behind\ngiven\n" in inside.output
    assert "#error planted" in inside.output
    assert truewheel(*shell, "--fresh", "--", "test", "-f", "clue", cwd=project.folder).status == 1
    assert not (project.folder / "clue").exists()

    project.write("native.c", module())
    assert project.ci("run", "--rerun-failed").outcomes == {_AVX2: "passed"}
    assert truewheel(*shell, "-c", "test -f clue", cwd=project.folder).status == 1


@pytest.mark.slow
def test_fail_fast_stops_running_and_waiting_cells(project):
    duration = f"1000.{int.from_bytes(os.urandom(4))}"
    project.write("ci/m.toml", f'configs = ["hangs.toml", "avx", "avx2"]\npython = "{PYTHON}"')
    project.write("ci/hangs.toml", f'before-build = "sleep {duration}"')
    project.settings(before_build="false")
    done = project.ci("run", "m", "--fail-fast", "--jobs", 2)
    assert (done.status, list(done.outcomes.values())) == (1, ["cancelled", "failed", "cancelled"])
    assert not is_running(duration)


def test_a_shell_on_a_terminal_is_in_the_failed_tests_root(project, sandbox):
    project.settings(test_command="false")
    assert project.build(sandbox=sandbox).status == 1
    ours, theirs = pty.openpty()
    argv = [*TRUEWHEEL, "shell", project.folder, "--sandbox", sandbox]
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        seen = b""
        while b"(truewheel) " not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, b"sleep 1000 & test -t 0 && python -c 'import sample; exit(sample.answer())'; exit\n")
        assert process.wait() == 7
    os.close(ours)


@pytest.mark.slow
def test_a_terminal_shows_a_live_grid(project):
    project.write("ci/m.toml", _TWO_CELLS)
    ours, theirs = pty.openpty()
    argv = [*TRUEWHEEL, "ci", "run", "--no-cache", "--jobs=1", "--sandbox", machine.quickest_sandbox()]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(argv, cwd=project.folder, env=env, stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        seen = subprocess.run(["cat"], stdin=ours, capture_output=True).stdout.decode()
    os.close(ours)
    assert re.search(r"x86_64-release +build\s+x86_64-release\+avx2 +waiting", re.sub(r"\x1b\[[\d;?]*\w", "", seen))


@pytest.mark.slow
def test_bisect_finds_the_commit_and_leaves_the_checkout_alone(project):
    project.commit("good")
    subjects = ["Add a note", "Break the settings", "Mend them", "Plant the fault", "Add another note"]
    edits = [
        ("NOTE", ""),
        ("build_configs/release.toml", "no-such-setting = 1"),
        ("build_configs/release.toml", 'extends = "release"'),
        ("native.c", _FAILS_WITH_AVX2),
        ("OTHER", ""),
    ]
    for subject, (name, text) in zip(subjects, edits, strict=True):
        project.write(name, text)
        project.commit()
        project.git("commit", "-q", "--amend", "-m", subject)
    # The matrix itself is not committed.
    project.write("ci/m.toml", _TWO_CELLS)
    before = [project.git(*args) for args in (["status", "--porcelain"], ["reflog"], ["for-each-ref"])]

    found = project.ci("bisect", "--only", "*avx2", "--good", "good")
    assert f"fails: {project.git('rev-parse', 'HEAD~1').strip()} Plant the fault" in found.output
    assert found.status == 0
    assert [project.git(*args) for args in (["status", "--porcelain"], ["reflog"], ["for-each-ref"])] == before
    assert "passes at" in project.ci("bisect", "--only", _PLAIN, "--good", "good").refusal(2)
    assert "--only" in project.ci("bisect", "--good", "good").refusal(2)


def test_bisect_skips_a_commit_whose_submodule_is_not_at_hand(project):
    project.write("ci/m.toml", f'python = "{PYTHON}"')
    project.commit("good")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},gone")
    project.git("commit", "-q", "-m", "Innocent")
    project.git("rm", "-q", "--cached", "gone")
    project.commit()
    project.write("native.c", "#error planted")
    project.commit()
    assert f"fails: {project.git('rev-parse', 'HEAD').strip()}" in project.ci("bisect", "--good", "good").output


@pytest.mark.parametrize("hook", ["", *slow("#error planted")])
def test_the_cibuildwheel_driver_gives_the_usual_wheel_audit_and_reports(project, tmp_path, hook):
    machine.require_sandbox("docker")
    project.write("native.c", module("NUMBER + __AVX2__", prelude='#include "made.h"'))
    project.settings(
        "cibuildwheel",
        before_all=f"echo '{hook}' > made.h && python -c 'import six'",
        before_build='echo "#define NUMBER $NUMBER" >> {project}/made.h',
        environment={"NUMBER": "$(expr 40 + 1)"},
        test_environment={"X": f"$(touch {tmp_path}/ran-on-the-host; true)"},
        audit_command=f"touch {tmp_path}/ran-on-the-host",
        test_command="python -c 'import sample; assert sample.answer() == 42'",
    )
    project.settings(build_requires=["six"])
    built = project.build("--driver", "cibuildwheel", "--config", "avx2", sandbox="auto", env={"CIBW_SKIP": "*"})
    assert "cibuildwheel version" in built.log
    if hook:
        assert "made.h:1:2: error: #error planted" in built.refusal()
        return
    assert built.wheel.relative_to(project.out).as_posix().startswith("avx2/sample-2.0+avx2-")
    assert built.job["checks"][0]["tests"]
    assert not (tmp_path / "ran-on-the-host").exists()
