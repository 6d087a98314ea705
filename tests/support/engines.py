"""Private container engines. `.ci/install-engines` installs their programs.

Each has its own mounts, processes and network, which the kernel takes away when its first process ends.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import docker
import psutil

from support import machine
from support.processes import wait_until
from support.users import NOBODY

# It is in a variable of each engine, and in files that Podman hands to containers unless it is told otherwise.
OF_THE_ENGINE = "of-the-engine"
_INSTALLED = Path("/opt/truewheel-engines")


@dataclass(frozen=True)
class Kind:
    program: Path
    is_rootless: bool = False
    has_containerd_store: bool = False

    @property
    def is_podman(self):
        return self.program.name == "podman"


KINDS = {
    "docker-26": Kind(_INSTALLED / "docker/sbin/dockerd"),
    "docker-26-containerd": Kind(_INSTALLED / "docker/sbin/dockerd", has_containerd_store=True),
    "podman-4": Kind(Path("/usr/bin/podman")),
    "podman-5-rootless": Kind(_INSTALLED / "podman/bin/podman", is_rootless=True),
}


@dataclass(frozen=True)
class Engine:
    name: str
    kind: Kind
    top: Path

    @property
    def runtime_folder(self):
        """Its user's XDG_RUNTIME_DIR."""
        return self.top / "run"

    @property
    def socket(self):
        return self.runtime_folder / ("podman/podman.sock" if self.kind.is_podman else "docker.sock")

    @property
    def hidden(self):
        """A folder in whose place the engine has another, with only the folder `empty` in it."""
        return self.top / "hidden"

    @property
    def variables(self):
        return {"DOCKER_HOST": f"unix://{self.socket}"}

    def api(self):
        return docker.APIClient(f"unix://{self.socket}", timeout=120)


@contextmanager
def running(name):
    kind = KINDS[name]
    if os.geteuid() or not kind.program.exists():
        machine.lacks(f"{name} needs root, and the programs of .ci/install-engines")
    # The name of a socket must be short, and any user must reach it.
    with tempfile.TemporaryDirectory(prefix="engine-") as folder:
        engine = Engine(name, kind, Path(folder))
        engine.top.chmod(0o755)
        engine.hidden.mkdir()
        engine.socket.parent.mkdir(parents=True)
        script = [
            "mount -t tmpfs none /run",
            "mount -t tmpfs none /dev/shm",
            f"mount -t tmpfs none {engine.hidden}",
            f"mkdir -m 777 {engine.hidden}/empty",
            *(_podman(engine) if kind.is_podman else _dockerd(engine)),
        ]
        argv = ["setpriv", "--pdeathsig", "KILL", "unshare", "--mount-proc", "--net", "--pid", "--kill-child"]
        path = f"{kind.program.parent}:{kind.program.parents[1]}/bin:/usr/sbin:/usr/bin"
        with (engine.top / "log").open("w") as log:
            # The shell stays, to reap orphans.
            process = subprocess.Popen(
                [*argv, "sh", "-ec", "\n".join([*script, "exit"])],
                env={"PATH": path, "https_proxy": f"http://{OF_THE_ENGINE}@127.0.0.1:9"},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(lambda: process.poll() is not None or _answers(engine))
            if process.poll() is not None:
                machine.lacks(f"{name} does not start here: {(engine.top / 'log').read_text()[-2000:]}")
            yield engine
        finally:
            with suppress(psutil.NoSuchProcess):
                for first in psutil.Process(process.pid).children():
                    first.send_signal(signal.SIGKILL)
            process.wait()
            _remove_control_groups("libpod_parent" if kind.is_podman else engine.top.name)


def _dockerd(engine):
    settings = {
        "hosts": [f"unix://{engine.socket}"],
        "data-root": str(engine.top / "data"),
        "cgroup-parent": f"/{engine.top.name}",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "bridge": "none",
        **dict.fromkeys(("iptables", "ip6tables", "ip-forward", "ip-masq"), False),
        "features": {"containerd-snapshotter": engine.kind.has_containerd_store},
    }
    (engine.top / "daemon.json").write_text(json.dumps(settings))
    return [f"{engine.kind.program} --config-file {engine.top}/daemon.json"]


def _podman(engine):
    top, prefix = engine.top, engine.kind.program.parents[1]
    (top / "secrets").mkdir()
    (top / "secrets/hosts").write_text(f"127.0.0.2 {OF_THE_ENGINE}\n")
    (top / "mounts.conf").write_text(f"{top}/secrets:/run/secrets\n")
    (top / "containers.conf").write_text(
        f'[containers]\nbase_hosts_file = "{top}/secrets/hosts"\n'
        f'[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
        f'conmon_path = ["{prefix}/bin/conmon"]\n'
    )
    variables = [f"HOME={top}/home", f"XDG_RUNTIME_DIR={engine.runtime_folder}", f"TMPDIR={top}/home"]
    variables.append(f"CONTAINERS_CONF={top}/containers.conf")
    service = [engine.kind.program, "--root", top / "home/data", "--storage-driver", "overlay"]
    service += [
        "--default-mounts-file",
        top / "mounts.conf",
        "system",
        "service",
        "--time",
        "0",
        f"unix://{engine.socket}",
    ]
    (top / "home").mkdir()
    if not engine.kind.is_rootless:
        # Whatever its root is, Podman keeps a cache there.
        return ["mount -t tmpfs none /var/lib", shlex.join(map(str, ["env", *variables, *service]))]
    for folder in (top / "home", engine.runtime_folder, engine.socket.parent):
        shutil.chown(folder, NOBODY, NOBODY)
    (top / "ids").write_text("nobody:200000:65536\n")
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [
        *(f"mount --bind {top}/ids /etc/{name}" for name in ("subuid", "subgid")),
        shlex.join(map(str, [*user, "env", *variables, *service])),
    ]


def _answers(engine):
    try:
        engine.api().close()
    except docker.errors.DockerException:
        return False
    return True


def _remove_control_groups(name):
    for top in (*Path("/sys/fs/cgroup").glob(name), *Path("/sys/fs/cgroup").glob(f"*/{name}")):
        for folder, _, _ in os.walk(top, topdown=False):
            # One that is in use is another Podman's.
            with suppress(OSError):
                os.rmdir(folder)
