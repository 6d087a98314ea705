"""The sandbox on a Docker engine, or on Podman's socket.

An engine of this machine mounts a root's parts from the store, over an image that holds only links. Any other engine is
sent the root as an image.
"""

import os
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import overload

from docker.errors import APIError, ImageNotFound
from docker.types import DeviceRequest, LogConfig, Mount

from truewheel.files import digest
from truewheel.sandbox import loading
from truewheel.sandbox.engine import ENGINE_ERRORS, connect, engine_errors
from truewheel.sandbox.image import image_name
from truewheel.sandbox.interface import HOSTNAME, TOP_LINKS, Call, NotShared, Root, Tree
from truewheel.sandbox.mounts import binds, can_mount, for_podman, place_of, trial
from truewheel.sandbox.streams import attached
from truewheel.sandbox.volumes import OWNER_LABEL, STORE_LABEL, carried, labels
from truewheel.store.disk import Store

# The engine would let a container run on after its client was killed. Its input ends then, and this ends the rest.
_LIFELINE = '{ cat >/dev/null; kill -KILL -1; } <&0 >/dev/null 2>&1 & "$@" </dev/null; exit'
_BEGUN = "+"
# Podman passes its own on, passwords and all, unless they are set.
_NO_PROXIES = {case(f"{it}_proxy"): "" for it in ("http", "https", "ftp", "no") for case in (str.lower, str.upper)}


