"""From the old wheels to settings: which are hermetic, and what each cell must be told."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from truewheel.ci.handover import Handovers
from truewheel.ci.matrix import Entry
from truewheel.locks import toolchains
from truewheel.migrate import history
from truewheel.migrate import options as cibw
from truewheel.migrate.model import Concern, Note, Wheel
from truewheel.plan.jobs import supports
from truewheel.platforms import BUILD_MACHINE, LIBC_VERSIONS, NEWEST, Platform, images
from truewheel.platforms.builds import SYSTEMS, Build
from truewheel.pythons import PYTHONS, Python
from truewheel.settings import cibuildwheel, kinds
from truewheel.settings.model import KEYS
from truewheel.source.project import Project

_SETTINGS = [key for key in cibuildwheel.HONOURED if key not in cibw.CHOOSING]
# An alias, or an image of the manylinux project. Any other may hold what the build needs.
_PLAIN_IMAGE = re.compile(r"manylinux(1|20\d\d|_2_\d+)|musllinux_1_2|[\w.-]+/pypa/(many|musl)linux\w+([:@].*)?")
# A hermetic cell has truewheel's own sandbox, tools and audit in place of these.
_IGNORED = ("container-engine", "dependency-versions", "audit-command")

Changes = Mapping[Build, Mapping[str, str]]


def locked_pythons(target: Platform) -> list[Python]:
    return [python for python in PYTHONS if target.part(python.part) in toolchains.names()]


def supported_pythons(project: Project, target: Platform) -> list[Python]:
    requires = cibuildwheel.requires_python(project.folder, project.pyproject)
    return [python for python in locked_pythons(target) if supports(requires, python)]


def targets() -> dict[str, Platform]:
    """By the identifier of each build that truewheel has toolchains for."""
    return {it.identifier(python): it for it in NEWEST.values() for python in locked_pythons(it)}


def split(wheels: Iterable[Wheel], systems: Collection[str], notes: list[Note]) -> tuple[list[Wheel], list[Wheel]]:
    """The hermetic ones, which are for these systems, and those that are handed to cibuildwheel."""
    locked = targets()
    hermetic, handed = [], []
    for wheel in wheels:
        build = wheel.build
        if build.identifier not in locked or build.platform not in systems:
            handed.append(wheel)
        elif why := _obstacle(wheel, locked[build.identifier]):
            handed.append(wheel)
            notes.append(Note(wheel.place, f"its wheels for {build.arch} are not hermetic: {why}"))
        else:
            hermetic.append(wheel)
    return hermetic, handed


def _obstacle(wheel: Wheel, target: Platform) -> str:
    if target.table == BUILD_MACHINE.table and not _PLAIN_IMAGE.fullmatch(image := _image(wheel)):
        return f"the image {image or 'that it names'} may hold what the build needs"
    if target.has_glibc and _glibc(wheel) not in LIBC_VERSIONS:
        return f"the image {_image(wheel)} has a glibc that truewheel lacks"
    has_volume = re.search(r"\s(-v|--volume|--mount)\b", wheel.options.get("container-engine", ""))
    reads_host = any(re.search(r"(?<![\w/.-])/host\b", text) for text in wheel.options.values())
    return "the build reads the runner's own files" if has_volume or reads_host else ""


def _image(wheel: Wheel) -> str:
    return wheel.options.get(cibw.image_option(wheel.build), "")


def _glibc(wheel: Wheel) -> str:
    return f"2.{images.minor_of(_image(wheel))}"


@dataclass(frozen=True)
class Settings:
    """Each value is the text of one of cibuildwheel's variables."""

    # For [tool.truewheel].
    common: dict[str, str]
    own: Changes


def hermetic_settings(
    wheels: Sequence[Wheel], handed: Sequence[Wheel], table: cibw.Table, notes: list[Note]
) -> Settings:
    """What the old jobs said beyond the table, which truewheel reads itself."""
    run = cibw.run_options(table, "linux", history.NEWEST, {})
    # The first of equally common values wins, and most people build for their own machine.
    wheels = sorted(wheels, key=lambda wheel: wheel.build.arch != "x86_64")
    notes += [Note(it.place, f"hermetic cells ignore {what}", Concern.LEFT) for it in wheels for what in _ignored(it)]
    common: dict[str, str] = {}
    # Its patterns name platforms themselves, so one value can serve all cells.
    skips = Counter(it.options["test-skip"] for it in (*wheels, *handed) if "test-skip" in it.options)
    if (patterns := max(skips, key=skips.__getitem__, default="")) and patterns.split() != run.get("test-skip").split():
        common["test-skip"] = patterns
    own: dict[Build, dict[str, str]] = {wheel.build: {} for wheel in wheels}
    for key in ("glibc", *_SETTINGS):
        wanted = {it.build: text for it in wheels if (text := _wanted(it, key)) is not None}
        given = {build: "" if key == "glibc" else run.get(key, build) for build in wanted}
        if KEYS[key].kind.combine is kinds.replace:
            changed = [text if _differs(key, text, given[build], build) else None for build, text in wanted.items()]
            if changed and (usual := Counter(changed).most_common(1)[0][0]) is not None:
                common.setdefault(key, usual)
            needed = {it: text for it, text in wanted.items() if _differs(key, text, common.get(key, given[it]), it)}
        else:
            places = {wheel.build: wheel.place for wheel in wheels}
            needed = {}
            for build, text in wanted.items():
                needed[build], unwanted = _addition(key, text, given[build])
                if unwanted:
                    text = f"it replaced the '{key}' of {table[0]}, whose {', '.join(unwanted)} hermetic cells now get"
                    notes.append(Note(places[build], text))
            if len(set(needed.values())) == 1 and any(needed.values()):
                common[key] = needed.popitem()[1]
            needed = {build: text for build, text in needed.items() if text and key not in common}
        for build, text in needed.items():
            own[build][key] = text
    return Settings({key: common[key] for key in KEYS if key in common}, own)


