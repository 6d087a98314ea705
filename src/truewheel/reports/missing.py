"""From a build's complaint that it cannot find something, to the setting that provides it."""

import json
import re
from collections.abc import Iterator, Sequence

from truewheel.guest import paths
from truewheel.languages import OPTIONAL
from truewheel.packages import table
from truewheel.packages.table import Field, Kind, Row
from truewheel.plan.installs import package_name
from truewheel.plan.jobs import Job
from truewheel.settings.model import attribute

_QUOTE = "['\"`\u2018\u2019]?"
_NAME = rf"{_QUOTE}(?P<name>[\w./+-]*[\w+]){_QUOTE}"
_ANY: tuple[Field, ...] = ("pc", "cmake", "libs", "headers", "bin", "names")
_Complaints = Sequence[tuple[tuple[Field, ...], str]]
# In the words of compilers, linkers, pkg-config, CMake, Meson, cargo's build scripts, shells, make and Python.
_OF_TOOLS: _Complaints = (
    (("headers",), rf"fatal error: {_NAME}(: No such file| file not found)"),
    (("headers",), rf"header {_NAME} not found"),
    (("libs",), rf"(cannot find|unable to find library) -l{_NAME}"),
    (("libs",), r"\blib(?P<name>[\w+-]+)\.so[.\d]*: cannot open shared object"),
    (("pc", "libs"), rf"library {_NAME} (not found|required by crate)"),
    (("pc",), rf"No package {_NAME} found"),
    (("pc",), rf"Package {_NAME}(, required by \S+)? (was )?not found"),
    (("pc",), rf"required packages were not found:\s+- {_NAME}"),
    (("pc", "cmake", "libs"), rf"Dependency (lookup for )?{_NAME} (not found|with method|is required but)"),
    (("cmake", "pc"), rf"(Could NOT find|package configuration file provided by)\s+{_NAME}"),
    (("bin",), rf"(?<!shared object )(?<![\w./+-]){_NAME}: (command not found|No such file or directory)"),
    (("bin",), rf"(No such file or directory:|Can't exec) {_NAME}"),
    (("names",), r"(?i)can't find (?P<name>Rust) compiler"),
    (("bin",), r"(?i)(?P<name>Cargo)(, the Rust package manager, is not installed| metadata failed. Do you have)"),
    (("bin",), rf"(command|Program) {_NAME} (failed: No such file|not found)"),
)
# In a project's own words.
_IN_PROSE: _Complaints = (
    (_ANY, rf"(?i)(not|n't|unable to|failed to) (find|locate) (the |a |directory of )?(?!file|json){_NAME}"),
    (_ANY, rf"(?i)not be found for {_NAME}"),
    (_ANY, rf"(?i)(?<![\w./+-]){_NAME} (executable|program|library|headers?) (was |is |were )?not (found|installed)"),
    (_ANY, rf"(?i)(?<![\w./+-]){_NAME}(?= (and \S+ )?(development|dev) (packages?|files|headers))"),
    (("names",), r"(?<![\w./+-])(?P<name>[\w.+-]+-dev(el)?)\b(?![\w/-])"),
)
_SETTINGS: dict[Kind, str] = {"libraries": paths.SYSTEM_PACKAGES, "headers": paths.HEADER_PACKAGES}


def package_advice(excerpt: str, rest: str, job: Job, *, in_tests: bool) -> str:
    """`rest` is what the step printed from the excerpt on. Earlier lines tell of things that it could do without."""
    for said, complaints in ((excerpt, _OF_TOOLS), (rest, _OF_TOOLS), (rest, () if in_tests else _IN_PROSE)):
        if found := dict(_rows(said, complaints)):
            return _advice(found, job, in_tests)
    return ""


def _rows(said: str, complaints: _Complaints) -> Iterator[tuple[str, Row]]:
    for fields, pattern in complaints:
        for line in _likely_lines(said):
            for name in (match["name"] for match in re.finditer(pattern, line)):
                if row := next(filter(None, (_find(field, name) for field in fields)), None):
                    yield name, row


def _likely_lines(said: str) -> list[str]:
    """A log may be huge, and so may a line of it. CMake breaks its sentences."""
    lines = re.sub(r"(provided by|were not found:)\s+", r"\1 ", said[-200_000:]).splitlines()
    return [line[:400] for line in lines if re.search(r"(?i)not|n't|no |unable|fail|dev", line)]


def _find(field: Field, name: str) -> Row | None:
    name = name.removeprefix("/usr/bin/").removeprefix("/usr/include/")
    row = next(iter(table.named(name)), None) if field == "names" else table.find(field, name)
    return row if row and row.packages else None


def _advice(found: dict[str, Row], job: Job, in_tests: bool) -> str:
    have = job.test_packages if in_tests else job.build_packages
    additions: dict[str, list[str]] = {}
    for row in found.values():
        key = paths.TEST_TOOLS if in_tests else _SETTINGS.get(row.kind, paths.BUILD_TOOLS)
        if in_tests or row.kind not in ("tools", "compilers"):
            present = set(map(package_name, have[key].packages if key in have else ()))
            additions.setdefault(key, []).extend(it for it in row.packages if it not in present)
        elif row.language in OPTIONAL and row.language not in job.language_versions:
            additions.setdefault("languages", []).append(row.language)
    lines = [
        f"{key} = {json.dumps(list(dict.fromkeys([*getattr(job.settings, attribute(key)), *more])))}"
        for key, more in additions.items()
        if more
    ]
    # One name for each package is enough.
    names = " or ".join({row.packages: name for name, row in reversed(found.items())}.values())
    if lines:
        return f"the sandbox has no {names}. To get it from conda-forge, set {' and '.join(lines)} in [tool.truewheel]"
    return "".join(
        f"the package for {names} is installed in {paths.part(key)}, where the build does not look; tell it with "
        "'environment', 'config-settings' or 'cflags'"
        for key in list(additions)[:1]
    )
