"""A real build on the engines that differ most from the machine's own Docker."""

import os
import shutil
import subprocess

import pytest

from support import engines, machine
from support.command import PYTHON, TRUEWHEEL, Outcome
from support.project import Project
from support.users import NOBODY, as_nobody
from truewheel.fetch.conda_forge import CondaForge
from truewheel.fetch.prefixes import prefix_name
from truewheel.locks import toolchains
from truewheel.observer import Observer
from truewheel.store.disk import Store

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("private_engines")]


def _project(top):
    project = Project(top / "sample", top / "out")
    project.settings(
        # Root can give a file away, and under a rootless engine its new owner is nobody whom the caller knows.
        before_build="mkdir /tmp/given && touch /tmp/given/file && (chown -R 5:5 /tmp/given || true)",
        test_command="python -c 'import sample; assert sample.answer() == 7'",
        memory_limit="1G",
    )
    return project


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    machine.require_sandbox("bwrap")
    (project := _project(tmp_path_factory.mktemp("expected"))).borrow_resolution()
    return project.build(sandbox="bwrap").wheel.read_bytes()


@pytest.mark.parametrize("name", ["docker-26-containerd", "podman-4"])
def test_an_engine_gives_the_bytes_that_bubblewrap_does(name, expected, tmp_path):
    (project := _project(tmp_path)).borrow_resolution()
    with engines.running(name) as engine:
        built = project.build(sandbox="docker", env=engine.variables)
        assert built.wheel.read_bytes() == expected
        assert "copied" not in built.output
        project.settings(before_build="python -c 'import time; x = b\"1\" * 200_000_000; time.sleep(100)'")
        project.settings(memory_limit="100M")
        assert "ran out of memory" in project.build(sandbox="docker", env=engine.variables).refusal(1)


def test_a_user_who_has_only_rootless_podman(expected):
    with engines.running("podman-5-rootless") as engine:
        home, store = engine.top / "user", Store(Observer())
        project = _project(home)
        (prefixes := Store(Observer(), home / "store").folder("prefixes")).parent.joinpath("seals").mkdir()
        for name in ("base", "sysroot-2.17", "sysroot-2.28", "tools", "gcc", f"python-{PYTHON}", "bubblewrap"):
            if (prefix := store.path("prefixes", prefix_name(toolchains.read_lock(name)))).exists():
                subprocess.run(["cp", "-a", prefix, prefixes], check=True)
                shutil.copy(store.path("seals", f"prefixes-{prefix.name}"), prefixes.parent / "seals")
        project.borrow_resolution(home / "store")
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", home], check=True)

        bwrap = CondaForge(store).fetch(toolchains.read_lock("bubblewrap")) / "bin/bwrap"
        # This user has no Docker, and may make no user namespace but Podman's.
        prefix = [
            *as_nobody([bwrap, "--dev-bind", "/", "/", "--tmpfs", "/run"]),
            *prefixes.glob("bubblewrap-*/bin/bwrap"),
        ]
        prefix += ["--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]

        def run(runtime_folder, *arguments):
            variables = {name: value for name, value in os.environ.items() if not name.startswith("DOCKER_")}
            variables |= {"TRUEWHEEL_CACHE": str(home / "store"), "XDG_RUNTIME_DIR": str(runtime_folder)}
            argv = [*prefix, *TRUEWHEEL, *arguments]
            done = subprocess.run(argv, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            return Outcome(done.returncode, done.stdout, project.out)

        advice, build = "systemctl --user enable --now podman.socket", project.arguments(sandbox="auto", cache=True)
        assert advice in " ".join(run(home, *build).refusal(3).split())
        assert advice in " ".join(run(home, "doctor", "--offline").output.split())

        assert "Podman 5." in run(engine.runtime_folder, "doctor", "--offline").output
        built = run(engine.runtime_folder, *build)
        assert built.wheel.read_bytes() == expected
        assert "copied" not in built.output
        assert {path.lstat().st_uid for path in home.rglob("*")} == {NOBODY}
        assert not list(home.glob("store/v1/scratch/*"))
