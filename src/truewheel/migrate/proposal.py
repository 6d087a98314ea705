"""What init would write for a project, checked by planning the cells that it gives."""

import os
import re
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from truewheel.ci.cells import Cell
from truewheel.ci.expansion import plan_cells
from truewheel.ci.matrix import read_matrix
from truewheel.errors import SettingsError
from truewheel.migrate import discovery, entries, gitlab, layout, publishing, starter
from truewheel.migrate import options as cibw
from truewheel.migrate.documents import table
from truewheel.migrate.edits import Edit, as_toml, with_settings
from truewheel.migrate.model import Concern, Note, Place, Wheel
from truewheel.migrate.survey import Survey, survey
from truewheel.migrate.variables import Reading
from truewheel.platforms import BUILD_MACHINE
from truewheel.release.policy import policy_files
from truewheel.source import git
from truewheel.source.project import Project

PRESUBMIT = "presubmit"


@dataclass
class Proposal:
    project: Project
    # "github" or "gitlab", and the files that the matrix replaces.
    service: str
    sources: list[str]
    # The identifiers of the old pipeline's wheels.
    old: set[str]
    notes: list[Note]
    edits: list[Edit] = field(default_factory=list)
    # What is there already and stays, although init would have written something else.
    kept: list[str] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    # Why there are no cells.
    failure: SettingsError | None = None

    @property
    def new(self) -> set[str]:
        return {build.identifier for cell in self.cells for build in cell.builds}


def propose(project: Project, named: Sequence[Path] = (), systems: Sequence[str] = ()) -> Proposal:
    """`systems` are those besides manylinux whose wheels are to be hermetic."""
    found = survey(project, named)
    hermetic, handed = layout.split(found.wheels, [BUILD_MACHINE.family, *systems], found.notes)
    first = _propose(project, found, hermetic, handed, systems)
    if first.failure and hermetic and not systems:
        # No wheel is lost over something that only a hermetic build cannot do.
        second = _propose(project, found, [], found.wheels, systems)
        if not second.failure:
            second.notes.append(Note(hermetic[0].place, f"its wheels are not hermetic: {first.failure.message}"))
            return second
    return first


def _propose(
    project: Project, found: Survey, hermetic: Sequence[Wheel], handed: Sequence[Wheel], systems: Sequence[str]
) -> Proposal:
    root, sources = project.git_root or project.folder, [it.pipeline.file for it in found.chosen]
    on_gitlab = not any(".github" in it for it in sources) if sources else (root / gitlab.FILE).is_file()
    old = {wheel.build.identifier for wheel in found.wheels}
    proposal = Proposal(project, "gitlab" if on_gitlab else "github", sources, old, list(found.notes))
    release = project.folder / "ci" / f"{publishing.MATRIX}.toml"
    description = {"description": "Every wheel of a release"}
    if found.wheels:
        theirs = Reading(project, root).table
        usual = [wheel for wheel in hermetic if wheel.build.platform == BUILD_MACHINE.family]
        others = [wheel for wheel in hermetic if wheel not in usual]
        settings = layout.hermetic_settings(usual, [*others, *handed], theirs, proposal.notes)
        own = {**settings.own, **layout.other_systems_settings(others, settings.common, theirs)}
        common = {key: cibw.readable(key, it) for key, it in settings.common.items()}
        # Without it, the users of any older glibc that auditwheel tagged the old wheels for would get none.
        project = _add_settings(proposal, common | ({"older-tags": True} if usual else {}))
        keys = entries.matrix(hermetic, own, handed, layout.handed_options(handed, project, theirs))
        if not usual:
            # A matrix always crosses its own Pythons and architectures.
            pythons = layout.supported_pythons(project, BUILD_MACHINE)
            keys = {"python": [str(it) for it in pythons[-1:]], "exclude": ["*-release"], **keys}
        text = as_toml(description | keys)
    else:
        project = _add_settings(proposal, {} if release.exists() else starter.settings(project))
        keys = starter.matrix(project) | ({"configs": ["release", *systems]} if systems else {})
        text = as_toml(description | keys) + starter.OTHER_PLATFORMS
    _add_file(proposal, release, text)
    try:
        proposal.cells = _plan(project, release, text)
    except SettingsError as error:
        proposal.failure = error
    _note_downloads(proposal)
    if presubmit := _presubmit(proposal.cells, keys):
        _add_file(proposal, release.with_stem(PRESUBMIT), as_toml(presubmit))
    policy = as_toml(publishing.policy(found, proposal.notes))
    present = policy_files(project.folder, root)
    _add_file(proposal, present[0] if present else project.folder / "release/policy.toml", policy)
    if not (project.folder / "release").exists() and not present:
        _keep_packages(proposal)
    _note_ignored(proposal)
    return proposal


