"""Carrying a call's trees to an engine that cannot see this machine's files, and its outputs back."""

import os
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import requests
from docker.types import Mount

from truewheel.errors import JobError
from truewheel.guest import paths
from truewheel.sandbox.engine import Engine
from truewheel.sandbox.interface import Tree
from truewheel.sandbox.mounts import binds
from truewheel.store.disk import Store

STORE_LABEL, OWNER_LABEL = "truewheel.store", "truewheel.run"
_TOP = "/carried"


def labels(store: Store) -> dict[str, str]:
    """By these, a later run knows the containers of one that was killed."""
    return {STORE_LABEL: str(store.top), OWNER_LABEL: store.owner}


@contextmanager
def carried(
    engine: Engine, image: str, trees: Sequence[Tree], user: tuple[int, int], store: Store
) -> Iterator[list[Mount]]:
    """Yields mounts of copies of the trees. They belong to a container that never starts, and go when it goes."""
    api, places = engine.api, {f"{_TOP}/{number}": tree for number, tree in enumerate(trees)}
    # Podman decides for itself who owns the top of a volume, so there the copies are folders of a single one.
    volumes, destination = ([_TOP], _TOP) if engine.is_podman else (list(places), "/")
    host = api.create_host_config(userns_mode="host")
    holder = api.create_container(
        image, ["/bin/true"], user=f"{user[0]}:{user[1]}", volumes=volumes, host_config=host, labels=labels(store)
    )
    try:
        with store.scratch() as scratch:
            _pack({os.path.relpath(at, destination): tree for at, tree in places.items()}, user, scratch / "in.tar")
            with (scratch / "in.tar").open("rb") as archive:
                api.put_archive(holder["Id"], destination, archive)
        made = {mount["Destination"]: mount for mount in api.inspect_container(holder["Id"])["Mounts"]}
        if engine.is_podman:
            yield binds([replace(tree, path=Path(made[_TOP]["Source"], str(n))) for n, tree in enumerate(trees)])
        else:
            yield [Mount(it.at, made[at]["Name"], read_only=not it.writable, no_copy=True) for at, it in places.items()]
        for at, tree in places.items():
            if tree.writable:
                with store.scratch() as scratch:
                    with (scratch / "out.tar").open("wb") as file:
                        file.writelines(api.get_archive(holder["Id"], f"{at}/.")[0])
                    _unpack(scratch / "out.tar", scratch / "out")
                    _take_over(scratch / "out", tree)
    finally:
        with suppress(requests.RequestException):
            api.remove_container(holder["Id"], v=True, force=True)


def _pack(places: dict[str, Tree], user: tuple[int, int], file: Path) -> None:
    def owned(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=user[0], gid=user[1], uname="", gname="", deep=False)

    with tarfile.open(file, "w") as tar:
        for name, tree in places.items():
            # A hard link cannot lead from one volume to another.
            tar.inodes.clear()  # type: ignore[attr-defined]
            tar.add(tree.path.resolve(), name, filter=owned)


def _unpack(file: Path, folder: Path) -> None:
    def contained(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        # A symbolic link may lead anywhere in the sandbox; the host never follows one.
        if member.issym():
            return tarfile.tar_filter(member, destination).replace(uid=None, gid=None, uname=None, gname=None)  # type: ignore[arg-type]
        return None if member.isdev() else tarfile.data_filter(member, destination)

    folder.mkdir()
    try:
        with tarfile.open(file) as tar:
            tar.extractall(folder, filter=contained)
    except tarfile.TarError as error:
        raise JobError(f"the sandbox's output is refused: {error}") from None


def _take_over(received: Path, tree: Tree) -> None:
    if tree.at in (paths.COMPILER_CACHE, paths.REWRITTEN):
        # Other jobs are using it, so it only gains files, each of them whole.
        for path in (path for path in received.rglob("*") if path.is_file() and not path.is_symlink()):
            (destination := tree.path / path.relative_to(received)).parent.mkdir(parents=True, exist_ok=True)
            if destination.parent.resolve().is_relative_to(tree.path):
                path.replace(destination)
        return
    shutil.rmtree(tree.path)
    received.rename(tree.path)
