"""Attestations of PEP 740: reading them, checking them by an index's rules, making them, and serving them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from pypi_attestations import Attestation, AttestationType, Distribution
from sigstore import errors
from sigstore.models import ClientTrustConfig
from sigstore.oidc import IdentityToken
from sigstore.sign import SigningContext
from sigstore.verify import Verifier

from truewheel.errors import JobError, MachineError, SettingsError
from truewheel.files import sha256_of
from truewheel.release.identity import identity_token

# A trusted publisher, as PEP 740's provenance names it.
Publisher = dict[str, str]

# By issuer, those whose attestations PyPI takes, with the form of a job's name in a token and in a certificate.
_PUBLISHERS = {
    "https://token.actions.githubusercontent.com": (
        "GitHub",
        r"(?:https://github\.com/)?(?P<repository>.+?)/\.github/workflows/(?P<workflow>[^/]+?\.ya?ml)@.*",
    ),
    "https://gitlab.com": (
        "GitLab",
        r"(?:https://)?gitlab\.com/(?P<repository>.+?)//(?P<workflow_filepath>.+?\.ya?ml)@.*",
    ),
    "https://accounts.google.com": ("Google", r"(?P<email>.+)"),
}
_ISSUER, _BUILD_CONFIG = "1.3.6.1.4.1.57264.1.8", "1.3.6.1.4.1.57264.1.18"
_PAYLOAD_TYPE = b"application/vnd.in-toto+json"
_TYPES = [it.value for it in AttestationType]
# A certificate lasts ten minutes.
_FILES_FOR_A_CERTIFICATE = 50


@dataclass(frozen=True)
class Signed:
    # What messages call it.
    name: str
    attestation: Attestation
    publisher: Publisher
    type: str
    # The name and SHA-256 of each file that it is about.
    subjects: list[tuple[str, str]]

    @property
    def data(self) -> dict[str, Any]:
        return self.attestation.model_dump(mode="json")

    @property
    def is_of_publishing(self) -> bool:
        return self.type == AttestationType.PYPI_PUBLISH_V1.value


def read(path: Path) -> Signed:
    try:
        return _signed(path.name, Attestation.model_validate_json(path.read_text(encoding="utf-8-sig")))
    except (ValueError, LookupError, TypeError, errors.Error) as error:
        hint = "make it again with `pypi-attestations`, or remove it"
        raise JobError(f"{path} is no attestation of PEP 740", excerpt=str(error)[:600], hint=hint) from None


def _signed(name: str, attestation: Attestation) -> Signed:
    claims, statement = attestation.certificate_claims, attestation.statement
    names = (it.value for it in _certificate(attestation).extensions)
    alternatives = [it.value for found in names if isinstance(found, x509.SubjectAlternativeName) for it in found]
    publisher = _publisher(claims.get(_ISSUER, ""), claims.get(_BUILD_CONFIG) or "".join(map(str, alternatives)))
    subjects = [(str(it["name"]), str(it["digest"]["sha256"])) for it in statement["subject"]]
    return Signed(name, attestation, publisher, str(statement["predicateType"]), subjects)


def _certificate(attestation: Attestation) -> x509.Certificate:
    return x509.load_der_x509_certificate(attestation.verification_material.certificate)


def publisher_of(claims: Mapping[str, Any]) -> Publisher | None:
    """Of an identity token. None if PyPI would take no attestation of it."""
    job = claims.get("job_workflow_ref") or claims.get("ci_config_ref_uri") or claims.get("email")
    return _publisher(claims["iss"], str(job)) if claims.get("iss") in _PUBLISHERS else None


def _publisher(issuer: str, job: str) -> Publisher:
    kind, pattern = _PUBLISHERS.get(issuer, (issuer, "(?!)"))
    return {"kind": kind, **(match.groupdict() if (match := re.fullmatch(pattern, job)) else {"identity": job})}


class _AnyIdentity:
    """`problems` compares identities, also where no root of trust is known."""

    def verify(self, cert: x509.Certificate) -> None:
        pass


class Sigstore:
    """The public one, or the one that a file describes. Nothing is contacted before it is used."""

    def __init__(self, file: Path | None) -> None:
        self._file = file

    @cached_property
    def _config(self) -> ClientTrustConfig:
        try:
            text = self._file.read_text(encoding="utf-8-sig") if self._file else None
            config = ClientTrustConfig.production() if text is None else ClientTrustConfig.from_json(text)
        except (ValueError, OSError, errors.Error) as error:
            if self._file:
                raise SettingsError(f"{self._file} is no trust configuration", excerpt=str(error)[:600]) from None
            raise _failure("cannot fetch Sigstore's root of trust", error) from None
        # An attestation has no room for the separate timestamp that the log's second version needs.
        config.force_tlog_version = 1
        return config

    def attest(self, files: Sequence[Path]) -> dict[Path, Signed]:
        made = {}
        for start in range(0, len(files), _FILES_FOR_A_CERTIFICATE):
            token, config = identity_token("sigstore") or "", self._config
            try:
                with SigningContext.from_trust_config(config).signer(IdentityToken(token)) as signer:
                    for file in files[start : start + _FILES_FOR_A_CERTIFICATE]:
                        attestation = Attestation.sign(signer, Distribution.from_file(file))
                        made[file] = _signed(f"the new attestation of {file.name}", attestation)
            # The clients of its services have errors of their own, with no common base.
            except Exception as error:
                raise _failure(f"cannot attest {files[len(made)].name}", error) from None
        return made

    def objection(self, signed: Signed) -> str:
        try:
            root = self._config.trusted_root
            Verifier(trusted_root=root).verify_dsse(signed.attestation.to_bundle(), _AnyIdentity())
        except (ValueError, errors.Error, x509.ExtensionNotFound) as error:
            return f"Sigstore does not vouch for it: {error}"
        return ""


def _failure(message: str, error: Exception) -> MachineError:
    hint = "run this again, or publish with --no-attestations"
    return MachineError(f"{message}, so nothing was sent", excerpt=str(error) or str(error.__cause__ or ""), hint=hint)


def problems(file: Path, found: Sequence[Signed], publisher: Publisher | None, sigstore: Sigstore | None) -> list[str]:
    """Why an index would refuse them. The publisher and the root of trust count where they are known."""
    sha256, seen, lines = sha256_of(file), dict[str, str](), []
    for it in found:
        if len(it.subjects) != 1:
            problem = f"it is about {len(it.subjects)} files, and must be about one"
        elif _parsed(it.subjects[0][0]) != _parsed(file.name):
            problem = f"it is about another file, {it.subjects[0][0]}"
        elif it.subjects[0][1] != sha256:
            problem = "it is about other bytes than the file has"
        elif it.type not in _TYPES:
            problem = f"no index takes its type, {it.type}"
        elif it.type in seen:
            problem = f"{seen[it.type]} has the same type, and a file takes one of each"
        elif not _has_its_signature(it.attestation):
            problem = "its signature is not that of its statement"
        elif publisher and it.publisher != publisher:
            problem = f"it is signed by {' '.join(it.publisher.values())}, not by {' '.join(publisher.values())}"
        else:
            problem = sigstore.objection(it) if sigstore else ""
        seen[it.type] = it.name
        lines += [f"{it.name}: {problem}"] if problem else []
    return lines


def _parsed(name: str) -> object:
    """Two spellings of a name are the same file."""
    try:
        return parse_wheel_filename(name) if name.endswith(".whl") else parse_sdist_filename(name)
    except ValueError:
        return name


def _has_its_signature(attestation: Attestation) -> bool:
    key, statement = _certificate(attestation).public_key(), attestation.envelope.statement
    signed = b"DSSEv1 %d %s %d %s" % (len(_PAYLOAD_TYPE), _PAYLOAD_TYPE, len(statement), statement)
    if not isinstance(key, ec.EllipticCurvePublicKey):
        return False
    try:
        key.verify(attestation.envelope.signature, signed, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return False
    return True


def provenance(found: Sequence[Signed], earlier: Path) -> bytes:
    """What an index serves beside a file. It keeps what the `earlier` one holds."""
    try:
        bundles = json.loads(earlier.read_bytes())["attestation_bundles"] if earlier.exists() else []
        held = [attestation for bundle in bundles for attestation in bundle["attestations"]]
    except (ValueError, LookupError, TypeError):
        raise SettingsError(f"{earlier} is damaged", hint="restore or remove it, and publish again") from None
    for it in (it for it in found if it.data not in held):
        if not (bundle := next((bundle for bundle in bundles if bundle.get("publisher") == it.publisher), None)):
            bundles.append(bundle := {"publisher": it.publisher, "attestations": []})
        bundle["attestations"].append(it.data)
    return json.dumps({"version": 1, "attestation_bundles": bundles}).encode()
