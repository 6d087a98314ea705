"""Cargo's formats as plain data: manifests, locks, entries of an index, and requirements on versions."""

import operator
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Any

import msgspec

from truewheel.locks.model import ServedPin

# These become parts of paths and addresses.
NAME = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"
VERSION = r"[0-9]{1,20}\.[0-9]{1,20}\.[0-9]{1,20}(?:[-+][A-Za-z0-9.+-]{1,100})?"
_Name = Annotated[str, msgspec.Meta(pattern=rf"\A{NAME}\Z")]
_Version = Annotated[str, msgspec.Meta(pattern=rf"\A{VERSION}\Z")]
_Sha256 = Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{64})?\Z")]

_TABLES = {
    "dependencies": "normal",
    **dict.fromkeys(("build-dependencies", "build_dependencies"), "build"),
    **dict.fromkeys(("dev-dependencies", "dev_dependencies"), "dev"),
}
# A lock names cargo's own registry by this repository, whichever mirror was used.
_DEFAULT_SOURCE = re.compile(r"registry\+https://[^/]+/rust-lang/")
_COMPARATOR = re.compile(r"\s*([<>]=?|[=~^]?)\s*(\d{1,20}(?:\.\d{1,20}){0,2})(\.[*xX])*(-[\w.-]+)?(\+\S+)?\s*")
_COMPARE = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}


class Dependency(msgspec.Struct):
    name: str
    req: str
    features: list[str] = []
    optional: bool = False
    default_features: bool = True
    target: str | None = None
    kind: str | None = "normal"
    # The address of its index, if that is another than its dependent's.
    registry: str | None = None
    package: str | None = None

    @property
    def crate(self) -> str:
        return (self.package or self.name).lower()


class Entry(msgspec.Struct):
    """One version of a crate, as a line of an index describes it."""

    name: _Name
    vers: _Version
    cksum: _Sha256
    deps: list[Dependency] = []
    features: dict[str, list[str]] = {}
    features2: dict[str, list[str]] | None = None
    yanked: bool | None = False
    links: str | None = None
    rust_version: str | None = None
    v: int = 2

    @property
    def pin(self) -> ServedPin:
        return crate_pin(self.name, self.vers, self.cksum)


class Locked(msgspec.Struct):
    """One package of a Cargo.lock."""

    name: _Name
    version: _Version
    source: str = ""
    checksum: _Sha256 = ""
    dependencies: list[str] = []

    @property
    def is_from_default_registry(self) -> bool:
        return bool(_DEFAULT_SOURCE.match(self.source))

    @property
    def pin(self) -> ServedPin:
        return crate_pin(self.name, self.version, self.checksum)


def crate_pin(name: str, version: str, sha256: str) -> ServedPin:
    return ServedPin(name, version, f"{name}-{version}.crate", sha256)


def page_path(name: str) -> str:
    """Where an index keeps the entries of this crate."""
    folders = {1: "1", 2: "2", 3: f"3/{name[0]}"}
    return f"{folders.get(len(name), f'{name[:2]}/{name[2:4]}')}/{name}"


def locked_packages(lock: Mapping[str, Any]) -> list[Locked]:
    packages = msgspec.convert(lock.get("package", []), list[Locked])
    # The first format keeps them in a table of their own.
    checksums = msgspec.convert(lock.get("metadata", {}), dict[str, str])
    for it in packages:
        if re.fullmatch("[0-9a-f]{64}", found := checksums.get(f"checksum {it.name} {it.version} ({it.source})", "")):
            it.checksum = found
    return packages


def dependencies(manifest: Mapping[str, Any]) -> Iterator[Dependency]:
    """Those that state a version. A workspace's own table counts, for the members that inherit from it."""
    for target, tables in [
        (None, manifest),
        (None, manifest.get("workspace", {})),
        *manifest.get("target", {}).items(),
    ]:
        for table, kind in _TABLES.items():
            for name, given in tables.get(table, {}).items():
                if "version" in (it := {"version": given} if isinstance(given, str) else given):
                    default = it.get("default-features", it.get("default_features", True))
                    fields = {"name": name, "req": it["version"], "target": target, "kind": kind}
                    more = {"default_features": default, "registry": it.get("registry-index") or it.get("registry")}
                    yield msgspec.convert(it | fields | more, Dependency)


def entry_of(manifest: Mapping[str, Any], sha256: str) -> Entry:
    """What an index says of the published crate that has this manifest."""
    package = manifest.get("package") or manifest["project"]
    fields = {"name": package["name"], "vers": package["version"], "cksum": sha256, "links": package.get("links")}
    fields |= {"features": manifest.get("features", {}), "rust_version": package.get("rust-version")}
    return msgspec.structs.replace(msgspec.convert(fields, Entry), deps=list(dependencies(manifest)))


@cache
def precedence(version: str) -> tuple[Any, ...]:
    """Its three numbers, and then what sorts its pre-releases before it."""
    release, _, pre = version.partition("+")[0].partition("-")
    words = tuple((0, int(word), "") if word.isdecimal() else (1, 0, word) for word in pre.split(".") if pre)
    return *map(int, release.split(".")), not pre, words


def series(version: str) -> tuple[int, ...]:
    """What compatible versions have in common."""
    numbers = precedence(version)[:3]
    return numbers[: next((place + 1 for place in range(3) if numbers[place]), 3)]


def satisfies(version: str, requirement: str) -> bool:
    have = precedence(version)
    is_admitted = bool(have[3])
    for text in requirement.split(","):
        if not (match := _COMPARATOR.fullmatch(text)):
            continue
        sign, release, wildcard, pre = match.groups("")[:4]
        count = release.count(".") + 1
        bound = precedence(padded := release + ".0" * (3 - count) + pre)
        is_admitted |= bool(pre) and have[:3] == bound[:3]
        if compare := _COMPARE.get(sign or ("=" if wildcard else "")):
            length = count if count < 3 else None
            if not compare(have[:length], bound[:length]):
                return False
            continue
        fixed = min(count, 2 if sign == "~" else len(series(padded)))
        if have[:fixed] != bound[:fixed] or have < bound:
            return False
    return is_admitted