def other_systems_settings(wheels: Sequence[Wheel], common: Mapping[str, str], table: cibw.Table) -> Changes:
    """Each gets its system's part of the table, and then the `common` settings, which were chosen for manylinux."""
    locked, own = targets(), {wheel.build: dict[str, str]() for wheel in wheels}
    for wheel in wheels:
        build, target = wheel.build, locked[wheel.build.identifier]
        run = cibw.run_options(table, target.table, history.NEWEST, {})
        for key in _SETTINGS:
            if (text := _wanted(wheel, key)) is None:
                continue
            if KEYS[key].kind.combine is not kinds.replace:
                if added := _addition(key, text, run.get(key, build))[0]:
                    own[build][key] = added
            elif _differs(key, text, common.get(key, run.get(key, build)), build):
                own[build][key] = target.command(text) if text and KEYS[key].kind is kinds.COMMAND else text
    return own


def _ignored(wheel: Wheel) -> Iterator[str]:
    usual = cibw.run_options(("cibuildwheel's defaults", {}), "linux", wheel.release, {})
    for key in _IGNORED:
        if key in wheel.options and _differs(key, wheel.options[key], usual.get(key, wheel.build), wheel.build):
            yield f"its '{key}'"
    if wheel.options.get("repair-wheel-command") == "":
        yield "its empty 'repair-wheel-command'"
    if others := _frontend_arguments(wheel)[1]:
        yield f"its frontend's {shlex.join(others)}"


def _frontend_arguments(wheel: Wheel) -> tuple[list[str], list[str]]:
    frontend = cibuildwheel.Table(str(wheel.place), {"build-frontend": wheel.options.get("build-frontend", "")})
    return frontend.frontend_arguments(None)


def _wanted(wheel: Wheel, key: str) -> str | None:
    if key == "glibc":
        return _glibc(wheel)
    if key == "config-settings" and key in wheel.options:
        # The frontend is locked, but what it hands to the backend changes the wheel.
        return f"{wheel.options[key]} {shlex.join(_frontend_arguments(wheel)[0])}".strip()
    # An empty one cannot turn truewheel's repair off.
    return wheel.options.get(key) or None if key == "repair-wheel-command" else wheel.options.get(key)


def _differs(key: str, text: str, other: str, build: Build) -> bool:
    return bool(text != other and (key == "glibc" or cibw.meaning(key, text, build) != cibw.meaning(key, other, build)))


def _addition(key: str, wanted: str, given: str) -> tuple[str, list[str]]:
    """For a setting that adds to the table's: what to add, and the names in the table's that cannot be taken away."""
    if key in cibw.ENVIRONMENTS:
        ours, theirs = cibw.assignments(wanted), cibw.assignments(given)
        added = [it for it in ours if it not in theirs]
        # Where the table's values read the added variables, they must come again after those.
        added = list(ours) if any(re.search(rf"\$\{{?{name}\b", given) for name, _ in added) else added
        return cibw.joined(added), [name for name in dict(theirs) if name not in dict(ours)]
    old, new = (KEYS[key].kind.clean(text) for text in (given, wanted))
    is_same = old == new or (not isinstance(new, dict) and set(new) <= set(old))
    return "" if is_same else wanted, [] if key in ("test-requires", "environment-pass") else [
        it for it in old if it not in new
    ]


def handed_options(wheels: Sequence[Wheel], project: Project, table: cibw.Table) -> Changes:
    """What each entry must say, since the project's settings alone would give its cell something else."""
    handovers, changes = Handovers(project), {}
    for wheel in wheels:
        build = wheel.build
        variables = handovers.of(build, Entry("")).variables
        run = cibw.run_options(table, SYSTEMS[build.platform].table, wheel.release, variables)
        changes[build] = {key: it for key, it in wheel.options.items() if _differs(key, it, run.get(key, build), build)}
    return changes
