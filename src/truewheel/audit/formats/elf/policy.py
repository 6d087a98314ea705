"""What a platform tag lets a wheel expect of a system. The data is auditwheel's."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

_ALIASES = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}
_PLATFORM = re.compile(r"(?:(manylinux|musllinux)_(\d+)_(\d+)|linux)_(\w+)")
# The C library's own files, which the policies do not list.
_LOADER = re.compile(r"ld-linux[\w-]*\.so\.\d|ld64\.so\.\d|ld-musl-\w+\.so\.1")
_MUSL = re.compile(r"libc\.musl-\w+\.so\.1")


@dataclass(frozen=True, order=True)
class PlatformTag:
    # "manylinux", "musllinux", or empty for a plain `linux` tag, which promises nothing.
    family: str
    version: tuple[int, ...]
    machine: str

    def __str__(self) -> str:
        return "_".join([self.family or "linux", *map(str, self.version)])


def parse_platform(tag: str) -> PlatformTag | None:
    """Nothing for a tag that is not Linux's."""
    prefix, _, rest = tag.partition("_")
    match = _PLATFORM.fullmatch(f"{_ALIASES.get(prefix, prefix)}_{rest}")
    return match and PlatformTag(match[1] or "", (int(match[2]), int(match[3])) if match[1] else (), match[4])


@dataclass(frozen=True)
class Policy:
    platform: PlatformTag
    libraries: frozenset[str]
    # The allowed versions by their prefix, as in {"GLIBCXX": ["3.4", ...]}.
    versions: Mapping[str, list[str]]
    # By library: symbols that some systems lack, although their versions do not show it.
    forbidden: Mapping[str, list[str]]

    def allows_library(self, name: str) -> bool:
        is_musl = self.platform.family == "musllinux" and _MUSL.fullmatch(name)
        return bool(name in self.libraries or _LOADER.fullmatch(name) or is_musl)

    def allows_version(self, version: str) -> bool:
        prefix, _, number = version.partition("_")
        # A tag may lie between two policies.
        if prefix == "GLIBC" and self.platform.family == "manylinux" and () < _numbers(number)[:2] <= self.glibc:
            return True
        return prefix not in self.versions or number in self.versions[prefix]

    @property
    def glibc(self) -> tuple[int, ...]:
        return self.platform.version

    def ceiling(self, version: str) -> str:
        """The newest allowed version of the same library."""
        prefix = version.partition("_")[0]
        own = [".".join(map(str, self.glibc))] if prefix == "GLIBC" else []
        newest = max(own or self.versions[prefix], key=_numbers, default="")
        return f"{prefix}_{newest}" if newest else f"no {prefix} symbol"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split("."))) if re.fullmatch(r"\d+(\.\d+)*", version) else ()


@cache
def _policies(family: str) -> list[tuple[tuple[int, ...], dict[str, Any]]]:
    entries = json.loads((resources.files("auditwheel") / f"policy/{family}-policy.json").read_bytes())
    named = [entry for entry in entries if entry["name"].startswith(family)]
    return sorted((tuple(map(int, entry["name"].split("_")[1:])), entry) for entry in named)


def policy_of(platform: PlatformTag) -> Policy:
    entries = _policies(platform.family)
    # The newest that is no newer than the tag, among those that know the machine.
    known = [item for item in entries if platform.machine in item[1]["symbol_versions"]] or entries
    entry = next((entry for version, entry in reversed(known) if version <= platform.version), known[0][1])
    return Policy(
        platform,
        frozenset(entry["lib_whitelist"]),
        entry["symbol_versions"].get(platform.machine, {}),
        entry["blacklist"],
    )


def oldest_allowing(versions: Iterable[str], machine: str) -> PlatformTag | None:
    needed = set(versions)
    entries = (item for item in _policies("manylinux") if machine in item[1]["symbol_versions"])
    platforms = (PlatformTag("manylinux", version, machine) for version, _ in entries)
    return next((platform for platform in platforms if all(map(policy_of(platform).allows_version, needed))), None)
