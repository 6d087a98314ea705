"""Mounting this machine's folders in a container, and finding out whether the engine really can."""

import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from docker.errors import APIError
from docker.types import Mount

from truewheel.sandbox.interface import Tree

# Unless they are mounts of their own, the engine covers these with files that describe the host.
_ETC_FILES = ("hosts", "hostname", "resolv.conf")

# It runs a shell's script with these mounts, and returns the exit status.
RunScript = Callable[[str, list[Mount]], int]


def binds(trees: Sequence[Tree]) -> list[Mount]:
    etc = [Tree(tree.path / name, f"/etc/{name}") for tree in trees if tree.at == "/etc" for name in _ETC_FILES]
    return [Mount(tree.at, str(tree.path), "bind", read_only=not tree.writable) for tree in (*trees, *etc)]


def for_podman(mounts: list[Mount]) -> list[Mount]:
    """Podman adds mounts of its own, wherever it is given none."""
    # Its /var/tmp would follow the root's link, and cover /tmp.
    again = [cast("Mount", mount | {"Target": "/var/tmp"}) for mount in mounts if mount["Target"] == "/tmp"]
    # There it would show the host's subscriptions.
    return [*mounts, *again, Mount("/run/secrets", None, "tmpfs")]


def place_of(tree: Tree, store: Path) -> tuple[Path, int, bool]:
    """An engine that can use one tree of a place can use the others, since folders are shared with all below them."""
    path = tree.path
    return store if path.is_relative_to(store) else path, path.stat().st_dev, tree.writable


def trial(trees: Sequence[Tree]) -> str:
    """A command that fails where an engine has mounted other folders than these, or forbids writing to them."""
    checks = [f"test -w {tree.at}" for tree in trees if tree.writable]
    for tree in trees:
        paths = (shlex.quote(f"{tree.at}/{name}") for name in sorted(filter(str.isascii, os.listdir(tree.path)))[:8])
        checks += [f"test -e {path} -o -L {path}" for path in paths]
    return " && ".join(["true", *checks])


def can_mount(trees: Sequence[Tree], run: RunScript) -> bool:
    """Only a trial tells. An engine may refuse a folder, show another of that name, or not let our user write to it."""
    tried = [Tree(tree.path, f"/trial/{number}", tree.writable) for number, tree in enumerate(trees)]
    commands, witnesses = [trial([tree for tree in tried if not tree.writable])], []
    with ExitStack() as stack:
        for tree in (tree for tree in tried if tree.writable):
            witnesses.append(witness := stack.enter_context(tempfile.NamedTemporaryFile(dir=tree.path)))
            path = f"{tree.at}/{os.path.basename(witness.name)}"
            commands.append(f"test -f {path} && echo > {path}")
        try:
            return run(" && ".join(commands), binds(tried)) == 0 and all(witness.read() for witness in witnesses)
        except APIError:
            # Each engine words it differently. Any other fault will show again when the files are copied.
            return False
