"""What each release of cibuildwheel builds. A pipeline's wheels depend on the one that it pins."""

from collections.abc import Collection
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from truewheel.platforms.builds import SYSTEMS, Build, Interpreter, parse_identifier
from truewheel.settings.cibuildwheel import selects
from truewheel.settings.cibuildwheel_platforms import known_builds

# The last release of each series. The final one is the series that truewheel depends on.
RELEASES = (
    *("2.12.3", "2.13.1", "2.14.1", "2.15.0", "2.16.5", "2.17.0", "2.18.1", "2.19.2", "2.20.0", "2.21.3", "2.22.0"),
    *("2.23.4", "3.0.1", "3.1.4", "3.2.1", "3.3.1", "3.4.1", "4.0.0", "4.1.1", "4.2.1", "4.3.5", "4.4.0"),
)
OLDEST, NEWEST = Version("2.12"), Version(RELEASES[-1])
# Interpreters that the newest release lacks, each with one that it has on the same platforms.
_GONE = {
    **dict.fromkeys(("cp36", "cp37", "cp38"), "cp39"),
    **dict.fromkeys(("pp37", "pp38"), "pp39"),
    "cp313t": "cp314t",
    "gp311_242": "gp312_250",
}
_NEVER = "cp3[678]-win_arm64 [cp]p3[67]-macosx_{arm64,universal2}"
# The builds that arrived with a release, and those that left with one.
_ARRIVED = {
    "2.13": "cp312-*",
    "2.14": "pp310-*",
    "2.18": "cp313-*",
    "2.18.1": "cp313t-*",
    "2.19": "cp313t-macosx* *-pyodide*",
    "2.21.2": "*-musllinux_armv7l",
    "2.22": "*-manylinux_armv7l",
    "2.23": "pp311-*",
    "3.0": "cp314* gp* *-ios* *_riscv64 cp313-pyodide*",
    "3.1": "*-android* cp39-musllinux_riscv64",
    "3.2": "gp312* cp314-android*",
    "4.0": "cp315* cp314-pyodide*",
    "4.2": "cp315-pyodide*",
    "4.3": "pp312-* gp313*",
}
_LEFT = {"3.0": "?p3[67]-*", "4.0": "?p38-* cp313t-* gp311*"}
# A group of `enable`, the builds that need it, the first release in which they do, and the first in which they do not.
_GROUPS = (
    ("cpython-prerelease", "cp312-*", "2.13", "2.15"),
    ("cpython-prerelease", "cp313*", "2.18", "2.20"),
    ("cpython-prerelease", "cp314*", "3.0", "3.1"),
    ("cpython-prerelease", "cp315*", "4.0", "4.2"),
    ("cpython-freethreading", "cp313t-*", "2.18", "4.0"),
    ("cpython-freethreading", "cp314t-*", "3.0", "3.1"),
    ("cpython-experimental-riscv64", "*_riscv64", "3.0", "3.1.2"),
    ("pypy", "pp310-*", "3.0", "3.2"),
    ("pypy", "pp31[1-9]-*", "3.0", ""),
    ("pypy-eol", "pp3?-*", "3.0", ""),
    ("pypy-eol", "pp310-*", "3.2", ""),
    ("graalpy", "gp*", "3.0", ""),
    ("pyodide-prerelease", "cp313-pyodide*", "3.0", "3.1"),
    ("pyodide-prerelease", "cp314-pyodide*", "4.0", "4.1"),
    ("pyodide-eol", "cp312-pyodide*", "4.0", ""),
)
# The groups that `all` does not stand for, from a release on.
_NOT_IN_ALL = {"3.4.1": "cpython-freethreading"}
# Options whose default was another before a release.
_DEFAULTS = (
    ("2.18", "linux", {f"musllinux-{arch}-image": "musllinux_1_1" for arch in SYSTEMS["musllinux"].archs}),
    (
        "3.0",
        "linux",
        {
            f"manylinux-{arch}-image": "manylinux2014"
            for arch in ("x86_64", "aarch64", "ppc64le", "s390x", "pypy_x86_64", "pypy_aarch64")
        },
    ),
    ("3.1", "linux", {"manylinux-i686-image": "manylinux2014", "manylinux-pypy_i686-image": "manylinux2014"}),
    ("4.0", "windows", {"repair-wheel-command": ""}),
    ("4.0", "android", {"repair-wheel-command": ""}),
)


def release_for(specifier: str) -> Version | None:
    """The one that pip would install."""
    try:
        allowed = SpecifierSet(specifier)
    except InvalidSpecifier:
        return None
    exact = [it.version for it in allowed if it.operator == "==" and "*" not in it.version]
    return max(map(Version, allowed.filter([*RELEASES, *exact])), default=None)


def pin_of(release: Version) -> str:
    """For a matrix's `cibuildwheel-version`, which is empty for truewheel's own."""
    return "" if release.release[:2] == NEWEST.release[:2] else str(release)


def is_before(release: Version, other: str) -> bool:
    return Version(release.base_version) < Version(other)


@cache
def builds_of(release: Version) -> tuple[Build, ...]:
    names = [build.identifier for build in known_builds()]
    names += [name.replace(like, gone) for gone, like in _GONE.items() for name in names if name.startswith(f"{like}-")]
    absent = [patterns for since, patterns in _ARRIVED.items() if is_before(release, since)]
    absent += [patterns for since, patterns in _LEFT.items() if not is_before(release, since)]
    return tuple(sorted(parse_identifier(name) for name in names if not selects([_NEVER, *absent], name)))


def is_enabled(build: Build, release: Version, groups: Collection[str]) -> bool:
    not_in_all = [group for since, group in _NOT_IN_ALL.items() if not is_before(release, since)]
    return all(
        group in groups or ("all" in groups and group not in not_in_all)
        for group, patterns, since, until in _GROUPS
        if not is_before(release, since) and (not until or is_before(release, until))
        if selects([patterns], build.identifier)
    )


def defaults_of(release: Version, platform: str) -> dict[str, str]:
    rows = (values for until, name, values in _DEFAULTS if name == platform and is_before(release, until))
    # Pipelines often name the frontend that has become the default.
    frontend = {} if is_before(release, "3.0") or platform == "pyodide" else {"build-frontend": "build"}
    return frontend | {key: value for values in rows for key, value in values.items()}


def newest_with(build: Build) -> Version | None:
    return next((it for it in map(Version, reversed(RELEASES)) if build in builds_of(it)), None)


def interpreter_like(wanted: Interpreter) -> Interpreter:
    """With the release that GraalPy's identifiers hold."""
    builds = (build for release in reversed(RELEASES) for build in builds_of(Version(release)))
    return next((it.interpreter for it in builds if it.interpreter.answers_to(str(wanted))), wanted)
