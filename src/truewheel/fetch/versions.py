"""Refusing a version that conda-forge lacks, with those that it has."""

import re
from collections.abc import Collection

from truewheel.errors import SettingsError
from truewheel.locks.model import Spec

VERSIONED = re.compile(r"([\w.-]+)=(\d+(?:\.\d+)*)")


def check_versions(name: str, spec: Spec, offered: Collection[tuple[str, str]]) -> None:
    """`offered` has names and versions. Packages that the spec gives one version go together, as a compiler's do."""
    wanted = {match[1]: match[2] for match in map(VERSIONED.fullmatch, spec.packages) if match}
    versions = {package: {version for it, version in offered if it == package} for package in wanted}
    for package, version in wanted.items():
        if versions[package] and not any(f"{it}.".startswith(f"{version}.") for it in versions[package]):
            peers = [set(map(_release, versions[peer])) for peer, own in wanted.items() if own == version]
            choices = ", ".join(".".join(map(str, release)) for release in sorted(set.intersection(*peers)))
            message = f"conda-forge has no version {version} of {package}, which '{name}' needs"
            raise SettingsError(message, hint=f"choose from: {choices}" if choices else "")


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
