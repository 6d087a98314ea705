"""`truewheel publish`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from truewheel.cli import flags
from truewheel.cli.output import say
from truewheel.errors import MachineError

if TYPE_CHECKING:
    from truewheel.release.attesting import Attested
    from truewheel.release.publish import Shipment
    from truewheel.release.repository import Repository


def _secure(_context: click.Context, _option: click.Parameter, url: str) -> str:
    address = urlsplit(url)
    is_local = address.scheme == "http" and address.hostname in ("localhost", "127.0.0.1", "::1")
    if url and (not (is_local or (address.scheme == "https" and address.hostname)) or re.search("[?#]|//[^/]*@", url)):
        raise click.BadParameter("it must be an https address, with no password and no query")
    return url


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
@click.option(
    "--index-dir-url",
    metavar="URL",
    default="",
    callback=_secure,
    help="Where --index-dir is served, for its links to attestations.",
)
@click.option(
    "--attestations/--no-attestations",
    default=None,
    help="Insist on them, or send none. Default: those beside the files, and new ones under trusted publishing.",
)
@click.option(
    "--trust-config",
    metavar="FILE",
    type=flags.FILE,
    envvar="TRUEWHEEL_TRUST_CONFIG",
    help="Sign and check with this Sigstore, in place of the public one.",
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
    index_dir_url: str,
    attestations: bool | None,
    trust_config: Path | None,
    force: bool,
    new_project: bool,
    dry_run: bool,
    **for_twine: Any,
) -> None:
    """Verify a release, and upload the files that the index lacks, with their attestations.

    After an interruption, run it again. Wheels with a label, such as +avx2, stay behind unless --label or
    --index-dir asks for them.
    """
    from truewheel.release.attesting import Wishes, attest
    from truewheel.release.publish import by_label, plan_shipments
    from truewheel.release.repository import Repository
    from truewheel.release.verify import verify

    is_named = for_twine["repository"] or for_twine["repository_url"]
    if index_url and not (is_named or os.environ.get("TWINE_REPOSITORY") or os.environ.get("TWINE_REPOSITORY_URL")):
        raise click.UsageError(
            "--index-url only shows what is there; say where to upload with --repository-url or --repository"
        )
    if index_dir_url and not index_dir:
        raise click.UsageError("--index-dir-url needs --index-dir")
    manifest = verify(folder)
    for_twine["non_interactive"] |= not os.isatty(0)
    given = {f"--{key.replace('_', '-')}": value for key, value in for_twine.items() if value}
    arguments = [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
    repository = Repository(arguments, index_url, is_new=new_project) if is_named or not index_dir else None
    shipments = plan_shipments(folder, manifest, repository, labels, index_dir, force=force)
    attested = attest(folder, manifest, shipments, Wishes(attestations, trust_config, dry_run))
    for note in attested.notes:
        _note(note)
    for shipment in shipments:
        say((str(shipment.to), "bold"))
        for file in shipment.present:
            say(("  already there  ", "dim"), file.name)
        if isinstance(shipment.to, Repository):
            _upload(shipment.to, shipment, manifest.project, attested, dry_run=dry_run)
        else:
            _write(shipment.to, shipment, manifest.project, attested, index_dir_url, dry_run=dry_run)
    for label in filter(None, by_label(folder, manifest)) if not (labels or index_dir) else ():
        advice = f"for an index of their own, add --label {label} and its --repository-url, or --index-dir"
        _note(f"the +{label} wheels stay behind; {advice}")


def _upload(to: "Repository", shipment: "Shipment", project: str, attested: "Attested", *, dry_run: bool) -> None:
    for file in shipment.unwelcome:
        _note(f"{file.name} stays behind, since PyPI takes only Pyodide's newer tag, pyemscripten")
    for file in (it for it in shipment.present if it in attested.found and not to.shows_attestations(it)):
        _note(f"the index has {file.name} without attestations, and takes none afterwards")
    for number, file in enumerate(shipment.missing):
        try:
            if not dry_run and not to.deliver(project, file, [it.data for it in attested.found.get(file, ())]):
                say(("  already there  ", "dim"), file.name)
                continue
        except MachineError as error:
            left = f"{len(shipment.missing) - number} files are still missing; run this again to send only those"
            error.hint = "; ".join(filter(None, [error.hint, left]))
            raise
        _show("would send" if dry_run else "uploaded", file, attested)
    if shipment.missing and not dry_run:
        shown = to.compare(project, shipment.missing)
        for file in shipment.missing:
            if not shown.get(file):
                _note(f"the index does not show {file.name} yet; check with --dry-run")
            elif file in attested.found and not to.shows_attestations(file):
                _note(f"the index shows no attestation of {file.name}, so it may have dropped what it was sent")


def _write(to: Path, shipment: "Shipment", project: str, attested: "Attested", site: str, *, dry_run: bool) -> None:
    from truewheel.release import static_index

    provenances, address = {}, static_index.address_of(to, project, site)
    for file in (it for it in (*shipment.missing, *shipment.present) if it in attested.found):
        from truewheel.release.attestations import provenance

        path = static_index.provenance_file(to, project, file.name)
        provenances[path] = provenance(attested.found[file], path)
    if not dry_run:
        static_index.add(to, project, shipment.missing, provenances, address)
    for file in shipment.missing:
        _show("would send" if dry_run else "written", file, attested)
    if provenances and not address:
        _note("the pages cannot link to the attestations, in FILE.provenance, without --index-dir-url")


def _show(done: str, file: Path, attested: "Attested") -> None:
    beside = [it.name.removeprefix(file.name) for it in attested.found.get(file, ()) if it.name.startswith(file.name)]
    companions = [*beside, *(["a new attestation"] if file in attested.new else [])]
    say((f"  {done:<15}", "green"), file.name, (f"  with {' and '.join(companions)}" if companions else "", "dim"))


def _note(text: str) -> None:
    say(("note: ", "yellow"), text, stderr=True)
