"""`truewheel publish`."""

import os
from pathlib import Path
from typing import Any

import click

from truewheel.cli import flags
from truewheel.cli.output import say
from truewheel.errors import MachineError


@click.command(epilog="Example: truewheel publish dist --repository testpypi --dry-run")
@click.argument("folder", metavar="DIR", type=flags.FOLDER)
@click.option(
    "--repository", "-r", metavar="NAME", callback=flags.not_empty, help="A section of .pypirc. Default: pypi"
)
@click.option(
    "--repository-url", metavar="URL", callback=flags.not_empty, help="Where to upload, in place of --repository."
)
@click.option("--index-url", metavar="URL", default="", help="Shows what is there. Default: PyPI's, or URL/simple/.")
@click.option(
    "--label", "labels", metavar="LABEL", multiple=True, callback=flags.joined, help="Only the wheels with this label."
)
@click.option(
    "--index-dir",
    metavar="DIR",
    type=flags.FOLDER,
    help="Write a static index for each label. Nothing is then uploaded unless a flag names a repository.",
)
@flags.force
@click.option("--new-project", is_flag=True, help="Take an index that answers 404 to everything for an empty one.")
@click.option("--username", "-u", metavar="NAME", help="As for twine, which also reads TWINE_USERNAME.")
@click.option("--password", "-p", metavar="TEXT", help="As for twine, which also reads TWINE_PASSWORD.")
@click.option("--config-file", metavar="FILE", type=flags.FILE, help="In place of ~/.pypirc.")
@click.option("--cert", metavar="FILE", type=flags.PATH, help="A bundle of certificate authorities.")
@click.option("--client-cert", metavar="FILE", type=flags.FILE, help="A client's certificate and key.")
@click.option("--non-interactive", is_flag=True, help="Never ask for credentials.")
@click.option("--dry-run", is_flag=True, help="Say what would be sent, and send nothing.")
def publish(
    folder: Path,
    index_url: str,
    labels: tuple[str, ...],
    index_dir: Path | None,
    force: bool,
    new_project: bool,
    dry_run: bool,
    **for_twine: Any,
) -> None:
    """Verify a release, and upload the files that the index lacks.

    After an interruption, run it again. Wheels with a label, such as +avx2, stay behind unless --label or
    --index-dir asks for them.
    """
    from truewheel.release import static_index
    from truewheel.release.publish import by_label, plan_shipments
    from truewheel.release.repository import Repository
    from truewheel.release.verify import verify

    is_named = for_twine["repository"] or for_twine["repository_url"]
    if index_url and not (is_named or os.environ.get("TWINE_REPOSITORY") or os.environ.get("TWINE_REPOSITORY_URL")):
        raise click.UsageError(
            "--index-url only shows what is there; say where to upload with --repository-url or --repository"
        )
    manifest = verify(folder)
    for_twine["non_interactive"] |= not os.isatty(0)
    given = {f"--{key.replace('_', '-')}": value for key, value in for_twine.items() if value}
    arguments = [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
    repository = Repository(arguments, index_url, is_new=new_project) if is_named or not index_dir else None
    for shipment in plan_shipments(folder, manifest, repository, labels, index_dir, force=force):
        say((str(shipment.to), "bold"))
        for file in shipment.present:
            say(("  already there  ", "dim"), file.name)
        if isinstance(shipment.to, Path) and not dry_run:
            static_index.add(shipment.to, manifest.project, shipment.missing)
        for number, file in enumerate(shipment.missing):
            try:
                if isinstance(shipment.to, Repository) and not dry_run:
                    shipment.to.upload(file)
            except MachineError as error:
                left = f"{len(shipment.missing) - number} files are still missing; run this again to send only those"
                error.hint = "; ".join(filter(None, [error.hint, left]))
                raise
            done = "written" if isinstance(shipment.to, Path) else "uploaded"
            say((f"  {'would send' if dry_run else done:<15}", "green"), file.name)
        if isinstance(shipment.to, Repository) and shipment.missing and not dry_run:
            shown = shipment.to.compare(manifest.project, shipment.missing)
            for file in (file for file in shipment.missing if not shown.get(file)):
                say(("note: ", "yellow"), f"the index does not show {file.name} yet; check with --dry-run", stderr=True)
    for label in filter(None, by_label(folder, manifest)) if not (labels or index_dir) else ():
        advice = f"for an index of their own, add --label {label} and its --repository-url, or --index-dir"
        say(("note: ", "yellow"), f"the +{label} wheels stay behind; {advice}", stderr=True)
