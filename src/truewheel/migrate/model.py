"""What is read from an old pipeline, whichever service ran it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from packaging.version import Version

from truewheel.platforms.builds import Build

# Stands among a call's variables for those of which not even the names are known.
UNNAMED = "?"


class Unreadable(Exception):
    """A part of a pipeline cannot be evaluated. It is reported, and the rest is read."""


@dataclass(frozen=True)
class Place:
    # From the top of the checkout.
    file: str
    job: str = ""

    def __str__(self) -> str:
        return f"{self.file}, job {self.job}" if self.job else self.file


class Concern(Enum):
    """Each value is the heading of its notes."""

    WHEELS = "Wheels that may be missing"
    LEFT = "Not carried over"
    CHANGED = "Assumed or changed"
    TO_DO = "To do before the first release"


@dataclass(frozen=True)
class Note:
    place: Place
    text: str
    concern: Concern = Concern.CHANGED


@dataclass(frozen=True)
class Runner:
    labels: tuple[str, ...] = ()
    # "linux", "macos" or "windows".
    system: str = "linux"
    is_arm: bool = False


@dataclass(frozen=True)
class Call:
    """One run of cibuildwheel, or of `maturin build`."""

    place: Place
    tool: str
    arguments: tuple[str, ...]
    variables: Mapping[str, str]
    runner: Runner
    folder: Path
    # Such as "==3.2.1". It is empty if nothing pins the tool.
    specifier: str = ""
    # Those of maturin's action.
    inputs: Mapping[str, str] = field(default_factory=dict)
    # The Pythons that earlier steps set up.
    pythons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Upload:
    # "index", "trial", "elsewhere" or "assets".
    kind: str
    place: Place
    environment: str = ""


@dataclass(frozen=True)
class OtherStep:
    """One that truewheel has nothing in place of."""

    place: Place
    title: str
    # Its job has built no wheel yet.
    is_early: bool = False


@dataclass
class Pipeline:
    """A workflow as one event runs it. Its reader fills it in."""

    file: str
    # One of a policy's triggers, or empty for another event.
    trigger: str = ""
    # The patterns of the tags that start it.
    tags: tuple[str, ...] = ()
    # It names tags or GitHub's releases among its events.
    is_for_releases: bool = False
    # The events that also start it, and that no release pipeline has.
    other_events: tuple[str, ...] = ()
    calls: list[Call] = field(default_factory=list)
    uploads: list[Upload] = field(default_factory=list)
    # The jobs that keep wheels as artifacts, and for each job those that it waits for.
    keepers: set[Place] = field(default_factory=set)
    needs: dict[Place, set[Place]] = field(default_factory=dict)
    # What could not be evaluated.
    doubts: list[Note] = field(default_factory=list)
    other_steps: list[OtherStep] = field(default_factory=list)
    # The jobs that this event does not run.
    skipped: list[Place] = field(default_factory=list)
    # The jobs that build a wheel with neither cibuildwheel nor maturin, each with what does so.
    plain_builds: list[tuple[Place, str]] = field(default_factory=list)
    # The variables that its own steps read.
    own_variables: set[str] = field(default_factory=set)

    def uploads_to(self, kind: str) -> list[Upload]:
        return [upload for upload in self.uploads if upload.kind == kind]


@dataclass(frozen=True)
class Wheel:
    """One build of the old pipeline."""

    build: Build
    place: Place
    runner: Runner
    # The cibuildwheel that builds it as before.
    release: Version
    # Those of its options that are known, each as the text of its variable.
    options: Mapping[str, str]
    secrets: tuple[str, ...] = ()
