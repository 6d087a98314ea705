"""`truewheel ci export`, and the commands that only its pipelines run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from truewheel.ci.cells import units
from truewheel.ci.expansion import plan_cells
from truewheel.ci.matrix import open_matrix
from truewheel.ci.run import Choice
from truewheel.cli import flags
from truewheel.cli.ci import matrix_argument
from truewheel.cli.output import say
from truewheel.errors import SettingsError
from truewheel.files import refuse_foreign, writing
from truewheel.release.policy import TAG_NAMES, TAG_SEPARATORS, Policy, find_policy
from truewheel.settings.cibuildwheel import host_variables
from truewheel.source.project import peek_at

if TYPE_CHECKING:
    from truewheel.ci.export.model import Release


@click.command(epilog="Example: truewheel ci export github presubmit --output .github/workflows/presubmit.yml")
@click.argument("service", type=click.Choice(["github", "gitlab"]))
@matrix_argument
@flags.source_option
@flags.locked
@click.option("--output", metavar="FILE", type=flags.FILE, help="Write it to this file.")
@flags.force
@click.option("--release", is_flag=True, help="Release each tag and publish it, as the policy says.")
@click.option("--check", metavar="FINGERPRINT", help="Write nothing, and fail if a pipeline with this one is stale.")
def export(
    service: str,
    reference: str | None,
    source: Path | None,
    locked: bool,
    output: Path | None,
    force: bool,
    release: bool,
    check: str | None,
) -> None:
    """Print a pipeline with one job for each cell.

    Run it at the top of the repository: its paths are from the current folder.
    """
    from truewheel.ci import export as exporting
    from truewheel.ci.export.model import Pipeline
    from truewheel.ci.origin import Origin, own_origin

    if release and not reference:
        reference = find_policy(source or Path()).matrix or None
    with _without_variables() as ignored, open_matrix(reference, source) as matrix, peek_at(matrix.source) as project:
        policy = _for_pipeline(find_policy(matrix.source), project.name) if release else None
        pipeline = Pipeline(service, matrix, project, plan_cells(matrix, project), source, locked, policy)
        if check is not None:
            exporting.refuse_stale(pipeline, check)
            return
        origin = Origin(matrix.install) if matrix.install else own_origin()
        text = exporting.export(replace(pipeline, requirement=origin.requirement))
    if output:
        refuse_foreign(output, lambda file: force or exporting.is_unedited(file))
        with writing(output) as file:
            file.write(text)
    else:
        click.echo(text, nl=False)
    unseen = (
        f"the runners will not have this shell's {', '.join(ignored)}, so the export ignores them" if ignored else ""
    )
    for note in filter(None, [origin.note, unseen, *exporting.notes(pipeline)]):
        say(("# note: ", "yellow"), note, stderr=True)


@contextmanager
def _without_variables() -> Iterator[list[str]]:
    """A pipeline must follow from committed files alone."""
    variables = {name: os.environ.pop(name) for name in host_variables()}
    try:
        yield sorted(variables)
    finally:
        os.environ.update(variables)


def _for_pipeline(policy: Policy, project: str) -> "Release":
    from truewheel.ci.export.model import Release

    return Release(
        triggers=policy.triggers,
        tag_prefix=policy.tag_prefix,
        tag_names=(project, *TAG_NAMES),
        tag_separators=TAG_SEPARATORS,
        environment=policy.environment,
        trial_upload=policy.trial_upload,
        trial_environment=policy.trial_environment,
        github_release=policy.github_release,
    )


@click.command("check-tag", hidden=True)
@matrix_argument
@flags.source_option
@click.option("--tag", required=True)
def check_tag(reference: str | None, source: Path | None, tag: str) -> None:
    """A release only warns of a missing tag, which must not be enough to publish it."""
    from truewheel.release.checkout import tagged_versions

    with open_matrix(reference, source) as matrix, peek_at(matrix.source) as project:
        policy = find_policy(matrix.source)
    for _, version in tagged_versions([tag], project.name, policy):
        click.echo(f"prerelease={str(version.is_prerelease).lower()}")
        return
    problem = f"the tag {tag} states no version of {project.name}" if tag else "this run is not for a tag"
    example = f"{'v' if policy.tag_prefix is None else policy.tag_prefix}1.0"
    raise SettingsError(f"{problem}, so nothing is published", hint=f"run the pipeline for a tag such as {example}")


@click.command(hidden=True)
@matrix_argument
@flags.source_option
@click.option("--sdist", "part", type=flags.FOLDER, required=True)
@click.option("--out", type=flags.FOLDER, required=True)
def stage(reference: str | None, source: Path | None, part: Path, out: Path) -> None:
    from truewheel.ci.export.staging import stage

    with open_matrix(reference, source) as matrix, peek_at(matrix.source) as project:
        named = stage(project, plan_cells(matrix, project), part, out).named
    if named:
        lacking = f"the sdist lacks {', '.join(map(str, named))}, which the options of a build name"
        say(("note: ", "yellow"), f"{lacking}, so cibuildwheel's builds see the rest of the checkout too", stderr=True)


@click.command("cache-key", hidden=True)
@matrix_argument
@flags.source_option
@click.option("--only", multiple=True)
def cache_key(reference: str | None, source: Path | None, only: Sequence[str]) -> None:
    from truewheel.ci.export.caches import downloads_key

    with open_matrix(reference, source) as matrix, peek_at(matrix.source) as project:
        chosen = Choice(only).apply(cells := plan_cells(matrix, project))
        together = [cell for unit in units(cells) if unit[0] in chosen for cell in unit]
        click.echo(f"downloads={downloads_key(project, together, datetime.now(UTC).date())}")
