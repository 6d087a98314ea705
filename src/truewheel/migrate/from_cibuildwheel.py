"""The wheels that one call of cibuildwheel builds, with the options of each."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from truewheel.errors import SettingsError
from truewheel.files import read_toml
from truewheel.migrate import history
from truewheel.migrate import options as cibw
from truewheel.migrate.model import Call, Concern, Unreadable, Wheel
from truewheel.migrate.unknown import cannot_know, is_known, shown
from truewheel.migrate.variables import Reading
from truewheel.platforms.builds import SYSTEMS, Build, find_arch
from truewheel.settings import cibuildwheel
from truewheel.settings.cibuildwheel_platforms import RunOptions
from truewheel.source.project import is_project

_WITH_VALUE = ("platform", "archs", "enable", "only", "output-dir", "config-file")
# Older spellings of `enable`.
_SWITCHES = {"free-threaded-support": "cpython-freethreading", "prerelease-pythons": "cpython-prerelease"}
_NARROW = {"x86_64": "i686", "AMD64": "x86", "aarch64": "armv7l"}


def parse_arguments(words: Sequence[str], with_value: Collection[str]) -> dict[str, list[str]]:
    """The values of each long flag. The operands are under the empty name."""
    found: dict[str, list[str]] = {"": []}
    rest = iter(words)
    for word in rest:
        typed, sign, value = word.removeprefix("--").partition("=")
        # A flag may be cut short.
        name = next((it for it in with_value if typed and it.startswith(typed)), typed)
        if word.startswith("--"):
            found.setdefault(name, []).append(value if sign or name not in with_value else next(rest, ""))
        else:
            found[""].append(word)
    return found


@dataclass(frozen=True)
class _Run:
    release: Version
    options: RunOptions
    builds: list[Build]


def identifiers(call: Call, reading: Reading) -> list[str]:
    return [build.identifier for build in _plan(call, reading).builds]


def wheels(call: Call, reading: Reading) -> Iterator[Wheel]:
    run = _plan(call, reading)
    for build in run.builds:
        options = cibw.options_of(run.options, build)
        # Only on Linux does a container stand between the job's variables and the build.
        passed = (
            options["environment-pass"].split() if "environment-pass" in options else reading.inherited(call, options)
        )
        yield Wheel(build, call.place, call.runner, run.release, *reading.settle(call, build, options, passed))


def _plan(call: Call, reading: Reading) -> _Run:
    flags = parse_arguments(call.arguments, _WITH_VALUE)
    given = {name: values[-1] for name, values in flags.items() if values}
    if not is_known(operands := " ".join(flags[""])) and not re.search(r"\.tar\.gz|dist", shown(operands)):
        reading.note(call, f"its arguments were taken to name only this project: {cannot_know(operands)}")
    package = (call.folder / given.get("", ".")).resolve()
    if is_project(package) and package != reading.project.folder:
        reading.note_other_project(call, package)
        return _Run(history.NEWEST, cibw.run_options(reading.table, "linux", history.NEWEST, {}), [])
    release = _release(call, reading)
    table = _table(given["config-file"], call, reading) if given.get("config-file") else reading.table
    variables = {name: value for name, value in call.variables.items() if name.startswith("CIBW_")}
    if only := _known("--only", given.get("only", "")):
        builds = [build for build in history.builds_of(release) if build.identifier == only]
        if not builds:
            raise Unreadable(f"cibuildwheel {release} has no build {only}")
        platform = SYSTEMS[builds[0].platform].table
    else:
        platform = _known("the platform", given.get("platform") or variables.get("CIBW_PLATFORM") or "auto")
        platform = call.runner.system if platform == "auto" else platform
    if platform not in {system.table for system in SYSTEMS.values()}:
        raise Unreadable(f"cibuildwheel has no platform '{platform}'")
    options = cibw.run_options(table, platform, release, variables)
    if not only:
        groups = _known("'enable'", " ".join([options.get("enable"), *flags.get("enable", [])])).split()
        for switch, group in _SWITCHES.items():
            value = variables.get(f"CIBW_{switch.upper().replace('-', '_')}") or table[1].get(switch)
            groups += [group] if switch in flags or str(value).lower() in ("1", "true", "yes", "on") else []
        archs = _archs(_known("'archs'", given.get("archs") or options.get("archs")), platform, release, call)
        wanted, unwanted = (_known(f"'{key}'", options.get(key)) for key in ("build", "skip"))
        builds = [
            build
            for build in history.builds_of(release)
            if SYSTEMS[build.platform].table == platform and build.arch in archs
            if cibuildwheel.selects([wanted.strip() or "*"], build.identifier)
            if not cibuildwheel.selects([unwanted], build.identifier) and history.is_enabled(build, release, groups)
            # An Intel Mac cross-compiles only for CPython.
            if build.interpreter.is_cpython or call.runner.is_arm or (platform, build.arch) != ("macos", "arm64")
        ]
    builds = _supported(builds, variables.get("CIBW_PROJECT_REQUIRES_PYTHON", ""), reading)
    if not builds and "allow-empty" not in flags and "CIBW_ALLOW_EMPTY" not in variables:
        # cibuildwheel would have failed, so the old job had builds that are not known here.
        text = f"its 'build', {only or options.get('build')}, selects nothing that cibuildwheel {release} has"
        reading.note(call, text, Concern.WHEELS)
    return _Run(release, options, builds)


def _known(what: str, value: str) -> str:
    if not is_known(value):
        raise Unreadable(f"{what} cannot be evaluated: {cannot_know(value)}")
    return value


def _supported(builds: list[Build], requires: str, reading: Reading) -> list[Build]:
    requires = requires or cibuildwheel.requires_python(reading.project.folder, reading.project.pyproject)
    try:
        return [it for it in builds if f"3.{it.interpreter.version.minor}.99" in SpecifierSet(requires)]
    except InvalidSpecifier:
        raise Unreadable(f"the project's Requires-Python, '{shown(requires)}', is not valid") from None


def _release(call: Call, reading: Reading) -> Version:
    release = history.release_for(call.specifier)
    if release is None:
        named = shown(call.specifier)
        reading.note(call, f"the version of cibuildwheel{named} is not known, and was taken for {history.NEWEST}")
    elif release < history.OLDEST:
        # Version 1 could build for Python 2.7 and 3.5.
        concern = Concern.WHEELS if release.major < history.OLDEST.major else Concern.CHANGED
        release = Version(history.RELEASES[0])
        reading.note(call, f"cibuildwheel{call.specifier} is too old, and {release} takes its place", concern)
    elif release.release[:2] > history.NEWEST.release[:2]:
        reading.note(call, f"cibuildwheel {release} was taken to have the same builds as {history.NEWEST}")
    return release or history.NEWEST


def _table(name: str, call: Call, reading: Reading) -> cibw.Table:
    folder = reading.project.folder
    given = Path(_known("its config file", name).replace("{package}", str(folder)))
    # A job may have put the checkout, or an unpacked sdist, in a folder of its own.
    for path in (call.folder / given, folder / given, reading.root.joinpath(*given.parts[1:])):
        if path.is_file() and path.resolve().is_relative_to(reading.root):
            tools = read_toml(path).get("tool")
            return reading.project.shown(path), tools.get("cibuildwheel", {}) if isinstance(tools, dict) else {}
    reading.note(
        call,
        f"its config file, {given.name}, is not in this checkout, so its options were not carried over",
        Concern.LEFT,
    )
    return "cibuildwheel's defaults", {}


def _archs(text: str, platform: str, release: Version, call: Call) -> set[str]:
    name = "manylinux" if platform == "linux" else platform
    system = SYSTEMS[name]
    auto = system.auto[call.runner.is_arm]
    narrow = {_NARROW.get(auto[0], "")} if platform in ("linux", "windows") else set()
    # Before 3.0, a runner with x86-64 built for i686 too.
    more = narrow & {"i686"} if history.is_before(release, "3.0") else set()
    groups = {"all": system.archs, "auto": {*auto, *more}, "native": auto[:1], "auto64": auto[:1], "auto32": narrow}
    found: set[str] = set()
    for word in text.replace(",", " ").split():
        if word not in groups and not find_arch(name, word):
            raise SettingsError(f"{platform} has no architecture '{word}'")
        found.update(groups[word] if word in groups else [find_arch(name, word) or ""])
    return found
