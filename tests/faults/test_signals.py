"""Each signal in each phase."""

import os
import shutil
import signal
import time

import docker
import pytest

from support.command import PYTHON, abi
from support.index import Index
from support.marks import slow
from support.processes import is_running
from support.project import module

# SIGTERM takes the same path as SIGINT.
pytestmark = pytest.mark.parametrize(
    "number",
    [signal.SIGINT, *slow(signal.SIGTERM), signal.SIGKILL],
    ids=lambda number: number.name,
)


def _interrupt(site, process, number, when):
    site.wait(process, when)
    process.send_signal(number)
    stopped = site.finish(process)
    if number == signal.SIGKILL:
        assert site.entries("scratch/*")
    else:
        assert stopped.status == stopped.run["exit-status"] == 130, stopped.output
        assert "interrupted" in stopped.output
        assert "Traceback" not in stopped.output
        assert not site.entries("scratch/*")
    site.assert_recovers()
    return stopped


@pytest.mark.slow
def test_while_a_toolchain_downloads(site, mirror, number):
    site.forget("prefixes/base-*")
    mirror.fault, mirror.target = "stall", "coreutils"
    _interrupt(site, site.start(env={"TRUEWHEEL_CONDA_MIRROR": mirror.url}), number, lambda: mirror.struck)


@pytest.mark.slow
def test_while_a_requirement_downloads(site, mirror, tmp_path, number):
    index = Index(tmp_path / "index")
    shutil.copy(index.wheel("helper_of_this_test", "1.0"), mirror.folder)
    site.project.settings(build_requires=["helper_of_this_test"])
    built = site.build(env=index.variables)
    assert built.evaluate() == 7
    built.wheel.unlink()
    site.forget("environments/*", "downloads/*")
    mirror.fault, mirror.target = "stall", ".whl"
    _interrupt(site, site.start(env={"UV_FIND_LINKS": f"{mirror.url}/links/"}), number, lambda: mirror.struck)


@pytest.mark.slow
def test_while_a_toolchain_is_installed(site, number):
    site.forget(f"prefixes/python-{PYTHON}-*")
    _interrupt(site, site.start(), number, lambda: site.entries("scratch/*/entry/lib"))


@pytest.mark.slow
def test_while_an_image_loads(site, engine, number):
    site.sandbox, engine.is_elsewhere = "docker", True
    engine.hold = f"POST /v{docker.from_env().api.api_version}/images/load".encode()
    site.project.settings(header_packages=[f"dlpack!=0.{int.from_bytes(os.urandom(3))}"])
    _interrupt(site, site.start(env=engine.variables), number, engine.holding.is_set)


def test_while_a_file_compiles(site, sandbox, number):
    site.sandbox = sandbox
    site.project.write("native.c", module(prelude='#include "/tmp/never"'))
    site.project.settings(before_build="mkfifo /tmp/never", cflags=["-D", f"WORD={site.word}"])
    site.word = f"WORD={site.word}"
    _interrupt(site, site.start(), number, lambda: is_running(site.word))


@pytest.mark.slow
def test_while_tests_run_that_ignore_it(site, sandbox, number):
    site.sandbox = sandbox
    site.project.settings(test_command=f"trap '' INT TERM; setsid sleep {site.word} & sleep {site.word}")
    _interrupt(site, site.start(), number, lambda: is_running(site.word))


def test_a_job_that_has_not_begun_never_does(site, number):
    site.project.settings(before_build=f"sleep {site.word}")
    process = site.start("--jobs=1", f"--python={PYTHON},3.14t")
    site.wait(process, lambda: is_running(site.word))
    process.send_signal(number)
    stopped = site.finish(process)
    # Its first step is shown as it begins, and fetches its Python.
    assert f"{abi(PYTHON)}-x86_64-release: provision" in stopped.output
    assert "cp314t-x86_64-release: provision" not in stopped.output
    if number != signal.SIGKILL:
        assert [(job["outcome"], bool(job["steps"])) for job in stopped.run["jobs"]] == [
            ("interrupted", True),
            ("interrupted", False),
        ]


@pytest.mark.slow
def test_a_release_that_is_stopped_in_its_second_build_leaves_no_folder(site, number):
    site.project.settings(before_build=f"[ $(date +%s) -lt {int(time.time()) + 86400} ] || sleep {site.word}")
    site.project.make_releasable()
    process = site.start(f"--python={PYTHON}", command="release")
    site.wait(process, lambda: is_running(site.word))
    process.send_signal(number)
    assert site.finish(process).status == (-number if number == signal.SIGKILL else 130)
    assert not site.project.out.exists()
    site.assert_recovers()
