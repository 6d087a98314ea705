"""The formats of specs and locks."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar
from urllib.parse import quote

import msgspec
import tomli_w
from packaging.requirements import Requirement

from truewheel.errors import LockError
from truewheel.files import check_version, digest, read_toml, replacing
from truewheel.platforms import BUILD_MACHINE

VERSION = 1
# Of a project's lock that has `served`, or a toolchain with a recipe. Any other is still written as version 1.
PROJECT_VERSION = 2

# These become parts of paths and addresses.
_Name = Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.+!=-]*\Z")]
_Sha256 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Pool = Annotated[str, msgspec.Meta(pattern=r"\A(pool(/\w[\w.+~-]*)+)?\Z")]
_Glob = Annotated[str, msgspec.Meta(pattern=r"\A(?!/)(?!.*\.\.).+\Z")]


class _Record(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Spec(_Record, frozen=True):
    """One part of a root: conda-forge packages, pure-Python requirements, or what a recipe makes."""

    packages: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    platform: _Name = BUILD_MACHINE.arch.conda_platform
    glibc: str = BUILD_MACHINE.libc.version
    # Packages to drop from the solution, and files to delete after installing.
    without: tuple[str, ...] = ()
    omit: tuple[_Glob, ...] = ()
    # The name of a script of truewheel's own, and its arguments.
    recipe: tuple[_Name, ...] = ()
    # What that is given: other toolchains, and Debian's packages and their sources, each as `SUITE/NAME`.
    needs: tuple[_Name, ...] = ()
    debs: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()


class CondaPin(_Record, frozen=True):
    # Its programs fill entries of the store that all projects share.
    channel: Literal["conda-forge"]
    platform: _Name
    file: Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]*-[\w.+!]+-[\w.+]+\.(conda|tar\.bz2)\Z")]
    sha256: _Sha256
    size: int

    @property
    def name_version_build(self) -> list[str]:
        return self.file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)

    @property
    def purl(self) -> str:
        name, version, build = map(quote, self.name_version_build)
        kind = "conda" if self.file.endswith(".conda") else "tar.bz2"
        return f"pkg:conda/{name}@{version}?build={build}&channel={self.channel}&subdir={self.platform}&type={kind}"


class PythonPin(_Record, frozen=True):
    """A wheel or an sdist from a package index."""

    name: _Name
    file: _Name
    sha256: _Sha256

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")

    @property
    def version(self) -> str:
        stem = self.file.removesuffix(".zip").removesuffix(".tar.gz")
        return stem.split("-")[1] if self.is_wheel else stem.rpartition("-")[2]

    @property
    def purl(self) -> str:
        return f"pkg:pypi/{self.name}@{quote(self.version)}?file_name={quote(self.file)}"


class FilePin(_Record, frozen=True):
    """A package of Debian's, or a source as its authors released it."""

    name: _Name
    version: str
    sha256: _Sha256
    # Its place in Debian's archive, and a time at which it was there. They are empty if it never was.
    path: _Pool = ""
    seen: Annotated[str, msgspec.Meta(pattern=r"\A(\d{8}T\d{6}Z)?\Z")] = ""
    # The same file's place among CPython's releases.
    release: Annotated[str, msgspec.Meta(pattern=r"\A(\d[\d.]*/\w[\w.-]*)?\Z")] = ""
    size: int = 0

    @property
    def file(self) -> str:
        return (self.path or self.release).rpartition("/")[2]

    @property
    def purl(self) -> str:
        kind = "deb/debian" if self.path else "generic"
        return f"pkg:{kind}/{self.name}@{quote(self.version)}?file_name={quote(self.file)}"


class PartLock(_Record, frozen=True):
    version: int
    name: _Name
    spec: Spec
    packages: tuple[CondaPin, ...] = ()
    wheels: tuple[PythonPin, ...] = ()
    files: tuple[FilePin, ...] = ()

    @property
    def key(self) -> str:
        return digest(self.name, self.spec)

    @property
    def python_version(self) -> str:
        """Of a part that is a Python."""
        packages = [version for name, version, _ in (it.name_version_build for it in self.packages) if name == "python"]
        return (packages or [self.files[0].version.replace("~", "")])[0]

    def meets(self, spec: Spec) -> bool:
        """The spec differs from its own only in versions, and its pins have those."""
        wanted = [package.partition("=") for package in spec.packages]
        pinned = {name: f"{version}." for name, version, _ in (pin.name_version_build for pin in self.packages)}
        return (
            msgspec.structs.replace(spec, packages=self.spec.packages) == self.spec
            and [name for name, _, _ in wanted] == [package.partition("=")[0] for package in self.spec.packages]
            and all(
                package in self.spec.packages or pinned.get(name, "").startswith(f"{version}.")
                for package, (name, _, version) in zip(spec.packages, wanted, strict=True)
            )
        )


