"""Which Python packages a job needs, for its interpreter and not for the host's."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from email.parser import HeaderParser
from pathlib import Path
from string import Template

import msgspec
from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from truewheel.errors import SettingsError, suggest
from truewheel.indexes import Index, from_pip, is_true
from truewheel.locks.model import Requirements
from truewheel.plan.indexes import project_indexes
from truewheel.platforms import NEWEST, machines_for
from truewheel.pythons import Python, parse_python
from truewheel.redaction import keep_private, redact
from truewheel.settings.kinds import Assignment
from truewheel.settings.model import Settings
from truewheel.source.project import Project

# What PEP 518 and pypa/build assume of a project that names none.
_LEGACY_REQUIRES = ["setuptools >= 40.8.0"]
# Projects steer pip and uv under cibuildwheel through these, and each stands for an option.
PIP_VARIABLES = {
    **dict.fromkeys(("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT"), "--constraint"),
    **dict.fromkeys(("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"), "--extra-index-url"),
    **dict.fromkeys(("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"), "--index-url"),
    **dict.fromkeys(("UV_FIND_LINKS", "PIP_FIND_LINKS"), "--find-links"),
    "PIP_ONLY_BINARY": "--only-binary",
    "PIP_PREFER_BINARY": "--prefer-binary",
}
_AT_AN_ADDRESS = re.compile(r"([\w.-]+) ?(\[.*\])? ?@")
_INDEX_OPTIONS = {"-i": "index-url", "-f": "find-links"} | {
    f"--{name}": name for name in ("index-url", "extra-index-url", "find-links")
}
_OPTIONS_WITH_VALUES = {
    *("-r", "--requirement", "-c", "--constraint", "-e", "--editable", "-i", "--index-url", "--extra-index-url"),
    *("-f", "--find-links", "--only-binary", "--no-binary", "--trusted-host", "--hash", "--upgrade-strategy"),
}


@dataclass
class _Found:
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    prereleases: bool = False
    only_binary: set[str] = field(default_factory=set)
    prefer_binary: bool = False
    indexes: list[Index] = field(default_factory=list)
    # What the project itself is called among them, which may be only a guess at its wheel's name.
    provided: str = ""
    notes: list[str] = field(default_factory=list)


class _Stated(msgspec.Struct, rename="kebab"):
    name: str
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


@dataclass(frozen=True)
class Needs:
    build: Requirements
    # Without the wheel's own requirements, which only the backend knows.
    test: Requirements
    indexes: tuple[Index, ...]
    notes: tuple[str, ...]


def plan_needs(
    project: Project, root: Path, settings: Settings, python: Python, passed: Mapping[str, str], *, tests: bool
) -> Needs:
    """`root` is the folder that `{project}` stands for."""
    declared = project.table("build-system", "requires")
    if declared is None:
        declared = _LEGACY_REQUIRES
    if not isinstance(declared, list) or not all(isinstance(item, str) for item in declared):
        raise SettingsError("pyproject.toml: 'build-system.requires' must be a list of requirements")
    build = _Found([_checked("build-system.requires", item) for item in declared])
    machines = machines_for(settings)
    build.requirements += machines.backend.backend_requirements(project.find)
    _read_arguments("build-requires", settings.build_requires, project, root, build)
    _read_variables(passed, settings.environment, project, root, build, for_tests=False)
    test = _Found()
    if tests:
        _read_arguments("test-requires", settings.test_requires, project, root, test)
        _read_variables(
            passed, (*settings.environment, *settings.test_environment), project, root, test, for_tests=True
        )
        test.requirements += ["nox"] if settings.nox_sessions else []
        test.requirements += ["coverage>=7"] if settings.coverage else []
        for extra in settings.test_extras:
            if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", extra, re.ASCII):
                raise SettingsError(f"test-extras: '{extra}' is not the name of an extra")
        test.requirements += [_checked("test-groups", item) for item in _groups(project, settings.test_groups)]

    def wanted(found: _Found) -> Requirements:
        binary = {"only_binary": tuple(sorted(found.only_binary)), "prefer_binary": found.prefer_binary}
        empty = msgspec.structs.replace(
            Requirements(str(python), machines.target.name, (), prereleases=found.prereleases), **binary
        )
        constraints = tuple(sorted(set(_applying(found.constraints, empty))))
        return add_requirements(
            msgspec.structs.replace(empty, constraints=constraints), _superseded(found.requirements)
        )

    test_needs = msgspec.structs.replace(wanted(test), provided=test.provided)
    # A cross build's markers see the target, but its programs run on the build machine.
    build_needs = msgspec.structs.replace(wanted(build), target=machines.backend.name)
    # An sdist is someone else's, and does not choose the servers that this machine turns to.
    indexes = () if project.archive else project_indexes(project, [*build.indexes, *test.indexes])
    return Needs(build_needs, test_needs, indexes, tuple(map(redact, dict.fromkeys([*build.notes, *test.notes]))))


def _read_variables(
    passed: Mapping[str, str],
    assignments: Iterable[Assignment],
    project: Project,
    root: Path,
    found: _Found,
    *,
    for_tests: bool,
) -> None:
    # Passed variables of pip's own are this machine's settings for it, which apply in any case.
    values = {name: value for name, value in passed.items() if name not in PIP_VARIABLES} | {"PWD": "{project}"}
    for name, word in assignments:
        text = re.sub(r"\$\(pwd\)|`pwd`", "$PWD", word.replace('"', "").replace("'", ""))
        values[name] = Template(text).safe_substitute({name: ""} | values)
    for name, option in PIP_VARIABLES.items():
        for word in [] if for_tests and "_BUILD_" in name else values.get(name, "").split():
            if option != "--prefer-binary" or is_true(word):
                address = re.sub(r"^[\w.-]+=", "", word) if name.endswith("_INDEX") else word
                _read_arguments(f"environment: {name}", [f"{option}={shlex.quote(address)}"], project, root, found)


def _superseded(texts: list[str]) -> list[str]:
    """Lists only grow, so a plain requirement is the way to replace one that is given by its address."""
    plain = {canonicalize_name(it.name) for it in map(Requirement, texts) if not it.url}
    return [text for text in texts if not (it := Requirement(text)).url or canonicalize_name(it.name) not in plain]


def add_requirements(wanted: Requirements, more: Iterable[str]) -> Requirements:
    requirements = {*wanted.requirements, *_applying(more, wanted)}
    return msgspec.structs.replace(wanted, requirements=tuple(sorted(requirements)))


def stated_metadata(project: Project) -> str:
    """The wheel's name and requirements in the form of METADATA, if pyproject.toml gives them all."""
    try:
        table = msgspec.convert(project.table("project"), _Stated)
        needs = [(Requirement(text), "") for text in table.dependencies]
        needs += [(Requirement(text), extra) for extra, texts in table.optional_dependencies.items() for text in texts]
        for need, extra in needs:
            if extra:
                need.marker = Marker(f"{f'({need.marker}) and ' if need.marker else ''}extra == '{extra}'")
    except (msgspec.ValidationError, InvalidRequirement, InvalidMarker):
        return ""
    if {"dependencies", "optional-dependencies"}.intersection(table.dynamic):
        return ""
    return f"Name: {table.name}\n" + "".join(f"Requires-Dist: {need}\n" for need, _ in needs)