class Docker:
    name = "docker"

    def __init__(self, store: Store, *, tidies: bool = True, finds_podman: bool = True) -> None:
        self._store = store
        self._engine = connect(finds_podman=finds_podman)
        self._api = self._engine.api
        self._ready: set[str] = set()
        self._tried: set[object] = set()
        self._trying = threading.Lock()
        self._copies = False
        # It holds until a container shows that it does not.
        self.shares_folders = self._engine.kernel == os.uname().release
        # A rootless engine's root is the calling user.
        self.user = (0, 0) if self._engine.is_rootless else (os.getuid(), os.getgid())
        self.description = self._engine.description
        if tidies:
            with engine_errors():
                self._remove_abandoned()

    def _remove_abandoned(self) -> None:
        """The containers of runs on this store that were killed."""
        for container in self._api.containers(all=True, filters={"label": f"{STORE_LABEL}={self._store.top}"}):
            if (owner := container["Labels"].get(OWNER_LABEL)) and not self._store.is_live(owner):
                with suppress(APIError):
                    self._api.remove_container(container["Id"], v=True, force=True)

    def remove_images(self, entries: Collection[str], *, dry_run: bool) -> int:
        with engine_errors():
            return loading.remove_images(self._engine, entries, dry_run=dry_run)

    def prepare(self, root: Root) -> None:
        if not self.shares_folders:
            self.load(root)

    def load(self, root: Root) -> None:
        """As an image."""
        if image_name(root) not in self._ready:
            with engine_errors():
                loading.ensure_image(self._engine, root, self._store)
            self._ready.add(image_name(root))

    def name_image(self, root: Root, name: str) -> None:
        self.load(root)
        with engine_errors():
            repository, _, tag = name.rpartition(":")
            self._api.tag(image_name(root), repository, tag)

    def run(self, call: Call) -> int:
        if self.shares_folders and (status := self._run_from_store(call)) is not None:
            return status
        self.shares_folders = False
        if call.is_early:
            raise NotShared
        self.load(call.root)
        trees = [replace(tree, path=tree.path.resolve()) for tree in call.trees]
        with engine_errors():
            if self._can_mount(call, trees):
                try:
                    return self._run(call, binds(trees))
                except APIError:
                    # It may share some folders of the store and refuse others.
                    if self._can_mount(call, trees, every=True):
                        raise
            with carried(self._engine, image_name(call.root), call.trees, self.user, self._store) as mounts:
                return self._run(call, mounts)

    def _run_from_store(self, call: Call) -> int | None:
        """Nothing, if the container does not find this machine's folders. Its command has then not begun."""
        trees = [Tree(call.root.skeleton / "usr", "/usr"), *call.root.parts, *call.trees]
        bare = Root((), self._store.ensure("skeletons", digest(TOP_LINKS), _write_links, lambda _entry: ""))
        mounts = binds([replace(tree, path=tree.path.resolve()) for tree in trees])
        with engine_errors():
            try:
                return self._run(replace(call, root=bare), mounts, trial(call.trees))
            except APIError:
                if call.gpus:
                    raise
        return None

    def _can_mount(self, call: Call, trees: Sequence[Tree], *, every: bool = False) -> bool:
        def run(script: str, mounts: list[Mount]) -> int:
            argv = ["/bin/sh", "-c", script]
            return self._run(replace(call, argv=argv, output=lambda _chunk: None, gpus="", stdin=None), mounts)

        places = {place_of(tree, self._store.top): tree for tree in trees}
        with self._trying:
            untried = trees if every else [tree for place, tree in places.items() if place not in self._tried]
            if not self._copies and untried and not can_mount(untried, run):
                # If nothing runs at all, that is the fault to report.
                run("true", [])
                self._copies = True
                self._store.observer.note("the engine cannot use this machine's folders, so they are copied")
            self._tried.update(places)
            return not self._copies

    @overload
    def _run(self, call: Call, mounts: list[Mount]) -> int: ...
    @overload
    def _run(self, call: Call, mounts: list[Mount], condition: str) -> int | None: ...
    def _run(self, call: Call, mounts: list[Mount], condition: str = "") -> int | None:
        """Nothing, if the `condition`, which is a shell's command, fails in the container."""
        argv = [*(["/bin/sh", "-c", _LIFELINE, "sh"] if call.stdin is None else []), *call.argv]
        if condition:
            argv = ["/bin/sh", "-c", f'{condition} && printf {_BEGUN} && exec "$@"', "sh", *argv]
        try:
            container = self._create(call, argv, mounts)
        except ImageNotFound:
            # It is new, or someone has pruned it.
            self._ready.discard(image_name(call.root))
            self.load(call.root)
            container = self._create(call, argv, mounts)
        try:
            with (
                attached(self._engine, container) as (output, feed),
                call.token.stopping(partial(self._kill, container)),
            ):
                self._api.start(container)
                if call.token.cancelled:
                    self._kill(container)
                chunks = iter(output)
                if condition:
                    if not (first := next(chunks, b"")).startswith(_BEGUN.encode()):
                        call.token.check()
                        return None
                    call.output(first[len(_BEGUN) :])
                # No sooner, or a container that failed to start would take the input of the next.
                if call.stdin is not None:
                    feed(call.stdin)
                for chunk in chunks:
                    call.output(chunk)
                return int(self._api.wait(container)["StatusCode"])
        finally:
            with suppress(*ENGINE_ERRORS):
                self._api.remove_container(container, force=True)

    def _create(self, call: Call, argv: list[str], mounts: list[Mount]) -> str:
        host = self._api.create_host_config(
            mounts=for_podman(mounts) if self._engine.is_podman else mounts,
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
            image_name(call.root),
            argv,
            # It has only a loopback either way, and this spares the engine half of its work at each start.
            network_disabled=True,
            hostname=HOSTNAME,
            user=f"{self.user[0]}:{self.user[1]}",
            stdin_open=True,
            environment=_NO_PROXIES,
            stop_signal="SIGKILL",
            host_config=host,
            labels=labels(self._store),
            use_config_proxy=False,
        )
        return str(created["Id"])

    def _kill(self, container: str) -> None:
        with suppress(*ENGINE_ERRORS):
            self._api.kill(container)


def _device_request(gpus: str) -> DeviceRequest:
    if gpus.startswith("device="):
        return DeviceRequest(device_ids=gpus.removeprefix("device=").split(","), capabilities=[["gpu"]])
    return DeviceRequest(count=-1 if gpus == "all" else int(gpus), capabilities=[["gpu"]])


def _write_links(folder: Path) -> None:
    for name, target in TOP_LINKS.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(target)
