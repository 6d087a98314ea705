"""What every platform answers, and the machines of one job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from packaging import tags
from packaging.utils import parse_wheel_filename

from truewheel.guest.protocol import Flags
from truewheel.platforms.architectures import Architecture
from truewheel.pythons import Python

if TYPE_CHECKING:
    from truewheel.sandbox.interface import Tree
    from truewheel.settings.model import Settings


@dataclass(frozen=True)
class Libc:
    """What programs run on."""

    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Runner(Enum):
    """What runs the target's programs on the build machine, in the words that follow "it runs"."""

    NATIVE = ""
    QEMU = "under QEMU"
    WINE = "under Wine"


@dataclass(frozen=True)
class Platform(ABC):
    """A kind of system that wheels are built for."""

    os: ClassVar[str]
    # The value of the setting `system`.
    family: ClassVar[str]
    # Its row in the audit's table of formats, and in the guest's.
    binary_format: ClassVar[str]
    # Its module among the guest's `systems`.
    guest_system: ClassVar[str]
    # Its table among cibuildwheel's options.
    table: ClassVar[str]
    # The toolchain with the programs that call a backend and repair its wheel.
    frontend: ClassVar[str] = "frontend"
    # A backend must run on it, since no other Python can pass for one of its own.
    runs_backend: ClassVar[bool] = False
    # It shares the root's loader and its preloads, and has a C++ library that is older than the compiler's. Only then
    # can an image of its root stand in for one of cibuildwheel's.
    has_glibc: ClassVar[bool] = False
    # The only package manager that commands find on the path. By default they find all but Alpine's.
    package_manager: ClassVar[str] = ""
    # The settings that must keep their default, each with the reason and the way round it.
    limits: ClassVar[Mapping[str, tuple[str, str]]] = {}
    # Packages of conda-forge whose libraries its system part has.
    built_in: ClassVar[Collection[str]] = ()
    # What whoever gets its wheels should know.
    remark: ClassVar[str] = ""
    # What runs its tests here is not the system itself, so that a release's pipeline runs them there too.
    is_imitated: ClassVar[bool] = False
    # Where a prefix of conda-forge's has include/ and lib/.
    prefix_folder: ClassVar[str] = ""
    # What a build for it takes from the project's flags.
    dropped_flags: ClassVar[tuple[str, ...]] = ()
    # The guest's module that adapts a compiler's arguments.
    dialect: ClassVar[str] = ""

    arch: Architecture
    libc: Libc

    @classmethod
    @abstractmethod
    def chosen_by(cls, arch: Architecture, settings: "Settings") -> Self: ...

    @classmethod
    @abstractmethod
    def all(cls) -> Sequence[Self]:
        """For each architecture that it has toolchains for, with the newest C library."""

    @property
    @abstractmethod
    def name(self) -> str:
        """In locks and in messages."""

    @property
    def releases(self) -> Sequence[Self]:
        """The same platform with each locked version of its C library, the oldest first."""
        return [self]

    @property
    @abstractmethod
    def tag(self) -> str: ...

    @property
    def accepted_tags(self) -> Sequence[str]:
        """Those that promise to run here, the closest first."""
        return [self.tag]

    @property
    @abstractmethod
    def plain_tag(self) -> str:
        """That of a wheel which was not repaired."""

    @abstractmethod
    def is_own_tag(self, tag: str) -> bool:
        """For any version of it."""

    @abstractmethod
    def identifier(self, python: Python) -> str:
        """cibuildwheel's name for a build, which `build`, `skip`, `test-skip` and `select` match."""

    @property
    @abstractmethod
    def triplet(self) -> str:
        """The name that its compilers go by."""

    @abstractmethod
    def multiarch(self, python: Python) -> str:
        """In the names of its extension modules."""

    @abstractmethod
    def part(self, name: str) -> str:
        """The name of a toolchain in its version for this platform."""

    def parts(self, name: str) -> list[str]:
        """That part, and those that it works with."""
        return [self.part(name)]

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
    def runner(self) -> Runner: ...

    @property
    @abstractmethod
    def runner_parts(self) -> list[str]: ...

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
    def rust_flags(self) -> list[str]:
        return []

    @property
    @abstractmethod
    def conda_system(self) -> Mapping[str, Any]:
        """The fields of a spec whose packages must run where its programs do."""

    @property
    def variables(self) -> Mapping[str, str]:
        """For any program that runs on it."""
        return {}

    def compile_flags(self, python: Python) -> list[str]:
        return []

    @abstractmethod
    def link_flags(self, python: Python) -> Flags: ...

    def backend_requirements(self, find: Callable[[str], object]) -> list[str]:
        """What stands in for the root's own tools. `find` looks for a file of the project."""
        return []

    def command(self, text: str) -> str:
        """For the sandbox's shell, one that was written for cibuildwheel on this platform."""
        return text

    @abstractmethod
    def repair_command(self, own: str, *, excluded: Sequence[str], settings: "Settings") -> str:
        """`own` is the project's, if it has one. The sandbox fills in `{wheel}`."""

    @abstractmethod
    def excluded_libraries(self, own: str) -> Sequence[str]:
        """Globs of those that a project's own repair command leaves out on purpose."""

    @abstractmethod
    def build_variables(self, library_folders: Sequence[str], python: Python, *, is_cross: bool) -> Mapping[str, str]:
        """How build systems and the repair find its libraries."""

    def for_glibc(self, library_folders: Sequence[str]) -> Sequence[str]:
        """Those that the root's own loader may be told of."""
        return library_folders if self.has_glibc else ()

    @abstractmethod
    def etc_files(self, library_folders: Sequence[str]) -> Mapping[str, str]:
        """By which scripts know the distribution, and its own loader these folders."""

    def explain(self, excerpt: str) -> str:
        """A hint for a failure that is this platform's own, if the excerpt shows one."""
        return ""

    def system_links(self, part: "Tree") -> Mapping[str, str]:
        """The links that make `system_part` the system of a root, for a platform that the guest can run on."""
        raise NotImplementedError

    @abstractmethod
    def foreign_links(self, part: "Tree", *, for_build: bool) -> Mapping[str, str]:
        """The links that let its programs run in the root of another machine."""

    def bridges(self, part: "Tree", programs: Collection[str], *, for_build: bool) -> Mapping[str, Path]:
        """The files by which its programs can start these of that root."""
        return {}

    @property
    def newest(self) -> Self:
        return self.releases[-1]

    def rank(self, wheel: str, python: Python) -> int:
        """Higher for a closer fit, and 0 for a wheel that does not install."""
        return max(_ranks(self, python).get(tag, 0) for tag in parse_wheel_filename(wheel)[3])


@cache
def _ranks(platform: Platform, python: Python) -> dict[tags.Tag, int]:
    platforms, version = list(dict.fromkeys([*platform.accepted_tags, platform.plain_tag])), (3, python.minor)
    accepted = [
        *tags.cpython_tags(version, [python.abi], platforms),
        *tags.compatible_tags(version, f"cp3{python.minor}", platforms),
    ]
    return {tag: len(accepted) - place for place, tag in enumerate(accepted)}


@dataclass(frozen=True)
class Machines:
    build: Platform
    target: Platform

    @property
    def is_cross(self) -> bool:
        """The build machine's programs cannot load the target's code."""
        return self.target.name != self.build.name

    @property
    def is_emulated(self) -> bool:
        return self.target.runner is Runner.QEMU

    @property
    def backend(self) -> Platform:
        """Whose Python runs the backend."""
        return self.target if self.target.runs_backend else self.build

    @property
    def poses(self) -> bool:
        """That Python has to pass for the target's."""
        return self.backend.name != self.target.name