def add_wheel_requirements(wanted: Requirements, metadata: str, extras: Iterable[str]) -> Requirements:
    """Add what a wheel with this METADATA needs. A requirement on the project itself only selects more extras."""
    headers = HeaderParser().parsestr(metadata)
    name = canonicalize_name(headers.get("Name", ""))
    declared = [" ".join(text.split()) for text in headers.get_all("Requires-Dist", [])]
    replaced = {Requirement(text).name for text in wanted.requirements}
    declared = [
        it for it in declared if not (at := _AT_AN_ADDRESS.match(it)) or canonicalize_name(at[1]) not in replaced
    ]
    requirements: set[str] = set()
    seen: set[str] = set()
    pending = [*wanted.requirements, f"{name}[{','.join(extras)}]"]
    while pending:
        requirement = Requirement(text := pending.pop())
        if requirement.name not in (name, wanted.provided):
            requirements.add(text)
            continue
        for extra in {"", *requirement.extras} - seen:
            seen.add(extra)
            pending += _applying(declared, wanted, extra)
    return msgspec.structs.replace(wanted, requirements=tuple(sorted(requirements)), provided=name)


def _applying(texts: Iterable[str], wanted: Requirements, extra: str = "") -> Iterator[str]:
    """Those whose markers hold, without the markers and in one spelling, so that equal needs share a lock entry."""
    version = f"3.{parse_python(wanted.python).minor}"
    environment = {
        **dict.fromkeys(("python_full_version", "implementation_version"), f"{version}.99"),
        "python_version": version,
        **NEWEST[wanted.target].markers,
        "extra": extra,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_version": "",
    }
    for text in texts:
        requirement = Requirement(_checked("a requirement", text))
        try:
            if requirement.marker and not requirement.marker.evaluate(environment):
                continue
        except (UndefinedComparison, UndefinedEnvironmentName, KeyError, ValueError):
            message = f"the marker of '{requirement.name}' cannot be evaluated: {requirement.marker}"
            raise SettingsError(message) from None
        if requirement.url:
            raise SettingsError(
                f"the requirement '{requirement.name}' is given by its address, which a lock cannot hold",
                hint="name it plainly in 'build-requires' or 'test-requires', which then replaces this. "
                "If no index has it, put its wheel or sdist in a folder that PIP_FIND_LINKS names",
            )
        extras = f"[{','.join(sorted(map(canonicalize_name, requirement.extras)))}]" if requirement.extras else ""
        yield f"{canonicalize_name(requirement.name)}{extras}{requirement.specifier}"


