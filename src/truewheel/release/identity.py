"""Trusted publishing: who the CI service says this job is, and the short-lived token that an index gives for that."""

import json
import os
import re
import time
from typing import Any
from urllib.parse import urljoin, urlsplit

import id as oidc
import requests

from truewheel.errors import JobError, MachineError, SettingsError
from truewheel.redaction import keep_secret

_SERVICES = ("GITHUB_ACTIONS", "GITLAB_CI", "CIRCLECI", "BUILDKITE")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Whoever is handed a token for one of these could use it there.
_OTHERS_AUDIENCES = ("pypi", "testpypi", "sigstore")
_SECONDS = 60
_USUAL_LIFE = 900
# The index checks a token when the whole file has arrived.
_LONGEST_UPLOAD = 300
_SHOWN_CLAIMS = ("repository", "job_workflow_ref", "project_path", "ci_config_ref_uri", "email", "environment")


def is_in_ci() -> bool:
    return any(map(os.environ.get, _SERVICES))


def identity_token(audience: str) -> str | None:
    """None on a machine that has no identity."""
    # The library would ask Google first, on whose machines GitLab's jobs run.
    if os.environ.get("GITLAB_CI"):
        name = re.sub(r"\W|^\d", "_", f"{audience}_ID_TOKEN".upper())
        if not (token := os.environ.get(name)):
            hint = f"give the job `id_tokens: {{{name}: {{aud: {audience}}}}}`"
            raise SettingsError(f"GitLab gives this job no identity for '{audience}'", hint=hint)
    else:
        try:
            token = oidc.detect_credential(audience)
        except oidc.GitHubOidcPermissionCredentialError:
            hint = "give the job `permissions: {id-token: write}`"
            raise SettingsError("GitHub gives this job no identity", hint=hint) from None
        except oidc.IdentityError as error:
            raise MachineError("the CI service gives this job no identity", excerpt=str(error)) from None
    keep_secret(token or "")
    return token


def find_audience(session: requests.Session, repository: str) -> str:
    """Empty for an index without trusted publishing."""
    response = session.get(urljoin(repository, "/_/oidc/audience"), timeout=_SECONDS, allow_redirects=False)
    try:
        audience = response.json()["audience"] if response.status_code == requests.codes.ok else ""
    except (ValueError, LookupError, TypeError):
        return ""
    return audience if isinstance(audience, str) else ""


def check_recipient(repository: str, audience: str, *, is_pypi: bool) -> None:
    address = urlsplit(repository)
    if is_pypi or address.hostname in _LOOPBACK:
        return
    if address.scheme != "https":
        raise SettingsError(f"trusted publishing to {address.hostname} needs an https address")
    if audience in _OTHERS_AUDIENCES:
        message = f"{address.hostname} asks for this job's identity for '{audience}', which is another service's"
        raise SettingsError(message, hint="give it a token of its own in TWINE_PASSWORD")


class TrustedPublisher:
    def __init__(self, session: requests.Session, repository: str, audience: str, identity: str) -> None:
        self._session, self._audience = session, audience
        self._mint = urljoin(repository, "/_/oidc/mint-token")
        self._token, self._expires, self._spent = "", 0.0, ""
        try:
            self.claims: dict[str, Any] = dict(json.loads(oidc.decode_oidc_token(identity)[1]))
        except (ValueError, TypeError):
            raise SettingsError(f"this job's identity for '{audience}' is not a JSON web token") from None

    def token(self) -> str:
        if self._expires - time.time() < _LONGEST_UPLOAD:
            self.renew()
        return self._token

    def renew(self) -> bool:
        """An index takes each identity token once, and GitLab gives a job only one."""
        if not (identity := identity_token(self._audience)) or identity == self._spent:
            return False
        response = self._session.post(self._mint, json={"token": identity}, timeout=_SECONDS, allow_redirects=False)
        if response.status_code == requests.codes.unprocessable:
            raise self._refusal(response)
        response.raise_for_status()
        if not isinstance(answer := response.json(), dict) or not answer.get("token"):
            raise MachineError("the index answers the request for a token without one")
        self._token, self._spent = str(answer["token"]), identity
        self._expires = float(answer.get("expires") or time.time() + _USUAL_LIFE)
        keep_secret(self._token)
        return True

    def _refusal(self, response: requests.Response) -> JobError:
        errors = {it.get("code"): it.get("description") for it in response.json().get("errors", ())}
        lines = [f"{code}: {description}" for code, description in errors.items()]
        lines += [f"this job's {name} is {self.claims[name]}" for name in _SHOWN_CLAIMS if name in self.claims]
        is_spent = "invalid-reuse-token" in errors
        hint = "run the job again" if is_spent else "add this workflow to the project's trusted publishers on the index"
        return JobError("the index gives this job no token", excerpt="\n".join(lines), hint=hint)
