"""Projects with an old pipeline, and what init makes of them."""

import tomllib
from textwrap import dedent, indent
from types import SimpleNamespace

import pytest

from truewheel.ci.handover import commands
from truewheel.migrate.proposal import propose


@pytest.fixture
def imported(project):
    """`workflow` is a GitHub workflow's text. Nothing is written."""

    def imported(workflow="", pyproject='requires-python = ">=3.12,<3.14"', files=None):
        files = {**({".github/workflows/wheels.yml": workflow} if workflow else {}), **(files or {})}
        proposal = propose(project(pyproject, files))
        assert not proposal.failure, proposal.failure
        texts = {edit.path.name: edit.after for edit in proposal.edits}
        tables = {name: tomllib.loads(text) for name, text in texts.items()}
        tools = tables.get("pyproject.toml", {}).get("tool", {})
        cells = {build.identifier: cell for cell in proposal.cells for build in cell.builds}
        assert not proposal.old or set(cells) == proposal.old
        return SimpleNamespace(
            wheels=proposal.old,
            cells=cells,
            told=lambda identifier: commands([cells[identifier]])[0],
            hermetic={name for name, cell in cells.items() if cell.job},
            sources=proposal.sources,
            notes="\n".join(f"{note.concern.name} {note.place}: {note.text}" for note in proposal.notes),
            written="\n".join(texts.values()),
            tools=tools,
            settings=tools.get("truewheel", {}),
            matrix=tables["release.toml"],
            policy=tables["policy.toml"],
        )

    return imported


@pytest.fixture
def job():
    """A workflow with one job, whose keys the text gives."""

    def job(text, on="{push: {tags: ['v*']}}"):
        return f"on: {on}\njobs:\n  build:\n{indent(dedent(text), '    ')}"

    return job
