"""A release policy that publishes when, where and as the old pipeline did."""

from typing import Any

from truewheel.migrate.model import Note, Place
from truewheel.migrate.survey import Survey
from truewheel.release.policy import Policy

MATRIX = "release"


def policy(found: Survey, notes: list[Note]) -> dict[str, Any]:
    """Its keys, without those that would repeat a default."""
    publishers = [it for it in found.chosen if it.pipeline.uploads_to("index")]
    # Another workflow may publish what the chosen one has built.
    others = [it for it in found.workflows if not it.wheels and any(run.uploads_to("index") for run in it.occasions)]
    sources = publishers or [*found.chosen, *(others if found.chosen or len(others) == 1 else [])]
    occasions = [run for workflow in sources for run in workflow.occasions]
    uploads = {kind: [it for run in occasions for it in run.uploads_to(kind)] for kind in ("index", "trial", "assets")}
    keys: dict[str, Any] = {"matrix": MATRIX}
    if (prefix := found.tags.prefix([pattern for run in occasions for pattern in run.tags])) is not None:
        keys["tag-prefix"] = prefix

    releasing = [run.trigger for run in occasions if run.uploads_to("index")]
    if found.chosen and not releasing:
        text = "no step of it uploads to PyPI, but an exported release pipeline does"
        notes.append(Note(Place(found.chosen[0].pipeline.file), text))
        releasing = [run.trigger for run in occasions if run.is_for_releases or run.uploads_to("elsewhere")]
    if "tag" in releasing and "github-release" in releasing:
        # Making a release on GitHub pushes its tag too, and the files can be uploaded only once.
        releasing = [it for it in releasing if it != "tag"]
    by_hand = any(run.trigger == "manual" for run in occasions) or (occasions and not any(releasing))
    triggers = list(dict.fromkeys(filter(None, [*releasing, "manual" if by_hand else ""])))
    if triggers and tuple(triggers) != Policy.triggers:
        keys["triggers"] = triggers

    if uploads["index"] and (name := uploads["index"][0].environment) and name != Policy.environment:
        keys["environment"] = name
    if uploads["trial"]:
        keys["trial-upload"] = True
        if (name := uploads["trial"][0].environment) and name != Policy.trial_environment:
            keys["trial-environment"] = name
    if uploads["assets"]:
        keys["github-release"] = True
    return keys
