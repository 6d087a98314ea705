"""`truewheel init`."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from truewheel.ci.cells import Cell
from truewheel.cli import flags
from truewheel.cli.output import say, show_table
from truewheel.errors import SettingsError
from truewheel.migrate.model import Concern, Note
from truewheel.migrate.unknown import shown
from truewheel.platforms import FAMILIES
from truewheel.source.project import peek_at

if TYPE_CHECKING:
    from truewheel.migrate.proposal import Proposal

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


@click.command(epilog="Example: truewheel init --dry-run")
@click.argument("source", type=flags.PATH, default=".")
@click.option(
    "--from",
    "named",
    type=flags.PATH,
    multiple=True,
    metavar="FILE",
    help="Read this workflow, and not those that seem to make releases. It may be repeated.",
)
@click.option(
    "--hermetic",
    "systems",
    type=click.Choice(list(FAMILIES)[1:]),
    multiple=True,
    help="Build this system's wheels with truewheel too, instead of handing them to cibuildwheel. It may be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Show the changes as a diff, and write nothing.")
def init(source: Path, named: tuple[Path, ...], systems: tuple[str, ...], dry_run: bool) -> int:
    """Write settings, matrices and a release policy from what the project has today.

    It reads cibuildwheel's table and the GitHub or GitLab pipelines that run cibuildwheel or maturin. It runs none of
    the project's code, and replaces no file or key.
    """
    from truewheel.migrate.edits import apply
    from truewheel.migrate.proposal import propose

    if source.is_file():
        raise SettingsError(f"{source} is not a folder", hint="give the project's folder in its checkout")
    with peek_at(source) as project:
        proposal = propose(project, named, systems)
    is_new = any(edit.path.match("ci/release.toml") for edit in proposal.edits)
    if proposal.failure and is_new:
        _show_notes(proposal.notes)
        failure = proposal.failure
        raise SettingsError(
            f"nothing was written, as the matrix cannot be planned: {failure.message}", hint=failure.hint
        )
    if not dry_run:
        apply(proposal.edits)

    sources = ", ".join(proposal.sources)
    say(f"Read {sources}." if sources else "No pipeline builds this project with cibuildwheel or maturin.")
    _show_cells(proposal.cells)
    _show_notes(proposal.notes)
    _show_files(proposal, dry_run)
    _show_check(proposal)
    if not dry_run:
        _show_next(proposal)
    return 0


def _show_cells(cells: Sequence[Cell]) -> None:
    from truewheel.migrate.entries import by_pythons, grouped

    def kind(cell: Cell) -> tuple[str, str, str]:
        builder = f"hermetic, {cell.job.target.libc}" if cell.job else "cibuildwheel"
        return builder, cell.platform, " ".join(cell.runs_on)

    rows = [
        (builder, platform, " ".join(archs), " ".join(pythons), runner)
        for (builder, platform, runner), alike in grouped(sorted(cells, key=lambda it: not it.job), kind).items()
        for archs, pythons in by_pythons((build.arch, build.interpreter) for cell in alike for build in cell.builds)
    ]
    if rows:
        say()
        show_table(("Built by", "Platform", "Architectures", "Pythons", "Runner"), rows)
    if able := [name for name in list(FAMILIES)[1:] if any(it.handover and it.platform == name for it in cells)]:
        options = " ".join(f"--hermetic {name}" for name in able)
        say(f"With {options}, truewheel builds those wheels itself where it has toolchains.")


def _show_notes(notes: Sequence[Note]) -> None:
    from truewheel.migrate.entries import grouped

    for concern in Concern:
        by_place = grouped((note for note in dict.fromkeys(notes) if note.concern is concern), lambda note: note.place)
        if by_place:
            say()
            say((f"{concern.value}:", "bold"))
        for place, alike in by_place.items():
            say(f"  {place}")
            for note in alike:
                say(f"    - {' '.join(shown(note.text).split())}")


def _show_files(proposal: "Proposal", dry_run: bool) -> None:
    say()
    for edit in proposal.edits:
        name = proposal.project.shown(edit.path)
        if dry_run:
            for line in edit.diff(name):
                say((line, _DIFF_STYLES.get(line[:1], "")))
            say()
        else:
            say(f"Wrote {name}" if edit.before is None else f"Added settings to {name}")
    for kept in sorted(proposal.kept):
        say(f"Kept {kept}: init replaces nothing")
    if dry_run or not proposal.edits:
        say("Nothing was written." if dry_run else "Nothing was changed.")


def _show_check(proposal: "Proposal") -> None:
    old, new = proposal.old, proposal.new
    hermetic = sum(len(cell.builds) for cell in proposal.cells if cell.job)
    counts = f"{len(new)} builds ({hermetic} hermetic, {len(new) - hermetic} by cibuildwheel)"
    say()
    if proposal.failure:
        say(("The matrix that is there cannot be planned: ", "red"), proposal.failure.message)
    elif not old or not proposal.sources:
        say(f"The matrix plans {counts}.")
    elif old != new:
        say((f"Checked: the matrix plans {counts}, and the old pipeline has {len(old)}.", "yellow"))
        for title, names in (("Only in the old pipeline", old - new), ("Only in the matrix", new - old)):
            if names:
                say(f"  {title}: {' '.join(sorted(names))}")
    elif any(note.concern is Concern.WHEELS for note in proposal.notes):
        say((f"Checked: the matrix plans {counts}, but the old pipeline may have more; see above.", "yellow"))
    else:
        say((f"Checked: the matrix plans {counts}, the same as the old pipeline.", "green"))


def _show_next(proposal: "Proposal") -> None:
    project = proposal.project
    root = project.git_root or project.folder
    source = [] if project.folder == root else ["--source", str(project.folder.relative_to(root))]
    if proposal.service == "github":
        names = (f".github/workflows/{name}.yml" for name in ("release", "truewheel-release"))
    else:
        names = (name for name in (".gitlab-ci.yml", "ci/release.yml"))
    free = [name for name in names if not os.path.lexists(root / name) or _is_exported(root / name)]
    output = free[0] if free else "FILE"
    say()
    say(("Next" + ("" if root == Path.cwd() else f", in {root}") + ":", "bold"))
    say(f"  {shlex.join(['truewheel', 'ci', 'list', 'release', *source])}")
    export = ["ci", "export", proposal.service, "release", *source, "--release", "--output", output]
    say(f"  {shlex.join(['truewheel', *export])}")
    if output == "ci/release.yml":
        say(f"Include {output} in .gitlab-ci.yml for tags, in place of the jobs that it replaces.")
    elif proposal.sources:
        say(f"Then delete {', '.join(proposal.sources)}, or the jobs there that the new pipeline replaces.")
    say("Register the new pipeline's file and environment as the project's trusted publisher on PyPI.")


def _is_exported(path: Path) -> bool:
    from truewheel.migrate.survey import EXPORTED

    return path.is_file() and bool(EXPORTED.match(path.read_text(errors="replace")))
