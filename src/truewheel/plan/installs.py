"""The packages of conda-forge that a job gets in place of those that its commands install with yum, apt or apk."""

import re
import shlex
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from truewheel.checks import waived_globs
from truewheel.errors import SettingsError
from truewheel.guest import paths
from truewheel.languages import DETECTED, OPTIONAL
from truewheel.packages import managers, table
from truewheel.packages.table import Kind, Row
from truewheel.plan.hooks import OF_TESTS, Hooks
from truewheel.platforms import machines_for
from truewheel.settings.model import Settings, attribute

# The name of a part, or A_LANGUAGE; and what is added to it.
Install = tuple[str, str]
A_LANGUAGE = "languages"

# The tests have a build's programs, as they would in its container. Its libraries would hide one that the wheel lacks.
_IN_BUILD: dict[Kind, tuple[str, ...]] = {
    "libraries": (paths.SYSTEM_PACKAGES,),
    "headers": (paths.HEADER_PACKAGES,),
    "programs": (paths.BUILD_TOOLS, paths.TEST_PROGRAMS),
    "tools": (paths.TEST_PROGRAMS,),
}
_IN_TESTS: dict[Kind, tuple[str, ...]] = {
    **dict.fromkeys(("libraries", "headers"), (paths.TEST_TOOLS,)),
    **dict.fromkeys(("programs", "tools", "compilers"), (paths.TEST_PROGRAMS,)),
}


def installs_of(argv: Sequence[str], settings: Settings, *, in_tests: bool) -> set[Install]:
    """Whatever cannot be done is an error, since a script might go on and build a wheel that lacks a feature."""
    command, found, unknown = managers.parse(argv), set(), []
    if command.action == "unknown":
        hint = f"remove it from the hook, and {_advice(in_tests)}"
        raise SettingsError(f"`{shlex.join(argv)}` is not a command that a sandbox's {argv[0]} has", hint=hint)
    for operand in command.operands:
        if not any(fnmatchcase(operand, glob) for glob in waived_globs("package", settings.waive)):
            rows, version = managers.look_up(operand)
            found |= {it for row in rows for it in _installs(row, version, settings, in_tests)}
            unknown += [] if rows else [operand]
    _check_target(argv[0], found, settings)
    if unknown:
        near = get_close_matches(unknown[0].lower(), table.names(), n=1, cutoff=0.88)
        waivers = ", ".join(f'"package:{name}"' for name in unknown)
        raise SettingsError(
            f"{argv[0]} is asked for {', '.join(unknown)}, for which truewheel knows no package of conda-forge",
            hint="".join(f"did you mean {name}? If not, " for name in near)
            + f"{_advice(in_tests)}; then have {argv[0]} pass over it with waive = [{waivers}]",
        )
    return found


def _check_target(manager: str, found: set[Install], settings: Settings) -> None:
    target = machines_for(settings).target
    for part, package in sorted(found):
        if part in target.limits and package_name(package) not in target.built_in:
            reason, way_round = target.limits[part]
            message = f"{manager} is asked for {package}, which {settings.system} cannot have: {reason}"
            raise SettingsError(message, hint=f"{way_round}; or have {manager} pass over it with 'waive'")


def _advice(in_tests: bool) -> str:
    where = "'test-tools'" if in_tests else "'system-packages' (for a program, 'build-tools')"
    return f"name conda-forge's package in {where}, or PyPI's in '{'test' if in_tests else 'build'}-requires'"


def _installs(row: Row, version: str, settings: Settings, in_tests: bool) -> Iterator[Install]:
    if row.language in OPTIONAL and DETECTED in settings.languages and not in_tests:
        yield A_LANGUAGE, row.language
    for part in (_IN_TESTS if in_tests else _IN_BUILD).get(row.kind, ()):
        # What the settings say of a package wins.
        keys = (paths.BUILD_TOOLS, paths.TEST_TOOLS) if part == paths.TEST_PROGRAMS else (part,)
        own = {package_name(spec): spec for key in keys for spec in getattr(settings, attribute(key))}
        # A build has its own tools whatever version is asked for, and the tests need no other.
        specs = (row.packages[0] + (version if row.kind in ("libraries", "headers", "programs") else ""),)
        yield from ((part, own.get(package_name(spec), spec)) for spec in (*specs, *row.packages[1:]))


def package_name(spec: str) -> str:
    return re.split(r"[\s=<>!~[]", spec.rpartition("::")[2].strip())[0].lower()


def read_ahead(hooks: Hooks, keys: Sequence[str]) -> set[Install]:
    """What the commands of these settings are certain to install. Any more costs another attempt."""
    found: set[Install] = set()
    for command in hooks.certain(keys):
        if command.argv[0] in managers.MANAGERS and None not in command.argv:
            argv, key = list(filter(None, command.argv)), command.key
            try:
                found |= installs_of(argv, hooks.resolved.settings, in_tests=key in OF_TESTS)
            except SettingsError as error:
                error.message = f"{hooks.resolved.origin(key)}: '{key}': {error.message}"
                raise
    return found
