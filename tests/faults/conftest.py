import os
import shutil
import subprocess
import tempfile
from glob import glob
from pathlib import Path

import docker
import pytest
from filelock import FileLock

from support import machine
from support.command import TRUEWHEEL, Outcome
from support.processes import is_running, wait_until
from support.project import Project
from support.servers import EngineProxy, Mirror, serving

_INSTALLED = ("prefixes", "environments", "skeletons", "emulation", "downloads", "seals", "locks")


@pytest.fixture(scope="session")
def _seed(tmp_path_factory, worker_id):
    """A store that has built the sample once, for all workers: `store` to copy, and `shared` to use as it is."""
    top = tmp_path_factory.getbasetemp()
    top = (top if worker_id == "master" else top.parent) / "seed"
    with FileLock(f"{top}.lock"):
        if not (top / "out").exists():
            assert Project(top / "sample", top / "out").build(env={"TRUEWHEEL_CACHE": top / "store"}).wheel
            subprocess.run(["cp", "-a", top / "store", top / "shared"], check=True)
    return top


class Site:
    """A project with a store of its own, and what must hold after any fault."""

    def __init__(self, project, store, seed):
        self._seed = seed
        (store / "v1").mkdir(parents=True)
        for kind in _INSTALLED:
            (store / "v1" / kind).symlink_to(seed / "shared/v1" / kind)
        project.borrow_resolution(store)
        self.project, self.store, self.sandbox = project, store, machine.quickest_sandbox()
        self.env = {"TRUEWHEEL_CACHE": store}
        # An argument by which the test finds its own processes.
        self.word = f"1000.{int.from_bytes(os.urandom(4))}"
        self._started = []

    def entries(self, pattern):
        """Unlike pathlib's, this glob does not mind a folder that vanishes."""
        return sorted(self.store / "v1" / name for name in glob(pattern, root_dir=self.store / "v1"))

    def unshare(self):
        """Before a test damages what is installed. It is not the default, since a copy is read whole at its first use.

        The files are then hard links to the seed's, so a test replaces one and never writes into it.
        """
        for path in (self.store / "v1" / kind for kind in _INSTALLED):
            if path.is_symlink():
                path.unlink()
                # Links to the same files would be the same locks.
                flags = "-a" if path.name == "locks" else "-al"
                subprocess.run(["cp", flags, self._seed / "store/v1" / path.name, path], check=True)

    def forget(self, *patterns):
        self.unshare()
        for path in (path for pattern in patterns for path in self.entries(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def start(self, *flags, env=None, prefix=(), command="build", **options):
        argv = [*prefix, *TRUEWHEEL, command, *self.project.arguments(*flags, sandbox=self.sandbox, **options)[1:]]
        variables = os.environ | {name: str(value) for name, value in (self.env | (env or {})).items()}
        self._started.append(
            subprocess.Popen(argv, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        return self._started[-1]

    def finish(self, process):
        output = process.communicate(timeout=300)[0]
        return Outcome(process.returncode, output, self.project.out)

    def build(self, *flags, **options):
        return self.finish(self.start(*flags, **options))

    def wait(self, process, condition):
        wait_until(lambda: condition() or process.poll() is not None)
        assert process.poll() is None, self.finish(process).output

    def assert_recovers(self, env=None):
        """Nothing runs and nothing is half written; the sample, without its settings, builds and leaves no litter."""
        wait_until(lambda: not is_running(self.word), seconds=20)
        assert not list(self.project.out.rglob("*.whl"))
        self.project = Project(self.project.folder, self.project.out)
        assert self.build(env=env).evaluate() == 7
        assert not list(self.project.out.rglob("*.partial"))
        assert not self.entries("scratch/*")
        assert not [path for path in self.entries("conda-packages/.*") if path.is_dir()]
        if self.sandbox == "docker":
            assert not docker.from_env().containers.list(all=True, filters={"label": f"truewheel.store={self.store}"})

    def close(self):
        for process in self._started:
            process.kill()
            process.communicate()
        shutil.rmtree(self.store, ignore_errors=True)


@pytest.fixture
def site(project, tmp_path, _seed):
    yield (made := Site(project, tmp_path / "store", _seed))
    made.close()


@pytest.fixture
def mirror(tmp_path):
    (tmp_path / "served").mkdir()
    with serving(Mirror(tmp_path / "served")) as server:
        yield server
        server.released.set()


@pytest.fixture
def engine():
    machine.require_sandbox("docker")
    # The name of a socket must be short.
    with tempfile.TemporaryDirectory() as folder, serving(EngineProxy(Path(folder, "socket"))) as proxy:
        yield proxy
        proxy.gone.set()


@pytest.fixture
def small_disk(tmp_path):
    """Mounts a file system of this size, and returns its folder."""
    if os.geteuid():
        machine.lacks("only root can mount a small disk")
    (folder := tmp_path / "disk").mkdir()

    def mount(size):
        again = "remount," * folder.is_mount()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"{again}size={size}", "none", folder], check=True)
        return folder

    yield mount
    subprocess.run(["umount", "--lazy", folder])
