"""The sandbox on a Docker engine."""

import operator
import os
import re
import socket
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from typing import Any

import docker
import requests
import urllib3
from docker.errors import APIError, DockerException, ImageNotFound
from docker.types import DeviceRequest, LogConfig, Mount

from truewheel.errors import MachineError
from truewheel.sandbox import image
from truewheel.sandbox.interface import HOSTNAME, Call, Root, Tree
from truewheel.sandbox.volumes import OWNER_LABEL, STORE_LABEL, carried, labels
from truewheel.store.disk import Store

_ENGINE_ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)
_LONGEST_WAIT = 1800
# The engine would let a container run on after its client was killed. Its input ends then, and this ends the rest.
_LIFELINE = '{ cat >/dev/null; kill -KILL -1; } <&0 >/dev/null 2>&1 & "$@" </dev/null; exit'


class Docker:
    name = "docker"

    def __init__(self, store: Store, *, tidies: bool = True) -> None:
        self._store = store
        self._ready: set[str] = set()
        self.sees_our_files = True
        try:
            self._api = docker.from_env(timeout=10, max_pool_size=64).api
            info = self._api.info()
        except _ENGINE_ERRORS as error:
            if "paramiko" in str(error):
                raise MachineError("an ssh:// engine needs paramiko", hint="pip install 'docker[ssh]'") from None
            denied = "Permission denied" in str(error)
            raise MachineError(
                "the Docker engine refuses this user" if denied else "no Docker engine answers",
                excerpt=str(error),
                hint=f"{'join the docker group' if denied else 'start it or set DOCKER_HOST'}, or use --sandbox bwrap",
            ) from None
        self._api.timeout = _LONGEST_WAIT
        # Through FUSE every read is slow, so the store's own copies of the parts are then mounted over the layers.
        self._mounts_parts = str(info.get("Driver")).startswith("fuse")
        # A rootless engine's root is the calling user.
        rootless = "name=rootless" in (info.get("SecurityOptions") or [])
        self.user = (0, 0) if rootless else (os.getuid(), os.getgid())
        self.description = (
            f"Docker {info.get('ServerVersion')}{', rootless' if rootless else ''}, on {info.get('Driver')}"
        )
        if tidies:
            with _engine_errors():
                self._remove_abandoned()

    def _remove_abandoned(self) -> None:
        """The containers of runs on this store that were killed."""
        for container in self._api.containers(all=True, filters={"label": f"{STORE_LABEL}={self._store.top}"}):
            if (owner := container["Labels"].get(OWNER_LABEL)) and not self._store.is_live(owner):
                with suppress(APIError):
                    self._api.remove_container(container["Id"], v=True, force=True)

    def remove_images(self, entries: Collection[str], *, dry_run: bool) -> int:
        """Those that hold any of these entries of the store, unless they were given a name. Returns how many."""
        count = 0
        with _engine_errors():
            for found in self._api.images(filters={"label": image.LAYERS_LABEL}):
                tags = found.get("RepoTags") or []
                is_named = not all(re.fullmatch(r"truewheel:[0-9a-f]{24}|<none>:<none>", tag) for tag in tags)
                if not is_named and any(name in entries for name in found["Labels"][image.LAYERS_LABEL].split()):
                    # The engine refuses while a container uses it.
                    with suppress(APIError):
                        if not dry_run:
                            self._api.remove_image(found["Id"])
                        count += 1
        return count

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
                events = self._store.observer.token.wait_for(lambda: list(self._api.load_image(archive)))
            except APIError as error:
                return str(error.explanation)
        return next((str(event["error"]) for event in events if "error" in event), "")

    def run(self, call: Call) -> int:
        self.prepare(call.root)
        with _engine_errors():
            if self.sees_our_files:
                try:
                    return self._run(call, _binds([*(call.root.parts if self._mounts_parts else ()), *call.trees]))
                except APIError as error:
                    # Each call has folders with new, random names, so such an engine always lacks one.
                    if not re.search("bind source path does not exist|[Mm]ounts denied", str(error.explanation)):
                        raise
                self.sees_our_files = False
                self._store.observer.note("the Docker engine cannot see this machine's files, so they are copied")
            with carried(self._api, image.image_name(call.root), call.trees, self.user, self._store) as mounts:
                return self._run(call, mounts)

    def _run(self, call: Call, mounts: list[Mount]) -> int:
        try:
            container = self._create(call, mounts)
        except ImageNotFound:
            # Someone has pruned it since.
            self._ready.discard(image.image_name(call.root))
            self.prepare(call.root)
            container = self._create(call, mounts)
        try:
            # The engine removes no container whose output waits to be read.
            with (
                closing(self._api.attach(container, stream=True)) as stream,
                closing(self._api.attach_socket(container, {"stdin": 1, "stream": 1})) as connection,
            ):
                if call.stdin is not None:
                    threading.Thread(target=_feed, args=(os.dup(call.stdin), connection), daemon=True).start()
                self._api.start(container)
                with call.token.stopping(lambda: self._kill(container)):
                    for chunk in stream:
                        call.output(chunk)
                    return int(self._api.wait(container)["StatusCode"])
        finally:
            with suppress(*_ENGINE_ERRORS):
                self._api.remove_container(container, force=True)

    def _create(self, call: Call, mounts: list[Mount]) -> str:
        host = self._api.create_host_config(
            mounts=mounts,
            network_mode="none",
            # These serve when the engine writes /etc/hosts and /etc/resolv.conf itself.
            extra_hosts={HOSTNAME: "127.0.0.1"},
            dns=["127.0.0.1"],
            dns_search=["."],
            read_only=True,
            cap_drop=["ALL"],
            # tar and others take it that root can give files away.
            cap_add=["CHOWN", "DAC_OVERRIDE", "FOWNER"] if self.user[0] == 0 else [],
            # Without a label, SELinux lets the container use the mounted folders and need not relabel them.
            security_opt=["no-new-privileges", "label=disable"],
            userns_mode="host",
            shm_size="2g",
            log_config=LogConfig(type="none"),
            device_requests=[_device_request(call.gpus)] if call.gpus else None,
        )
        created = self._api.create_container(
            image.image_name(call.root),
            [*(["/bin/sh", "-c", _LIFELINE, "sh"] if call.stdin is None else []), *call.argv],
            hostname=HOSTNAME,
            user=f"{self.user[0]}:{self.user[1]}",
            stdin_open=True,
            host_config=host,
            labels=labels(self._store),
            use_config_proxy=False,
        )
        return str(created["Id"])

    def _kill(self, container: str) -> None:
        with suppress(*_ENGINE_ERRORS):
            self._api.kill(container)


