"""Carrying a call's trees to an engine that cannot see this machine's files, and its outputs back."""

import os
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
import requests
from docker.types import Mount

from truewheel.errors import JobError
from truewheel.guest import paths
from truewheel.sandbox.interface import Tree
from truewheel.store.disk import Store

STORE_LABEL, OWNER_LABEL = "truewheel.store", "truewheel.run"


def labels(store: Store) -> dict[str, str]:
    """By these, a later run knows the containers of one that was killed."""
    return {STORE_LABEL: str(store.top), OWNER_LABEL: store.owner}


@contextmanager
def carried(
    api: docker.APIClient, image: str, trees: Sequence[Tree], user: tuple[int, int], store: Store
) -> Iterator[list[Mount]]:
    """Yields volumes that hold the trees. They belong to a container that never starts, and go when it goes."""
    places = {f"/carried/{number}": tree for number, tree in enumerate(trees)}
    holder = api.create_container(image, ["/bin/true"], volumes=list(places), labels=labels(store))
    try:
        with store.scratch() as scratch:
            _pack(places, user, scratch / "in.tar")
            with (scratch / "in.tar").open("rb") as archive:
                api.put_archive(holder["Id"], "/", archive)
        volumes = {mount["Destination"]: mount["Name"] for mount in api.inspect_container(holder["Id"])["Mounts"]}
        yield [Mount(tree.at, volumes[at], read_only=not tree.writable, no_copy=True) for at, tree in places.items()]
        for at, tree in places.items():
            if tree.writable:
                with store.scratch() as scratch:
                    with (scratch / "out.tar").open("wb") as file:
                        file.writelines(api.get_archive(holder["Id"], at)[0])
                    _unpack(scratch / "out.tar", scratch / "out")
                    _take_over(scratch / "out" / os.path.basename(at), tree)
    finally:
        with suppress(requests.RequestException):
            api.remove_container(holder["Id"], v=True, force=True)


def _pack(places: dict[str, Tree], user: tuple[int, int], file: Path) -> None:
    def owned(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=user[0], gid=user[1], uname="", gname="", deep=False)

    with tarfile.open(file, "w") as tar:
        for at, tree in places.items():
            # A hard link cannot lead from one volume to another.
            tar.inodes.clear()  # type: ignore[attr-defined]
            tar.add(tree.path, at.lstrip("/"), filter=owned)


def _unpack(file: Path, folder: Path) -> None:
    def contained(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        # A symbolic link may lead anywhere in the sandbox; the host never follows one.
        if member.issym():
            return tarfile.tar_filter(member, destination).replace(uid=None, gid=None, uname=None, gname=None)  # type: ignore[arg-type]
        return None if member.isdev() else tarfile.data_filter(member, destination)

    try:
        with tarfile.open(file) as tar:
            tar.extractall(folder, filter=contained)
    except tarfile.TarError as error:
        raise JobError(f"the sandbox's output is refused: {error}") from None


def _take_over(received: Path, tree: Tree) -> None:
    if tree.at == paths.COMPILER_CACHE:
        # Other jobs are using it, so it only gains files, each of them whole.
        for path in (path for path in received.rglob("*") if path.is_file() and not path.is_symlink()):
            (destination := tree.path / path.relative_to(received)).parent.mkdir(parents=True, exist_ok=True)
            if destination.parent.resolve().is_relative_to(tree.path):
                path.replace(destination)
        return
    shutil.rmtree(tree.path)
    received.rename(tree.path)
