"""A real Dask scheduler and two workers, on loopback."""

import gzip
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from glob import glob

import pytest

from support import machine
from support.command import OTHER_PYTHON, PYTHON, TRUEWHEEL, Outcome
from support.processes import is_running, wait_until
from support.project import module
from truewheel.observer import Observer
from truewheel.store.disk import Store


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its address, and each worker with its store."""
    folder = tmp_path_factory.mktemp("cluster")
    machine.quickest_sandbox()

    def start(*args, env=None):
        argv = [sys.executable, "-m", "dask", *args, "--scheduler-file=address", "--host=127.0.0.1", "--no-dashboard"]
        argv.append("--dashboard-address=127.0.0.1:0")
        process = stack.enter_context(subprocess.Popen(argv, cwd=folder, env=os.environ | (env or {})))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start("scheduler", "--port=0")
        workers = {}
        for name in ("first", "second"):
            # Installed tools are borrowed to save time, with the seals that vouch for them. Nothing of a project is.
            (folder / name / "v1").mkdir(parents=True)
            for kind in ("prefixes", "environments", "skeletons", "seals", "conda-packages", "locks"):
                (folder / name / "v1" / kind).symlink_to(Store(Observer()).folder(kind))
            env = {"TRUEWHEEL_CACHE": str(folder / name)}
            workers[folder / name] = start("worker", "--nthreads=1", "--no-nanny", env=env)
        wait_until(lambda: (folder / "address").exists() and (folder / "address").stat().st_size)
        yield json.loads((folder / "address").read_bytes())["address"], workers


def _start(project, address, *flags):
    argv = [*TRUEWHEEL, *map(str, project.arguments("--scheduler", address, *flags))]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def _finish(project, process):
    output = process.communicate()[0]
    return Outcome(process.returncode, output, project.out)


@pytest.mark.slow
def test_a_cluster_gives_the_local_bytes_stops_when_asked_and_survives_a_worker(project, cluster, monkeypatch):
    address, workers = cluster
    both = ("--python", f"{PYTHON},{OTHER_PYTHON}")
    project.write("native.c", module(text="COMMIT"))
    project.setup(
        before="import os", extension="define_macros=[('COMMIT', '\"%s\"' % os.popen('git describe --tags').read(2))]"
    )
    project.settings(before_build="touch started && sleep 2", test_command="python -c 'import sample'")
    # The workers were started without it.
    monkeypatch.setenv("API_TOKEN", "MADE_UP_VALUE")
    project.settings(environment_pass="API_TOKEN", before_test="echo $API_TOKEN && test ${#API_TOKEN} = 13")
    project.commit("v7")
    expected = {wheel.name: wheel.read_bytes() for wheel in project.build(*both).wheels}
    assert len(expected) == 2
    for wheel in project.out.glob("*.whl"):
        wheel.unlink()

    duration = f"1000.{int.from_bytes(os.urandom(4))}"
    config = project.write("../hangs.toml", f'before-build = "sleep {duration}"')
    process = _start(project, address, "--config", config)
    wait_until(lambda: is_running(duration) or process.poll() is not None)
    process.send_signal(signal.SIGINT)
    stopped = _finish(project, process)
    assert (stopped.status, stopped.job["outcome"]) == (130, "interrupted"), stopped.output
    wait_until(lambda: not is_running(duration), seconds=20)

    def busy():
        return [worker for store, worker in workers.items() if glob("v1/scratch/*/*/started", root_dir=store)]

    process = _start(project, address, *both)
    wait_until(lambda: busy() or process.poll() is not None)
    busy()[0].kill()
    built = _finish(project, process)
    assert built.status == 0, built.output
    assert {wheel.name: wheel.read_bytes() for wheel in built.wheels} == expected
    assert all("running build_ext" in open(job["log"]).read() for job in built.run["jobs"])  # noqa: SIM115
    events = json.loads(gzip.decompress((project.out / ".reports/profile.json.gz").read_bytes()))["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") == "compile"] == ["native.c", "native.c"]


def test_a_scheduler_that_is_not_there_is_named(project):
    assert "no Dask scheduler answers at nonsense://" in project.build("--scheduler", "nonsense://127.0.0.1:9").refusal(
        3
    )