def _binds(trees: Sequence[Tree]) -> list[Mount]:
    # Unless they are mounts of their own, the engine covers these with files that describe the host.
    names = ("hosts", "hostname", "resolv.conf")
    etc = [Tree(tree.path / name, f"/etc/{name}") for tree in trees if tree.at == "/etc" for name in names]
    return [Mount(tree.at, str(tree.path), "bind", read_only=not tree.writable) for tree in (*trees, *etc)]


def _device_request(gpus: str) -> DeviceRequest:
    if gpus.startswith("device="):
        return DeviceRequest(device_ids=gpus.removeprefix("device=").split(","), capabilities=[["gpu"]])
    return DeviceRequest(count=-1 if gpus == "all" else int(gpus), capabilities=[["gpu"]])


def _feed(descriptor: int, connection: Any) -> None:
    """The SDK hands out a plain socket wrapped in a file, and an encrypted one bare."""
    channel = getattr(connection, "_sock", connection)
    with suppress(OSError), open(descriptor, "rb", buffering=0) as source:
        while data := source.read(1 << 16):
            channel.sendall(data)
        channel.shutdown(socket.SHUT_WR)


@contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        no_gpu = re.search(r"device driver|CDI|nvidia", str(error.explanation))
        hint = "--gpus needs a GPU on the engine's machine, and its vendor's container toolkit" if no_gpu else ""
        raise MachineError(f"the Docker engine refused: {error.explanation}", hint=hint) from None
    except _ENGINE_ERRORS as error:
        hint = "start it again, or use --sandbox bwrap"
        raise MachineError("the Docker engine stopped answering", excerpt=str(error), hint=hint) from None
