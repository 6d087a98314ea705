"""Finding an engine that speaks Docker's API, and putting its failures in plain words."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException

from truewheel.errors import MachineError

ENGINE_ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)
_LONGEST_WAIT = 1800
_NAMING_VARIABLES = ("DOCKER_HOST", "DOCKER_CONTEXT")


@dataclass(frozen=True)
class Engine:
    api: docker.APIClient
    version: str
    driver: str
    kernel: str
    is_podman: bool
    is_rootless: bool
    has_containerd_store: bool

    @property
    def description(self) -> str:
        name = f"{'Podman' if self.is_podman else 'Docker'} {self.version}"
        store = "the containerd image store" if self.has_containerd_store else self.driver
        return f"{name}{', rootless' if self.is_rootless else ''}, on {store}"


def connect(*, finds_podman: bool = True) -> Engine:
    """To the engine that the docker command would use or, if that is absent and was not named, to the user's Podman."""
    try:
        return _connect({}, _docker_advice())
    except MachineError:
        if not finds_podman or any(map(os.environ.get, _NAMING_VARIABLES)) or not _podman_socket().exists():
            raise
    return _connect({"DOCKER_HOST": f"unix://{_podman_socket()}"}, _podman_advice())


def _connect(variables: dict[str, str], advice: str) -> Engine:
    try:
        api = docker.from_env(timeout=30, max_pool_size=64, environment=variables or None).api
        info = api.info()
    except ENGINE_ERRORS as error:
        if "paramiko" in str(error):
            raise MachineError("an ssh:// engine needs paramiko", hint="pip install 'docker[ssh]'") from None
        denied = "Permission denied" in str(error)
        raise MachineError(
            "the Docker engine refuses this user" if denied else "no Docker engine answers",
            excerpt=str(error),
            hint="join the docker group" if denied else advice,
        ) from None
    api.timeout = _LONGEST_WAIT
    return Engine(
        api,
        version=str(info.get("ServerVersion")),
        driver=str(info.get("Driver")),
        kernel=str(info.get("KernelVersion")),
        is_podman="BuildahVersion" in info,
        is_rootless="name=rootless" in (info.get("SecurityOptions") or []),
        has_containerd_store=["driver-type", "io.containerd.snapshotter.v1"] in (info.get("DriverStatus") or []),
    )


def _podman_socket() -> Path:
    own = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    return Path(own if os.getuid() else "/run", "podman/podman.sock")


def _docker_advice() -> str:
    is_named = any(map(os.environ.get, _NAMING_VARIABLES))
    if shutil.which("podman") and (not is_named or os.environ.get("DOCKER_HOST") == f"unix://{_podman_socket()}"):
        return f"start Docker, or {_podman_advice()}" if shutil.which("dockerd") else _podman_advice()
    return "start it or set DOCKER_HOST"


def _podman_advice() -> str:
    return (
        f"start Podman's socket with `systemctl{' --user' if os.getuid() else ''} enable --now podman.socket` "
        "(without systemd, `podman system service --time 0 &`)"
    )


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        no_gpu = re.search(r"device driver|CDI|nvidia", str(error.explanation))
        needs_gpu = "--gpus needs a GPU on the engine's machine, and its vendor's container toolkit"
        hint = needs_gpu if no_gpu else "mend the engine, or use --sandbox bwrap"
        raise MachineError(f"the Docker engine refused: {error.explanation}", hint=hint) from None
    except ENGINE_ERRORS as error:
        hint = "start it again, or use --sandbox bwrap"
        raise MachineError("the Docker engine stopped answering", excerpt=str(error), hint=hint) from None
