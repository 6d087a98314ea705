"""An index on loopback with the rules of PyPI's Warehouse for trusted publishing, uploads and attestations."""

import base64
import hashlib
import json
import os
import time
from contextlib import ExitStack, contextmanager
from email.parser import BytesParser
from unittest import mock

import jwt
from pydantic import TypeAdapter, ValidationError
from pypi_attestations import (
    Attestation,
    AttestationBundle,
    AttestationError,
    AttestationType,
    Distribution,
    GitHubPublisher,
    GitLabPublisher,
    Provenance,
)
from sigstore.models import ClientTrustConfig
from sigstore.verify import Verifier

from support.servers import serving
from support.sigstore import GITHUB, GITLAB, IdentityProvider, Refusal, Service, Sigstore

API_TOKEN = "pypi-MADE_UP_TOKEN"
# By issuer: the claim that names a job, its value before the ref, and the identity that attestations must have.
_TRUSTED = {
    GITHUB: (
        "job_workflow_ref",
        "example/sample/.github/workflows/release.yml",
        GitHubPublisher(repository="example/sample", workflow="release.yml"),
    ),
    GITLAB: (
        "ci_config_ref_uri",
        "gitlab.com/example/sample//release.yml",
        GitLabPublisher(repository="example/sample", workflow_filepath="release.yml"),
    ),
}


@contextmanager
def warehouse(folder):
    """It has its `provider`, its `sigstore`, and that one's `trust_config` as a file."""
    with ExitStack() as stack:
        provider = stack.enter_context(serving(IdentityProvider()))
        sigstore = stack.enter_context(serving(Sigstore(provider)))
        (file := folder / "trust.json").write_text(json.dumps(sigstore.trust_config()))
        yield stack.enter_context(serving(Warehouse(provider, sigstore, file)))


class Warehouse(Service):
    def __init__(self, provider, sigstore, trust_config):
        super().__init__()
        self.provider, self.sigstore, self.trust_config = provider, sigstore, trust_config
        self.audience, self.upload_url = "testpypi", f"{self.url}/legacy/"
        # Contents and provenances by name, and the name of each file that was sent, whether it was taken or not.
        self.files, self.provenances, self.sent = {}, {}, []
        # Each minted token's publisher and end. The clock moves on with every file that is taken.
        self.tokens, self._spent, self._ahead, self.seconds_for_a_file, self.life = {}, set(), 0, 0, 900

    def answer(self, request):
        match request.command, request.path.strip("/").split("/"):
            case "GET", ["_", "oidc", "audience"]:
                return {"audience": self.audience}
            case "POST", ["_", "oidc", "mint-token"]:
                return self._mint(json.loads(request.body)["token"])
            case "POST", ["legacy"]:
                return self._upload(request)
            case "GET", ["simple"] | ["legacy", "simple"]:
                return ""
            case "GET", ["simple", _] | ["legacy", "simple", _] if self.files:
                return "".join(map(self._link, self.files))
            case "GET", ["files", name] if name in self.files:
                return self.files[name]
            case "GET", ["integrity", name] if name in self.provenances:
                return self.provenances[name].model_dump(mode="json")
        raise Refusal(404, "")

    def _link(self, name):
        provenance = f' data-provenance="{self.url}/integrity/{name}"' if name in self.provenances else ""
        return f'<a href="/files/{name}#sha256={hashlib.sha256(self.files[name]).hexdigest()}"{provenance}>{name}</a>'

    def _mint(self, identity):
        def refusal(code, description):
            return Refusal(
                422, {"message": "Token request failed", "errors": [{"code": code, "description": description}]}
            )

        try:
            claims = self.provider.verify(identity, self.audience)
        except jwt.PyJWTError:
            raise refusal("invalid-token", "malformed or invalid token") from None
        claim, job, publisher = _TRUSTED[claims["iss"]]
        if claims[claim] not in [f"{job}@{claims.get(it)}" for it in ("ref", "ref_path", "sha")]:
            raise refusal("invalid-publisher", "valid token, but no corresponding publisher")
        if claims["jti"] in self._spent:
            raise refusal("invalid-reuse-token", "invalid token: already used")
        self._spent.add(claims["jti"])
        token, end = f"pypi-{os.urandom(12).hex()}", int(time.time()) + self._ahead + self.life
        self.tokens[token] = publisher, end
        return {"success": True, "token": token, "expires": end}

    def _upload(self, request):
        form = BytesParser().parsebytes(f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body)
        parts = {it.get_param("name", header="Content-Disposition"): it for it in form.get_payload()}
        name, content = parts["content"].get_filename(), parts["content"].get_payload(decode=True)
        self.sent.append(name)
        user, _, token = (
            base64.b64decode(request.headers.get("Authorization", " ").split(" ")[1]).decode().partition(":")
        )
        publisher, end = self.tokens.get(token, (None, float("inf") if token == API_TOKEN else 0))
        if user != "__token__" or time.time() + self._ahead >= end:
            raise Refusal(403, "Invalid or non-existent authentication information.")
        if parts["sha256_digest"].get_payload() != (sha256 := hashlib.sha256(content).hexdigest()):
            raise Refusal(400, "The digest supplied does not match a digest calculated from the uploaded file.")
        if name in self.files:
            if self.files[name] != content:
                raise Refusal(400, "File already exists")
            return ""
        if "attestations" in parts:
            try:
                found = self._checked(
                    parts["attestations"].get_payload(), publisher, Distribution(name=name, digest=sha256)
                )
            except (AttestationError, ValidationError) as error:
                raise Refusal(400, f"Invalid attestations supplied during upload: {error}") from None
            bundle = AttestationBundle(publisher=publisher, attestations=found)
            self.provenances[name] = Provenance(attestation_bundles=[bundle])
        self.files[name] = content
        self._ahead += self.seconds_for_a_file
        return ""

    def _checked(self, text, publisher, distribution):
        if not publisher:
            raise AttestationError("Attestations are only supported when using Trusted Publishing")
        found = TypeAdapter(list[Attestation]).validate_json(text)
        types = {self.verify(it, publisher, distribution) for it in found}
        if not 1 <= len(found) <= len(AttestationType) or len(types) < len(found):
            raise AttestationError("A file takes at least one attestation, and at most one of each predicate type")
        return found

    def verify(self, attestation, publisher, distribution):
        """With the call that Warehouse makes, and this Sigstore's root of trust in place of the public one."""
        root = ClientTrustConfig.from_json(self.trust_config.read_text()).trusted_root
        with mock.patch.object(Verifier, "production", return_value=Verifier(trusted_root=root)):
            return attestation.verify(publisher, distribution)[0]
