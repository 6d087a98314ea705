"""What every sandbox offers. All show the same paths, so that all give the same bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from truewheel.cancellation import CancelToken
from truewheel.guest import paths, protocol
from truewheel.platforms import BUILD_MACHINE

HOSTNAME = "truewheel"
TOP_LINKS = {"bin": "usr/bin", "sbin": "usr/bin", "lib": "usr/lib", "lib64": "usr/lib64", "var/tmp": "../tmp"}
# cargo reads this folder of every parent, so it counts for any CARGO_HOME, and the project's own settings win over it.
TOP_LINKS[".cargo"] = paths.CARGO_SETTINGS.lstrip("/")


@dataclass(frozen=True)
class Tree:
    """A folder of the host and its place in the sandbox. A writable one holds the call's output afterwards."""

    path: Path
    at: str
    writable: bool = False

    def links(self, pattern: str, folder: str) -> dict[str, str]:
        """Links in a folder of the sandbox, to each of its files that match."""
        return {f"{folder}/{path.name}": f"{self.at}/{path.relative_to(self.path)}" for path in self.path.glob(pattern)}


@dataclass(frozen=True)
class Root:
    """Entries of the store, whose names stand for their contents. The most widely shared part comes first."""

    parts: tuple[Tree, ...]
    # Links that make the parts look like a Linux system, and the guest's code.
    skeleton: Path
    # These matter only to an image that other programs run.
    variables: tuple[tuple[str, str], ...] = ()
    architecture: str = BUILD_MACHINE.arch.docker_name


@dataclass(frozen=True)
class GuestRoot:
    """A root, with the Python that runs the guest in it and any trees which that Python needs."""

    root: Root
    python: str
    trees: tuple[Tree, ...] = ()
    # The name and content of each file that the target adds there.
    etc: tuple[tuple[str, str], ...] = ()

    @property
    def preloads(self) -> list[str]:
        return [paths.PRELOADS[tree.at] for tree in self.trees if tree.at in paths.PRELOADS]


@dataclass(frozen=True)
class SandboxState:
    """Where a build or a test ran, and with what."""

    root: GuestRoot
    trees: tuple[Tree, ...]
    shell: protocol.Shell


@dataclass(frozen=True)
class Call:
    root: Root
    trees: Sequence[Tree]
    argv: Sequence[str]
    output: Callable[[bytes], None]
    token: CancelToken
    # As for `docker run --gpus`.
    gpus: str = ""
    # A descriptor to read its input from.
    stdin: int | None = None
    # Its trees are filled while it runs. A sandbox that finds that it cannot show that raises `NotShared`.
    is_early: bool = False


class NotShared(Exception):
    pass


class Sandbox(Protocol):
    name: str
    description: str

    @property
    def user(self) -> tuple[int, int]:
        """The user and group ids that commands have."""

    @property
    def shares_folders(self) -> bool:
        """A running call sees at once what the host writes to its trees."""

    def prepare(self, root: Root) -> None:
        """Do now whatever the first `run` in this root would have to wait for."""

    def run(self, call: Call) -> int:
        """Returns the exit status. However it ends, it leaves nothing running."""
