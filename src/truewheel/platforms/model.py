"""What every platform answers, and the machines of one job."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from packaging import tags
from packaging.utils import parse_wheel_filename

from truewheel.platforms.architectures import Architecture
from truewheel.pythons import Python

if TYPE_CHECKING:
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings


@dataclass(frozen=True)
class Libc:
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Platform(ABC):
    """A kind of system that wheels are built for."""

    os: ClassVar[str]
    # What its tags begin with.
    family: ClassVar[str]
    # Its row in the audit's table of formats.
    binary_format: ClassVar[str]
    # What every link for it is given.
    link_flags: ClassVar[tuple[str, ...]]

    arch: Architecture
    libc: Libc

    @property
    @abstractmethod
    def releases(self) -> Sequence[Self]:
        """The same platform with each locked version of its C library, the oldest first."""

    @property
    @abstractmethod
    def tag(self) -> str: ...

    @property
    @abstractmethod
    def accepted_tags(self) -> Sequence[str]:
        """Those that promise to run here, the closest first."""

    @property
    @abstractmethod
    def triplet(self) -> str:
        """The name that its compilers go by."""

    @property
    @abstractmethod
    def system_part(self) -> str:
        """The toolchain that holds its C library, to compile against and to run on."""

    @property
    @abstractmethod
    def sysroot(self) -> str:
        """Where in the sandbox that library's headers and files are."""

    @property
    @abstractmethod
    def markers(self) -> Mapping[str, str]:
        """Its part of the environment that requirements' markers are judged in."""

    @property
    @abstractmethod
    def uv_name(self) -> str: ...

    @property
    def rust_triple(self) -> str:
        """uv has taken its names from Rust."""
        return self.uv_name

    @property
    @abstractmethod
    def conda_system(self) -> Mapping[str, Any]:
        """The fields of a spec whose packages must run on it."""

    @property
    @abstractmethod
    def variables(self) -> Mapping[str, str]:
        """For any program that runs on it."""

    @abstractmethod
    def repair_command(self, own: str, *, excluded: Sequence[str], settings: "Settings") -> str:
        """`own` is the project's, if it has one. The sandbox fills in `{wheel}`."""

    @abstractmethod
    def excluded_libraries(self, own: str) -> Sequence[str]:
        """Globs of those that a project's own repair command leaves out on purpose."""

    @abstractmethod
    def build_variables(self, library_folders: Sequence[str], *, is_cross: bool) -> Mapping[str, str]:
        """How build systems and the repair find its libraries."""

    @abstractmethod
    def explain(self, excerpt: str) -> str:
        """A hint for a failure that is this platform's own, if the excerpt shows one."""

    @abstractmethod
    def system_links(self, part: "Tree") -> Mapping[str, str]:
        """The links that make `system_part` the system of a root."""

    @abstractmethod
    def foreign_links(self, part: "Tree", *, for_build: bool) -> Mapping[str, str]:
        """The links that let its programs run in the root of another machine."""

    @property
    def newest(self) -> Self:
        return self.releases[-1]

    def part(self, name: str) -> str:
        """The name of a toolchain in its version for this platform."""
        return name + self.arch.part_suffix

    def identifier(self, python: Python) -> str:
        """cibuildwheel's name for a build, which `build`, `skip`, `test-skip` and `select` match."""
        return f"{python.abi}-{self.family}_{self.arch.name}"

    def rank(self, wheel: str, python: Python) -> int:
        """Higher for a closer fit, and 0 for a wheel that does not install."""
        return max(_ranks(self, python).get(tag, 0) for tag in parse_wheel_filename(wheel)[3])


@cache
def _ranks(platform: Platform, python: Python) -> dict[tags.Tag, int]:
    platforms, version = [*platform.accepted_tags, f"{platform.os}_{platform.arch.name}"], (3, python.minor)
    accepted = [
        *tags.cpython_tags(version, [python.abi], platforms),
        *tags.compatible_tags(version, f"cp3{python.minor}", platforms),
    ]
    return {tag: len(accepted) - place for place, tag in enumerate(accepted)}


class Runner(Enum):
    """What runs the target's programs on the build machine, in the words that follow "it runs"."""

    NATIVE = ""
    QEMU = "under QEMU"


@dataclass(frozen=True)
class Machines:
    build: Platform
    target: Platform
    runner: Runner

    @property
    def is_cross(self) -> bool:
        return self.runner is not Runner.NATIVE