class Requirements(_Record, frozen=True):
    """Requirements whose markers have been applied, for one interpreter."""

    python: str
    target: str
    requirements: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    # The project under test, whose own wheel answers any requirement on it.
    provided: str = ""
    prereleases: bool = False
    # As pip's options of these names.
    only_binary: tuple[str, ...] = ()
    prefer_binary: bool = False

    def forbids_sdist(self, name: str) -> bool:
        return name in self.only_binary or ":all:" in self.only_binary


class Resolution(_Record, frozen=True):
    version: int
    wanted: Requirements
    files: tuple[PythonPin, ...]

    @property
    def key(self) -> str:
        return digest(self.wanted)

    def meets(self, wanted: Requirements) -> bool:
        """Constraints and wishes for wheels only narrow the choice, so more of them outdate no pins that obey them."""
        earlier = self.wanted
        narrowing = {name: getattr(wanted, name) for name in ("constraints", "only_binary", "prefer_binary")}
        if msgspec.structs.replace(earlier, **narrowing) != wanted or set(earlier.constraints) - set(
            wanted.constraints
        ):
            return False
        added = [Requirement(text) for text in wanted.constraints if text not in earlier.constraints]
        return all(
            (pin.is_wheel or not wanted.forbids_sdist(pin.name))
            and all(it.specifier.contains(pin.version, prereleases=True) for it in added if it.name == pin.name)
            for pin in self.files
        )


class ServedPin(_Record, frozen=True, order=True):
    """One thing that a service was asked for. Without a file, only the asking is recorded."""

    name: str
    version: str = ""
    file: Annotated[str, msgspec.Meta(pattern=r"\A(\w[\w.+!=-]*)?\Z")] = ""
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{64})?\Z")] = ""


class Served(_Record, frozen=True):
    """What one service of the host gave a sandbox that asked."""

    version: int
    service: _Name
    # What the pins hold for. Only the service reads it.
    scope: str
    pins: tuple[ServedPin, ...]
    # A file of the project's own pins them. The record is then only for the provenance, and no lock needs it.
    is_declared: bool = False

    @property
    def key(self) -> str:
        return digest(self.service, self.scope)

    def purl(self, pin: ServedPin) -> str:
        version = f"@{quote(pin.version)}" if pin.version else ""
        return f"pkg:{self.service}/{quote(pin.name, safe='')}{version}?file_name={quote(pin.file)}"


Pinned = PartLock | Resolution | Served


class ProjectLock(_Record, frozen=True):
    version: int
    project: str
    # What each locked job uses: toolchains by name, the rest by `key`. Locking one job leaves the others' pins.
    jobs: dict[str, str] = {}
    resolutions: tuple[Resolution, ...] = ()
    packages: tuple[PartLock, ...] = ()
    toolchains: tuple[PartLock, ...] = ()
    served: tuple[Served, ...] = ()

    def before(self, other: "ProjectLock") -> "ProjectLock":
        """A lock that answers as this one does, and otherwise as the other."""
        return msgspec.structs.replace(
            self,
            resolutions=(*self.resolutions, *other.resolutions),
            packages=(*self.packages, *other.packages),
            toolchains=(*self.toolchains, *other.toolchains),
            served=(*self.served, *other.served),
        )


_R = TypeVar("_R", bound=_Record)


def read_record(path: Path, kind: type[_R]) -> _R:
    if (table := read_toml(path)).get("version") != VERSION:
        check_version(path, table, PROJECT_VERSION if kind is ProjectLock else VERSION)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise LockError(f"{path} is damaged: {error}") from None


def write_record(path: Path, record: _Record, command: str) -> None:
    with replacing(path) as partial:
        body = tomli_w.dumps(msgspec.to_builtins(record))
        partial.write_text(f"# Written by `{command}`. Do not edit.\n{body}", encoding="utf-8")
