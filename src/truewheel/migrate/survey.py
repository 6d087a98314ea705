"""Finding the pipelines that release a project, and the wheels that they build."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from truewheel.errors import SettingsError
from truewheel.migrate import from_cibuildwheel, from_maturin, github, gitlab
from truewheel.migrate.documents import read_text
from truewheel.migrate.model import Call, Concern, Note, Pipeline, Place, Unreadable, Wheel
from truewheel.migrate.options import image_option, meaning
from truewheel.migrate.runners import runner_of
from truewheel.migrate.tags import Tags
from truewheel.migrate.variables import Reading
from truewheel.platforms import images
from truewheel.source.project import Project

_TOOLS = {"cibuildwheel": from_cibuildwheel.wheels, "maturin": from_maturin.wheels}
_OTHER_SERVICES = (".circleci/*.yml", "*azure-pipelines*.yml", ".travis.yml", ".cirrus.*", "*appveyor.yml")
_MENTION = re.compile(r"cibuildwheel|maturin|CIBW_")
EXPORTED = re.compile(r"# Written by `truewheel ")


@dataclass
class Workflow:
    """One file. `pipeline` is how it runs for a release."""

    occasions: list[Pipeline]
    pipeline: Pipeline
    wheels: list[Wheel]
    notes: list[Note]
    other_projects: list[str]

    @property
    def rank(self) -> tuple[bool, ...]:
        pipeline = self.pipeline
        return (
            bool(self.wheels) or any(note.concern is Concern.WHEELS for note in self.notes),
            bool(pipeline.uploads_to("index")),
            pipeline.is_for_releases and pipeline.trigger != "",
            any(call.place in pipeline.keepers for call in pipeline.calls) or not self.wheels,
            pipeline.trigger != "",
        )


@dataclass
class Survey:
    tags: Tags
    # All that could be read, and of those the ones that the matrix replaces.
    workflows: list[Workflow] = field(default_factory=list)
    chosen: list[Workflow] = field(default_factory=list)
    wheels: list[Wheel] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def survey(project: Project, named: Sequence[Path] = ()) -> Survey:
    """`named` are the files to read, if the user has chosen."""
    root = project.git_root or project.folder
    found = Survey(Tags.of(project.git_root))
    usual = [*sorted((root / github.FOLDER).glob("[!.]*.y*ml")), *root.glob(gitlab.FILE)]
    for path in [it.resolve() for it in named] or usual:
        file, text = str(path.relative_to(root) if path.is_relative_to(root) else path), ""
        try:
            found.workflows += _read(file, text := read_text(path, root), Reading(project, root), found.tags)
        except (Unreadable, OSError) as error:
            # A matrix without its wheels would stay, since a later run replaces nothing.
            if named or _MENTION.search(text):
                hint = "" if named else "mend it, or choose the workflows to read with --from"
                raise SettingsError(f"cannot read {file}: {error}", hint=hint) from None
            found.notes.append(Note(Place(file), str(error), Concern.WHEELS))
    found.chosen = found.workflows if named else _choose(found.workflows)
    for workflow in found.workflows:
        if workflow in found.chosen:
            found.notes += [*workflow.notes, *_left_over(workflow)]
        elif workflow.rank[0]:
            text = "its wheels were taken to be for tests; --from chooses the workflows to read"
            found.notes.append(Note(Place(workflow.pipeline.file), text))
        elif not found.chosen:
            found.notes += workflow.notes
        # Another workflow may release wheels too.
        for run in workflow.occasions if workflow not in found.chosen else ():
            found.notes += _plain_wheels(run) if run.uploads_to("index") or run.uploads_to("elsewhere") else ()
    found.wheels = [wheel for workflow in found.chosen for wheel in workflow.wheels]
    for path in (path for pattern in _OTHER_SERVICES for path in sorted(root.glob(pattern)) if path.is_file()):
        if _MENTION.search(path.read_text(errors="replace")):
            text = "it builds wheels, but only GitHub's and GitLab's pipelines are read"
            found.notes.append(Note(Place(str(path.relative_to(root))), text, Concern.WHEELS))
    if not found.wheels and (reading := Reading(project, root)).table[1]:
        found.wheels = _of_table_alone(reading)
        found.notes += reading.notes
    others = [folder for it in found.workflows if it.pipeline.uploads_to("index") for folder in it.other_projects]
    if others and not found.wheels:
        # Such as at the top of a workspace.
        message = f"the pipeline publishes the wheels of {', '.join(dict.fromkeys(others))}, and none of this project"
        raise SettingsError(message, hint=f"run: {shlex.join(['truewheel', 'init', others[0]])}")
    found.wheels = _without_repeats(found.wheels, found.notes)
    return found


def _read(file: str, text: str, reading: Reading, tags: Tags) -> Iterator[Workflow]:
    def lister(call: Call) -> list[str]:
        try:
            return from_cibuildwheel.identifiers(call, replace(reading, notes=[]))
        except SettingsError as error:
            raise Unreadable(error.message) from None

    if EXPORTED.match(text):
        return
    read = github.read_workflow if re.search(r"(?m)^[\"']?jobs[\"']?\s*:", text) else gitlab.read_pipeline
    occasions = list(read(file, text, reading.root, tags, lister))
    candidates = []
    for pipeline in occasions:
        own = replace(reading, own_variables=pipeline.own_variables, notes=list(pipeline.doubts), others=[])
        wheels = [wheel for call in _for_release(pipeline) for wheel in _wheels(call, own)]
        candidates.append(Workflow(occasions, pipeline, wheels, own.notes, own.others))
    if candidates:
        yield max(candidates, key=lambda it: (it.rank, len({wheel.build for wheel in it.wheels})))


def _wheels(call: Call, reading: Reading) -> list[Wheel]:
    try:
        return list(_TOOLS[call.tool](call, reading))
    except (Unreadable, SettingsError, OSError, ValueError) as error:
        reading.note(call, str(error), Concern.WHEELS)
        return []


def _for_release(pipeline: Pipeline) -> list[Call]:
    """A workflow may also build wheels only to test them."""
    uploaders = [upload.place for upload in pipeline.uploads]
    awaited = list(uploaders)
    for place in awaited:
        awaited += pipeline.needs.get(place, set()).difference(awaited)
    kept = [call for call in pipeline.calls if call.place in (*pipeline.keepers, *uploaders)] or pipeline.calls
    calls = [call for call in kept if call.place in awaited] or kept
    # Of a job's builds of one wheel, such as one to profile and one to keep, the last counts.
    places = dict.fromkeys(call.place for call in calls)
    return [call for place in places for call in reversed(calls) if call.place == place]


def _choose(workflows: Sequence[Workflow]) -> list[Workflow]:
    """Those that publish. Where none does, the most likely one, with its equals if they build other wheels."""
    ranked = sorted((it for it in workflows if it.rank[0]), key=lambda it: (it.rank, len(it.wheels)), reverse=True)
    chosen: list[Workflow] = []
    for workflow in ranked:
        taken = {wheel.build for it in chosen for wheel in it.wheels}
        adds = bool(workflow.wheels) and taken.isdisjoint(wheel.build for wheel in workflow.wheels)
        if not chosen or workflow.rank[1] or (workflow.rank == chosen[0].rank and adds):
            chosen.append(workflow)
    return chosen


def _left_over(workflow: Workflow) -> Iterator[Note]:
    """What would be lost with the file, whichever event runs it."""
    pipeline, runs = workflow.pipeline, [workflow.pipeline, *workflow.occasions]
    builders = {call.place for call in _for_release(pipeline)}
    of_release = builders | {it.place for run in runs for it in run.uploads}
    others = []
    for step in dict.fromkeys(step for run in runs for step in run.other_steps):
        if step.place in of_release or "sdist" in step.place.job:
            when = " before the build" if step.place in builders and step.is_early else ""
            yield Note(step.place, f"the step{when}: {step.title}", Concern.LEFT)
        else:
            others.append(step.place.job)
    others += [it.job for it in (*pipeline.skipped, *(call.place for call in pipeline.calls)) if it not in of_release]
    if others:
        yield Note(Place(pipeline.file), f"its other jobs: {', '.join(dict.fromkeys(others))}", Concern.LEFT)
    if events := dict.fromkeys(event for run in runs for event in run.other_events):
        yield Note(Place(pipeline.file), f"its runs for {', '.join(events)}", Concern.LEFT)
    yield from _plain_wheels(pipeline)


def _plain_wheels(pipeline: Pipeline) -> Iterator[Note]:
    for place, what in pipeline.plain_builds:
        if place in (*pipeline.keepers, *(it.place for it in pipeline.uploads)):
            text = f"{what} builds a wheel without cibuildwheel or maturin, so no cell was made from it"
            yield Note(place, text, Concern.WHEELS)


def _of_table_alone(reading: Reading) -> list[Wheel]:
    place = Place(reading.table[0])
    reading.notes.append(Note(place, "no pipeline shows its runners, so Linux, macOS and Windows were taken"))
    runners = (replace(runner_of([system]), labels=()) for system in ("linux", "macos", "windows"))
    calls = (Call(place, "cibuildwheel", (), {}, runner, reading.project.folder) for runner in runners)
    return [wheel for call in calls for wheel in _wheels(call, reading)]


def _without_repeats(wheels: Sequence[Wheel], notes: list[Note]) -> list[Wheel]:
    """A release has one wheel for each build. That for the oldest glibc installs wherever the others would."""
    kept: dict[object, Wheel] = {}
    dropped: dict[tuple[Place, str], list[str]] = {}
    for wheel in sorted(wheels, key=lambda it: images.minor_of(it.options.get(image_option(it.build), "")) or 0):
        first = kept.setdefault(wheel.build, wheel)
        differing = [
            key
            for key, text in wheel.options.items()
            if key in first.options and meaning(key, text, wheel.build) != meaning(key, first.options[key], wheel.build)
        ]
        if differing:
            dropped.setdefault((wheel.place, max(differing, key=lambda it: it.endswith("-image"))), []).append(
                wheel.build.identifier
            )
    for (place, key), names in dropped.items():
        more = f" and {len(names) - 1} more" if names[1:] else ""
        # With another image, it has another name too.
        concern = Concern.WHEELS if key.endswith("-image") else Concern.LEFT
        notes.append(Note(place, f"a second build of {names[0]}{more}, with another '{key}'", concern))
    return sorted(kept.values(), key=lambda wheel: wheel.build)
