"""The oldest system that the wheel of a handed cell must install on, and the oldest that a tag allows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from truewheel.ci.cells import Cell
from truewheel.plan.cibuildwheel import find_table
from truewheel.platforms import images
from truewheel.platforms.builds import SYSTEMS, Build
from truewheel.settings.cibuildwheel_platforms import RunOptions
from truewheel.source.project import Project

SystemVersion = tuple[int, ...]

_NAMES = {"manylinux": "glibc", "musllinux": "musl", "macos": "macOS", "ios": "iOS", "android": "Android API"}
_TARGETS = {"macos": "MACOSX_DEPLOYMENT_TARGET", "ios": "IPHONEOS_DEPLOYMENT_TARGET", "android": "ANDROID_API_LEVEL"}
_RUST_ON_MACOS = (10, 12)


@dataclass(frozen=True)
class Asked:
    version: SystemVersion
    # The option or the variable that would ask for another.
    key: str


# By the cell's name and its build. A build is missing if its options do not tell.
Oldest = Mapping[tuple[str, Build], Asked]


def asked_by(project: Project, handed: Sequence[Cell]) -> Oldest:
    origin, table, _ = find_table(project) or ("", {}, None)
    found: dict[tuple[str, Build], Asked] = {}
    for cell in handed:
        if cell.handover and cell.platform in _NAMES:
            options = RunOptions(origin, table, SYSTEMS[cell.platform].table, cell.handover.variables, {})
            for build in cell.builds:
                if build.platform in _TARGETS:
                    asked = _of_target(options, build, uses_rust="rust" in cell.handover.tools)
                else:
                    asked = _of_image(options, build)
                found |= {(cell.name, build): asked} if asked else {}
    return found


def needed_by(platform_tag: str) -> SystemVersion:
    """It is empty for a tag without a version."""
    if (minor := images.minor_of(platform_tag)) is not None:
        return 2, minor
    found = re.match(r"[a-z]+_(\d+)(?:_(\d+))?_", platform_tag)
    return tuple(int(it) for it in found.groups() if it) if found else ()


def system_name(platform: str, version: SystemVersion) -> str:
    return f"{_NAMES[platform]} {'.'.join(map(str, version))}"


def _of_image(options: RunOptions, build: Build) -> Asked | None:
    """auditwheel is told the image's own platform, unless the project names another."""
    is_pypy = build.platform == "manylinux" and build.interpreter.implementation == "pp"
    key = f"{build.platform}-{'pypy_' if is_pypy else ''}{build.arch}-image"
    command = options.get("repair-wheel-command", build)
    chosen = re.findall(r"--plat[ =]+[\"']?(?!\$\{?AUDITWHEEL_PLAT)(\S+)", command)
    text = next(iter(chosen), "") or _assigned(options, build, "AUDITWHEEL_PLAT") or options.get(key, build)
    if musl := re.search(r"musllinux_(\d+)_(\d+)", text):
        return Asked((int(musl[1]), int(musl[2])), f"'{key}'")
    return None if (minor := images.minor_of(text)) is None else Asked((2, minor), f"'{key}'")


def _of_target(options: RunOptions, build: Build, *, uses_rust: bool) -> Asked | None:
    name = _TARGETS[build.platform]
    text = _assigned(options, build, name)
    floor = max(_floor(build), _RUST_ON_MACOS if uses_rust else ()) if build.platform == "macos" else ()
    if not re.fullmatch(r"\d+(\.\d+)*", text) and (text or not floor):
        return None
    stated = (*map(int, text.split(".")), 0)[: 1 if build.platform == "android" else 2] if text else ()
    return Asked(max(stated, floor), f"{name} in 'environment'")


def _floor(build: Build) -> SystemVersion:
    """cibuildwheel's default for macOS, to which it also raises any lower target."""
    interpreter = build.interpreter
    if build.arch == "arm64" or interpreter.implementation == "gp":
        return 11, 0
    if interpreter.version.minor >= 14 or not interpreter.is_cpython:
        return 10, 15
    return (10, 13) if interpreter.version.minor >= 12 else (10, 9)


def _assigned(options: RunOptions, build: Build, name: str) -> str:
    values = re.findall(rf"(?:^|\s){name}=[\"']?([^\s\"']*)", options.get("environment", build))
    return values[-1] if values else ""
