"""The locks of a release."""

from collections.abc import Mapping

from truewheel.commands.lock import merged_lock
from truewheel.commands.sdist import SDIST
from truewheel.fetch.pins import PinSet
from truewheel.locks.model import VERSION, ProjectLock
from truewheel.plan.lock import FILE


def lock_of(project: str, pins: Mapping[str, PinSet]) -> ProjectLock:
    return merged_lock(ProjectLock(VERSION, project), project, pins)


def split_locks(project: str, pins: Mapping[str, PinSet]) -> dict[str, ProjectLock]:
    """By their paths in the release. `pins` is by job.

    A lock has one answer to each question. Parts resolve at different times, and a job that got another answer needs
    another lock.
    """
    groups: dict[str, dict[str, PinSet]] = {FILE: {}}
    for name in sorted(pins, key=lambda name: name == SDIST):
        fitting = (path for path, group in groups.items() if all(_agree(pins[name], it) for it in group.values()))
        groups.setdefault(next(fitting, f"locks/{name}.lock"), {})[name] = pins[name]
    return {path: lock_of(project, group) for path, group in groups.items()}


def _agree(one: PinSet, other: PinSet) -> bool:
    """What a service gave is kept for each job by itself, so that never conflicts."""
    answers = ((getattr(one, kind), getattr(other, kind)) for kind in ("toolchains", "packages", "resolutions"))
    return all(ours[key] == theirs[key] for ours, theirs in answers for key in ours.keys() & theirs.keys())