def _add_settings(proposal: Proposal, settings: Mapping[str, Any]) -> Project:
    """Gives the project as it will be."""
    project = proposal.project
    present = table(project.table("tool", "truewheel"))
    for key in settings.keys() & present.keys():
        if str(present[key]) != str(settings[key]):
            proposal.kept.append(f"'{key}' in [tool.truewheel], where the old pipeline had {settings[key]!r}")
    if not (missing := {key: value for key, value in settings.items() if key not in present}):
        return project
    after = _add_keys(proposal, "truewheel", missing)
    return replace(project, pyproject=tomllib.loads(after.removeprefix("\ufeff"), parse_float=Decimal))


def _add_keys(proposal: Proposal, tool: str, keys: Mapping[str, Any]) -> str:
    """Gives the new text of pyproject.toml, whose edit comes first."""
    path = proposal.project.folder / "pyproject.toml"
    before = path.read_bytes().decode() if path.exists() else None
    text = next((it.after for it in proposal.edits if it.path == path), before or "")
    after = with_settings(text, keys, proposal.project.shown(path), tool)
    proposal.edits = [Edit(path, before, after), *(it for it in proposal.edits if it.path != path)]
    return after


def _keep_packages(proposal: Proposal) -> None:
    """setuptools must not take the new folders for packages."""
    place = Place(proposal.project.shown(proposal.project.folder / "pyproject.toml"))
    if keys := discovery.found_today(proposal.project):
        _add_keys(proposal, "setuptools", keys)
        text = "[tool.setuptools] now names what setuptools found by itself, or it would take release/ for a package"
        proposal.notes.append(Note(place, text))
    elif discovery.takes_any_folder(proposal.project):
        text = "add 'ci' and 'release' to 'exclude' in [tool.setuptools.packages.find], or wheels may hold their files"
        proposal.notes.append(Note(place, text, Concern.TO_DO))


def _note_ignored(proposal: Proposal) -> None:
    """Many lists of ignored files name a folder `release`."""
    project = proposal.project
    for edit in proposal.edits if project.git_root and project.follows_git else ():
        if git.run(project.folder, "check-ignore", "--", str(edit.path), check=False):
            text = "git ignores it, so commit it with `git add --force`"
            proposal.notes.append(Note(Place(project.shown(edit.path)), text, Concern.TO_DO))


def _add_file(proposal: Proposal, path: Path, text: str) -> None:
    project = proposal.project
    if os.path.lexists(path.parent) and not (path.parent.is_dir() and project.find(path.parent)):
        message = f"cannot write {project.shown(path)}: {project.shown(path.parent)} is not a folder of the project"
        raise SettingsError(message, hint="rename it")
    if not os.path.lexists(path):
        proposal.edits.append(Edit(path, None, text))
    elif project.text(path) != text:
        proposal.kept.append(project.shown(path))


def _plan(project: Project, path: Path, text: str) -> list[Cell]:
    if path.exists():
        return plan_cells(read_matrix(path, publishing.MATRIX, project.folder), project)
    with tempfile.TemporaryDirectory() as folder:
        (draft := Path(folder, path.name)).write_text(text, encoding="utf-8")
        try:
            return plan_cells(read_matrix(draft, publishing.MATRIX, project.folder), project)
        except SettingsError as error:
            error.message = error.message.replace(str(draft), project.shown(path))
            raise


def _note_downloads(proposal: Proposal) -> None:
    """Letting a build reach a host is for the maintainer to decide."""
    project, hosts = proposal.project, set()
    for it in (cell.job.settings for cell in proposal.cells if cell.job and not cell.job.settings.download_hosts):
        hooks = "\n".join((it.before_all, it.before_build, it.before_test))
        text = "\n".join([hooks, *map(project.text, re.findall(r"(?:\{\w+\}/)?([\w./-]+\.sh)\b", hooks))])
        if re.search(r"(?m)^[^#\n]*\b(curl|wget|git clone)\b", text):
            hosts.update(re.findall(r"(?m)^[^#\n]*?https?://([\w.-]+)", text) or ["those that they reach"])
    if hosts:
        text = f"its hooks download files, so hermetic cells need 'download-hosts' to list {', '.join(sorted(hosts))}"
        proposal.notes.append(Note(Place(project.shown(project.folder / "pyproject.toml")), text, Concern.TO_DO))


def _presubmit(cells: Sequence[Cell], release: Mapping[str, Any]) -> dict[str, Any]:
    """The oldest and the newest Python, on this machine's architecture."""
    jobs = [cell.job for cell in cells if cell.job and not cell.job.machines.is_cross]
    pythons = [job.python for job in jobs if not job.python.free_threaded] or [job.python for job in jobs]
    if not pythons:
        return {}
    names = list(dict.fromkeys(map(str, (min(pythons), max(pythons)))))
    keys = {"description": "The oldest and the newest Python, for each change", "python": names}
    include = [
        entry | {"archs": [BUILD_MACHINE.arch.name], "python": [it for it in names if it in entry.get("python", names)]}
        for entry in release.get("include", ())
        if "settings" in entry and "configs" not in entry and BUILD_MACHINE.arch.name in entry["archs"]
    ]
    shared = {key: release[key] for key in ("runs-on", "secrets") if key in release}
    return keys | shared | {"include": [entry for entry in include if entry["python"]]}
