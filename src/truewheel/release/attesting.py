"""Which attestations go with the files of `truewheel publish`. All are made and checked before any file is sent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from truewheel.errors import JobError, SettingsError
from truewheel.release.identity import TrustedPublisher
from truewheel.release.manifest import Manifest
from truewheel.release.publish import Shipment
from truewheel.release.repository import Repository

if TYPE_CHECKING:
    from truewheel.release.attestations import Signed

_OTHER_SIGNATURES = (".asc", ".sig", ".sigstore", ".sigstore.json")
_WITHOUT = "--no-attestations publishes without any"


@dataclass(frozen=True)
class Wishes:
    # None leaves it to the circumstances.
    attestations: bool | None
    trust_config: Path | None
    dry_run: bool


@dataclass
class Attested:
    found: "dict[Path, list[Signed]]" = field(default_factory=dict)
    # The files that get a new one. Outside a dry run, it is among those found.
    new: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def attest(folder: Path, manifest: Manifest, shipments: Sequence[Shipment], wishes: Wishes) -> Attested:
    result = Attested()
    if others := sorted(path.name for path in folder.rglob("*") if path.name.endswith(_OTHER_SIGNATURES)):
        result.notes.append(f"signatures that are no attestations of PEP 740 stay behind: {', '.join(others)}")
    if wishes.attestations is False:
        if count := len(list(folder.rglob("*.attestation"))):
            result.notes.append(f"{count} attestations in {folder} stay behind, because of --no-attestations")
        return result
    beside = _lying_beside(folder, manifest)
    repository, missing = next(((it.to, it.missing) for it in shipments if isinstance(it.to, Repository)), (None, []))
    publisher = repository.find_publisher(dry_run=wishes.dry_run) if repository and missing else None
    if not publisher and (files := missing if repository else [file for it in shipments for file in it.missing]):
        result.notes += _without_publisher(repository, [file in beside for file in files], wishes)
    if not beside and not publisher:
        return result

    # It takes a second to import.
    from truewheel.release import attestations

    result.found = {file: list(map(attestations.read, paths)) for file, paths in beside.items()}
    sigstore, identity = attestations.Sigstore(wishes.trust_config), None
    is_public = bool(repository and (repository.is_pypi or wishes.attestations))
    if publisher:
        identity = attestations.publisher_of(publisher.claims)
        lacking = [file for file in missing if not any(it.is_of_publishing for it in result.found.get(file, ()))]
        if not (reason := _why_not(publisher, wishes, is_public=is_public, is_known=bool(identity))):
            result.new = lacking
        elif wishes.attestations or (is_public and any(file in beside for file in missing)):
            raise SettingsError(f"{reason}, so nothing was sent", hint=_WITHOUT)
        elif lacking:
            result.notes.append(f"no attestations are made: {reason}")

    def check(found: "dict[Path, list[Signed]]") -> None:
        lines = []
        for file, signed in found.items():
            is_uploaded = bool(publisher) and file in missing
            knows_root = wishes.trust_config or (is_uploaded and is_public and not wishes.dry_run)
            expected = identity if is_uploaded else None
            lines += attestations.problems(file, signed, expected, sigstore if knows_root else None)
        if lines:
            message = "an index would refuse some attestations, so nothing was sent"
            raise JobError(message, excerpt="\n".join(lines), hint=f"remove any that are out of date; {_WITHOUT}")

    check(result.found)
    if not wishes.dry_run:
        check(made := {file: [it] for file, it in sigstore.attest(result.new).items()})
        result.found |= {file: [*result.found.get(file, ()), *it] for file, it in made.items()}
    return result


def _lying_beside(folder: Path, manifest: Manifest) -> dict[Path, list[Path]]:
    """As `NAME.publish.attestation` does, by the file that each is named after."""
    files, found = [folder / name for name in manifest.distributions], dict[Path, list[Path]]()
    for path in sorted(folder.rglob("*.attestation")):
        if not (file := next((it for it in files if path.name.startswith(f"{it.name}.")), None)):
            hint = "name it FILE.publish.attestation, or remove it"
            raise JobError(f"{path} is named after no file of the release, so nothing was sent", hint=hint)
        found.setdefault(file, []).append(path)
    return found


def _without_publisher(repository: Repository | None, attested: list[bool], wishes: Wishes) -> list[str]:
    """`attested` says of each file to send whether one lies beside it. Returns notes."""
    reason = repository.why_not_trusted if repository else "nothing is uploaded"
    if any(attested) and repository and repository.has_trusted_publishing():
        raise SettingsError(
            f"{repository} takes attestations only under trusted publishing, and {reason}; nothing was sent",
            hint=f"publish from the workflow that made them, with no token; {_WITHOUT}",
        )
    if wishes.attestations and not all(attested):
        raise SettingsError(f"--attestations needs trusted publishing, and {reason}")
    if repository and (repository.is_pypi or wishes.trust_config):
        return [f"no attestations are made: that needs trusted publishing, and {reason}"]
    return []


def _why_not(publisher: TrustedPublisher, wishes: Wishes, *, is_public: bool, is_known: bool) -> str:
    if wishes.trust_config:
        return ""
    if not is_public:
        return "Sigstore's public log would show a private project; add --attestations, or your own --trust-config"
    return "" if is_known else f"PyPI takes no attestation of an identity from {publisher.claims.get('iss')}"