def _checked(key: str, text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement:
        raise SettingsError(f"{key}: '{text}' is not a valid requirement") from None
    return text


def _groups(project: Project, names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        return ()
    import dependency_groups

    groups = project.table("dependency-groups")
    groups = groups if isinstance(groups, dict) else {}
    for name in names:
        if canonicalize_name(name) not in map(canonicalize_name, groups):
            hint = suggest(name, groups) if groups else "define it under [dependency-groups]"
            raise SettingsError(f"test-groups: pyproject.toml has no dependency group '{name}'", hint=hint)
    try:
        return dependency_groups.resolve(groups, *names)
    except (LookupError, ValueError, TypeError) as error:
        raise SettingsError(f"test-groups: pyproject.toml: {error}") from None


def _read_arguments(
    key: str, arguments: Iterable[str], project: Project, folder: Path, found: _Found, chain: tuple[Path, ...] = ()
) -> None:
    """cibuildwheel hands these lists to `pip install`, so they hold its options as well as requirements."""
    listed = [word for item in arguments for word in _words(key, item)]
    for address in (word for word in listed if "://" in word):
        keep_private(address)
    words = iter(listed)
    for word in words:
        if not word.startswith("-"):
            own_extras = re.fullmatch(r"(?:\.|\{project\}|\{package\})/?(\[.*\])?", word)
            if own_extras:
                found.provided = project.name
            elif re.match(r"[\w+.{}-]*(/|://)", word):
                advice = "name its package, or install a folder of the project with pip in a hook"
                found.notes.append(f"{key}: '{word}' is left out, as a path or an address cannot be pinned: {advice}")
                continue
            found.requirements.append(_checked(key, project.name + (own_extras[1] or "") if own_extras else word))
            continue
        option, value = word.partition("=")[::2] if word.startswith("--") else (word[:2], word[2:])
        if option in _OPTIONS_WITH_VALUES and not value:
            value = next(words, "")
        if option in ("-r", "--requirement"):
            _read_file(key, value, project, folder, found, chain)
        elif option in ("-c", "--constraint"):
            inner = _Found()
            _read_file(key, value, project, folder, inner, chain)
            found.constraints += inner.requirements + inner.constraints
            found.indexes += inner.indexes
            found.notes += inner.notes
        elif option in ("-e", "--editable"):
            _read_arguments(key, [value], project, folder, found, chain)
        elif option == "--pre":
            found.prereleases = True
        elif option == "--prefer-binary":
            found.prefer_binary = True
        elif option == "--only-binary":
            found.only_binary |= {canonicalize_name(name) for name in value.split(",") if name != ":none:"}
        elif option in _INDEX_OPTIONS and not project.archive:
            place = value if "://" in value and "file:///project/" not in value else str(_path(value, project, folder))
            found.indexes.append(from_pip(_INDEX_OPTIONS[option], place, folder))
        elif (note := f"{key}: the pip option {option} is ignored") not in found.notes:
            found.notes.append(note)


def _words(key: str, item: str) -> list[str]:
    try:
        return shlex.split(item) if item.lstrip().startswith("-") else [item]
    except ValueError as error:
        raise SettingsError(f"{key}: cannot split {item!r} into words: {error}") from None


def _path(name: str, project: Project, folder: Path) -> Path:
    """On the host, of what the sandbox calls so."""
    name = re.sub(r"^file://(?=/project/|\{)", "", name)
    start = project.folder if name.startswith("{package}/") else folder
    return start / re.sub(r"^(\{project\}|\{package\}|/project)(/|$)", "", name)


def _read_file(key: str, name: str, project: Project, folder: Path, found: _Found, chain: tuple[Path, ...]) -> None:
    path = project.find(_path(name, project, folder))
    if path is None and project.archive and key.startswith(("test", "environment")):
        setting = "test-requires" if key.startswith("test") else "build-requires"
        found.notes.append(f"{key}: the sdist lacks '{name}'; name what is needed in a config's '{setting}'")
        return
    if path is None or not path.is_file():
        raise SettingsError(f"{key}: the project has no requirements file '{name}'")
    if path.resolve() in chain:
        return
    try:
        text = path.read_text(encoding="utf-8-sig").replace("\\\n", " ")
    except UnicodeDecodeError:
        raise SettingsError(f"{key}: {name} is not UTF-8 text", hint="save it as UTF-8") from None
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
    arguments = [part for line in lines if line for part in re.split(r"\s+(?=--)", line, maxsplit=1)]
    _read_arguments(f"{key}: {name}", arguments, project, path.parent, found, (*chain, path.resolve()))
