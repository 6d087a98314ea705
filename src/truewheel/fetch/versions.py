"""Saying why conda-forge has no solution for a spec."""

import re
from collections.abc import Collection, Sequence

from truewheel.errors import SettingsError
from truewheel.languages import OPTIONAL
from truewheel.languages.compilers import OLDEST
from truewheel.locks.model import Spec
from truewheel.packages import table
from truewheel.plan.installs import package_name
from truewheel.platforms import LIBC_VERSIONS

_VERSIONED = re.compile(r"([\w.-]+)=(\d+(?:\.\d+)*|nightly|beta)")


def wanted_versions(spec: Spec) -> dict[str, str]:
    return {match[1]: match[2] for match in map(_VERSIONED.fullmatch, spec.packages) if match}


def is_too_old(name: str, spec: Spec) -> bool:
    """A compiler is the first package of its part's spec."""
    return any(_release(version) < _oldest(name) for version in list(wanted_versions(spec).values())[:1])


def check_versions(name: str, spec: Spec, offered: Collection[tuple[str, str]]) -> None:
    """`offered` has names and versions. Packages that the spec gives one version go together, as a compiler's do."""
    wanted = wanted_versions(spec)
    versions = {package: {version for it, version in offered if it == package} for package in wanted}
    for package, version in wanted.items():
        exists = any(re.match(rf"{re.escape(version)}(?!\d)", it) for it in versions[package])
        if versions[package] and (not exists or is_too_old(name, spec)):
            peers = (set(map(_release, versions[peer])) for peer, own in wanted.items() if own == version)
            releases = sorted(release for release in set.intersection(*peers) if release >= _oldest(name))
            problem = "is too old for truewheel" if exists else "conda-forge does not have"
            raise SettingsError(
                f"'{name}' asks for version {version} of {package}, which {problem}",
                hint=_choices(name, version, releases) if releases else "",
            )


def _choices(part: str, wanted: str, releases: Sequence[tuple[int, ...]]) -> str:
    names = {release: ".".join(map(str, release)) for release in releases}
    hint = f"choose from: {', '.join(names.values())}"
    if (language := part.partition("-")[0]) not in OPTIONAL:
        return hint
    nearest = next((it for it in releases if it >= _release(wanted) > ()), releases[-1])
    line = f'languages = ["{language}={names[nearest]}"]'
    return f"{hint}. A setting such as {line} wins over the version that the project's own files ask for"


def _oldest(name: str) -> tuple[int, ...]:
    return _release(OLDEST.get(name.partition("-")[0], "0"))


def unsolvable(name: str, spec: Spec, said: str) -> SettingsError:
    """`said` is the solver's account."""
    packages = ", ".join(spec.packages)
    needed = [it for it in re.findall(r"__glibc >=\s*(\d+\.\d+)", said) if _release(it) > _release(spec.glibc)]
    if needed:
        least = min(needed, key=_release)
        blamed = ", ".join(it for it in spec.packages if f" {package_name(it)} " in f" {said}") or packages
        enough = [f'set glibc = "{it}", or ' for it in LIBC_VERSIONS if _release(it) >= _release(least)]
        return SettingsError(
            f"conda-forge's builds of {blamed}, for '{name}', need glibc {least}, and this job has {spec.glibc}",
            excerpt=said,
            hint=f"{''.join(enough[:1])}compile the library in a hook, and install it into /usr/local",
        )
    theirs = {
        it: row.packages[0]
        for it in spec.packages
        if f"for {it}" in said
        for row in table.named(it)[:1]
        if row.packages
    }
    renamed = [f"conda-forge calls {it} {own}" for it, own in theirs.items() if it != own]
    hint = "; ".join(renamed) or (
        f"check the name, and that your mirror of conda-forge has the package for {spec.platform}. If a hook installs "
        'it, waive = ["package:NAME"] goes without it, with the name that the hook has'
    )
    message = f"conda-forge cannot satisfy '{name}' for glibc {spec.glibc}: {packages}"
    return SettingsError(message, excerpt=said, hint=hint)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
