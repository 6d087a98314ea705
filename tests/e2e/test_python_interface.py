"""`truewheel.build` and nox, with real builds."""

import os
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

import truewheel
from support.index import Index
from support.processes import is_running, wait_until


def test_a_build_works_twice_and_from_a_thread_and_leaves_its_caller_alone(project, capfd):
    def state():
        return dict(os.environ), os.getcwd(), [signal.getsignal(it) for it in (signal.SIGINT, signal.SIGTERM)]

    before, lines, options = state(), [], {"out": project.out, "sandbox": project.sandbox}
    first = truewheel.build(project.folder, progress=lines.append, **options)
    with ThreadPoolExecutor() as pool:
        second = pool.submit(truewheel.build, project.folder, **options).result()
    assert [wheel.path for wheel in first.wheels] == list(project.out.glob("*.whl"))
    assert (second.wheels, second.jobs[0].cached) == (first.wheels, True)
    assert f"{first.jobs[0].name}: passed" in lines
    assert (state(), capfd.readouterr()) == (before, ("", ""))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda it: it.name)
def test_a_build_stops_with_its_caller(project, number):
    seconds = f"600.{os.getpid()}{number:d}"
    project.settings(before_build=f"sleep {seconds}")
    code = f"import truewheel\ntry: truewheel.build(sandbox={project.sandbox!r})\nexcept KeyboardInterrupt: exit(9)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=project.folder) as caller:
        wait_until(lambda: is_running(seconds) or caller.poll() is not None)
        caller.send_signal(number)
    if number == signal.SIGINT:
        assert (caller.returncode, is_running(seconds)) == (9, False)
    wait_until(lambda: not is_running(seconds) and (project.folder / "wheelhouse/.reports/report.html").exists())


_NOXFILE = """
# /// script
# dependencies = ["nox", "truewheel"]
# ///
import nox
import truewheel.nox

truewheel.nox.sessions("all")
CHECK = "import sample; assert sample.answer() == 7 and 'site-packages' in sample.__file__"

@nox.session(python=["3.9", "3.14"])
def first(session):
    session.install("-e", ".[more]")
    session.run_install("false")
    session.run("python", "-c", "import tw_extra; assert tw_extra.VERSION == '1.0'")
    session.install("sample==1.0")
    session.run("python", "-c", CHECK)

@nox.session(venv_backend="uv")
def second(session):
    session.install("--resolution=lowest", "-r", "needs.txt")
    session.run("python", "-c", "import tw_extra", success_codes=[1])
    session.run("python", "-c", f"import tw_helper; {CHECK}; print('both', 'ran')")
"""


@pytest.mark.slow
def test_nox_sessions_install_pinned_packages_and_test_the_wheel(project, tmp_path):
    index = Index(tmp_path / "index")
    for name in ("tw_extra", "tw_helper", "sample"):
        index.wheel(name, "1.0")
    project.pyproject["project"]["optional-dependencies"] = {"more": ["tw-extra"]}
    project.pyproject["project"]["dynamic"] = ["dependencies"]
    project.settings(nox_sessions=["first", "second"])
    project.write("noxfile.py", _NOXFILE)
    project.write("needs.txt", "-e .\ntw-helper>=1\n")
    lock = tomllib.loads(project.lock(env=index.variables).read_text())
    assert {"tw-extra", "tw-helper", "uv"} <= {pin["name"] for it in lock["served"] for pin in it["pins"]}

    index.wheel("tw_extra", "2.0")
    built = project.build("--locked", "--offline", env=index.variables)
    assert built.status == 0, built.output
    assert "both ran" in built.log
    assert built.log.count("the wheel under test is installed again") == 1

    project.setup(more="install_requires=['tw-helper']")
    refused = project.build("--locked", env=index.variables)
    assert "does not pin nox, tw-helper" in refused.refusal(2)
    assert refused.job["compiles"] == []
    assert "gcc" not in refused.log
