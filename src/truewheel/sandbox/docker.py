"""The sandbox on a Docker engine."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile

import docker
import requests
from docker.errors import APIError, DockerException, ImageNotFound
from docker.types import LogConfig, Mount

from truewheel.errors import MachineError
from truewheel.sandbox import image
from truewheel.sandbox.interface import HOSTNAME, Root, Tree
from truewheel.store.disk import Store

_ENGINE_ERRORS = (DockerException, requests.RequestException)
_LONGEST_WAIT = 1800


class Docker:
    name = "docker"

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ready: set[str] = set()
        try:
            self._api = docker.from_env(timeout=10, max_pool_size=64).api
            info = self._api.info()
        except _ENGINE_ERRORS as error:
            denied = "Permission denied" in str(error)
            raise MachineError(
                "the Docker engine refuses this user" if denied else "no Docker engine answers",
                excerpt=str(error),
                hint=f"{'join the docker group' if denied else 'start it or set DOCKER_HOST'}, or use --sandbox bwrap",
            ) from None
        self._api.timeout = _LONGEST_WAIT
        # A rootless engine's root is the calling user.
        rootless = "name=rootless" in (info.get("SecurityOptions") or [])
        self.user = (0, 0) if rootless else (os.getuid(), os.getgid())

    def prepare(self, root: Root) -> None:
        name = image.image_name(root)
        if name in self._ready:
            return
        with _engine_errors():
            if not self._has(name):
                # One at a time, so that each finds the layers of the one before.
                with self._store.lock("docker-load"):
                    if not self._has(name):
                        self._load(root)
        self._ready.add(name)

    def name_image(self, root: Root, name: str) -> None:
        self.prepare(root)
        with _engine_errors():
            repository, _, tag = name.rpartition(":")
            self._api.tag(image.image_name(root), repository, tag)

    def _has(self, name: str) -> bool:
        try:
            self._api.inspect_image(name)
        except ImageNotFound:
            return False
        return True

    def _load(self, root: Root) -> None:
        present = self._present_layers(root)
        problem = self._send(root, present)
        if problem and present:
            # An engine that keeps its images in containerd wants every layer in the archive.
            problem = self._send(root, [])
        if problem:
            raise MachineError(f"the Docker engine cannot load an image: {problem}")

    def _present_layers(self, root: Root) -> list[str]:
        """The ids of the longest run of lowest layers that one of our images shares with this root."""
        names, best, count = image.layer_names(root), "", 0
        for other in self._api.images(filters={"label": image.LAYERS_LABEL}):
            theirs = other["Labels"][image.LAYERS_LABEL].split()
            if (shared := sum(takewhile(bool, map(operator.eq, names, theirs)))) > count:
                best, count = other["Id"], shared
        return list(self._api.inspect_image(best)["RootFS"]["Layers"][:count]) if best else []

    def _send(self, root: Root, present: Sequence[str]) -> str:
        with self._store.scratch() as scratch:
            try:
                archive = image.archive(root, image.image_name(root), present, scratch, self._store.observer)
                events = list(self._api.load_image(archive))
            except APIError as error:
                return str(error.explanation)
        return next((str(event["error"]) for event in events if "error" in event), "")

    def run(self, root: Root, trees: Sequence[Tree], argv: Sequence[str], output: Callable[[bytes], None]) -> int:
        self.prepare(root)
        with _engine_errors():
            container = self._create(root, trees, argv)
            try:
                stream = self._api.attach(container, stream=True)
                self._api.start(container)
                with self._store.observer.stopping(lambda: self._kill(container)):
                    for chunk in stream:
                        output(chunk)
                    return int(self._api.wait(container)["StatusCode"])
            finally:
                with suppress(*_ENGINE_ERRORS):
                    self._api.remove_container(container, force=True)

    def _create(self, root: Root, trees: Sequence[Tree], argv: Sequence[str]) -> str:
        # Unless they are mounts of their own, the engine covers these with files that describe the host.
        etc = [
            Tree(tree.path / name, f"/etc/{name}")
            for tree in trees
            if tree.at == "/etc"
            for name in ("hosts", "hostname", "resolv.conf")
        ]
        host = self._api.create_host_config(
            mounts=[Mount(tree.at, str(tree.path), "bind", read_only=not tree.writable) for tree in (*trees, *etc)],
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            # Without a label, SELinux lets the container use the mounted folders and need not relabel them.
            security_opt=["no-new-privileges", "label=disable"],
            userns_mode="host",
            shm_size="2g",
            log_config=LogConfig(type="none"),
        )
        created = self._api.create_container(
            image.image_name(root),
            list(argv),
            hostname=HOSTNAME,
            user=f"{self.user[0]}:{self.user[1]}",
            host_config=host,
            labels={"truewheel.store": str(self._store.top)},
            use_config_proxy=False,
        )
        return str(created["Id"])

    def _kill(self, container: str) -> None:
        with suppress(*_ENGINE_ERRORS):
            self._api.kill(container)


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        hidden = "bind source path does not exist" in str(error.explanation)
        hint = "the engine cannot see this machine's files; use --sandbox bwrap" if hidden else ""
        raise MachineError(f"the Docker engine refused: {error.explanation}", hint=hint) from None
    except _ENGINE_ERRORS as error:
        raise MachineError("the Docker engine stopped answering", excerpt=str(error)) from None
