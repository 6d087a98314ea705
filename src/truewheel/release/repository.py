"""A package repository: what its index holds, and uploading to it through twine."""

import argparse
import hashlib
import html
import io
import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urljoin, urlsplit

import requests
import unearth
from twine import exceptions, repository, utils
from twine.auth import TOKEN_USERNAME
from twine.package import PackageFile
from twine.settings import Settings
from unearth import collector

from truewheel.errors import JobError, MachineError, SettingsError, TruewheelError
from truewheel.redaction import keep_private
from truewheel.release import identity

_PYPI_INDEXES = {utils.DEFAULT_REPOSITORY: repository.WAREHOUSE_WEB, utils.TEST_REPOSITORY: repository.TEST_WAREHOUSE}
_HEADERS = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.5", "Cache-Control": "max-age=0"}
_HINTS = {
    401: "give credentials as for twine: TWINE_USERNAME and TWINE_PASSWORD, .pypirc or the keyring",
    403: "check the credentials, and that they may write this project",
}
_ARCHIVES = (".whl", ".tar.gz")
_SECONDS = 60
_MOST_REDIRECTS = 5
_LONGEST_ANSWER = 600
# How PyPI, Nexus, Artifactory and GitLab say that they have a file. The others answer 409.
_TAKEN = re.compile(r"already exist|updating asset|cannot be updated|overwrite artifact|already been taken", re.I)
# In seconds, before each look at an index that is behind its repository.
_PAUSES = (0, 1, 4)
CANNOT_CHANGE = "a published file cannot change; raise the version, and release again"


class _Duplicate(JobError):
    pass


def _is_json(response: requests.Response) -> bool:
    return "json" in response.headers.get("Content-Type", "")


def _lists_files(response: requests.Response) -> bool:
    return isinstance(document := response.json(), dict) and "files" in document


def _as_page(response: requests.Response) -> collector.IndexPage:
    kind = response.headers.get("Content-Type", "")
    return collector.IndexPage(unearth.Link(response.url), response.content, response.encoding, kind)


def _with_provenance(response: requests.Response) -> set[str]:
    if _is_json(response):
        return {it["filename"].lower() for it in response.json()["files"] if it.get("provenance")}
    return {it.strip().lower() for it in re.findall(r"<a [^<]*?data-provenance=[^<]*>([^<>]*)</a>", response.text)}


class Repository:
    def __init__(self, arguments: Sequence[str], index_url: str, *, is_new: bool) -> None:
        """`arguments` are those of `twine upload`, whose own parser adds what its variables and .pypirc say."""
        self._secrets = {urlsplit(it.partition("=")[2]).password for it in (*arguments, f"={index_url}") if "://" in it}
        Settings.register_argparse_arguments(parser := argparse.ArgumentParser())
        with self._errors("choose the repository"):
            self._settings = Settings.from_argparse(parser.parse_args([*arguments, "--disable-progress-bar"]))
        # Its warnings repeat what becomes an error, or advise flags of its own.
        logging.getLogger("twine").setLevel(logging.CRITICAL)
        self._is_new = is_new
        self._url = str(self._settings.repository_config["repository"])
        for address in (self._url, index_url):
            keep_private(address)
        self._secrets |= {self._settings.auth.input.password, self._settings.repository_config.get("password")}
        base = self._url.rstrip("/") + "/"
        self.is_pypi = base in _PYPI_INDEXES
        self._index = (index_url or f"{_PYPI_INDEXES.get(base, base)}simple").rstrip("/") + "/"
        self._session = utils.make_requests_session()
        self._session.verify, self._session.cert = self._settings.cacert or True, self._settings.client_cert
        self._publisher: identity.TrustedPublisher | None = None
        self._has_sought = self._has_uploaded = False
        # What kept a job from trusted publishing that has no other way in.
        self._obstacle: TruewheelError | None = None
        self.why_not_trusted = "this is no job of a CI service"
        # The names of the files that the index had attestations for, when it was last read.
        self._attested: set[str] = set()

    def __str__(self) -> str:
        return utils.sanitize_url(self._url)

    def compare(self, project: str, files: Sequence[Path]) -> dict[Path, bool]:
        """Those that the index has already, and whether with the same bytes."""
        with self._errors(f"read the index {utils.sanitize_url(self._index)}"):
            links = {link.filename.lower(): link for link in self._links(project)}
            return {it: self._is_same(links[it.name.lower()], it) for it in files if it.name.lower() in links}

    def shows_attestations(self, file: Path) -> bool:
        return file.name.lower() in self._attested

    def has_trusted_publishing(self) -> bool:
        with self._errors(f"ask {self} about trusted publishing"):
            return self.is_pypi or bool(identity.find_audience(self._session, self._url))

    def find_publisher(self, *, dry_run: bool = False) -> identity.TrustedPublisher | None:
        """It spends no identity token. Without a publisher, `why_not_trusted` says why."""
        # Google's machines have an identity that no variable tells of.
        if not self._has_sought and (identity.is_in_ci() or (self.is_pypi and not dry_run)):
            with self._errors(f"ask {self} about trusted publishing"):
                self._publisher = self._seek_publisher()
            self._has_sought = True
        return self._publisher

    def _seek_publisher(self) -> identity.TrustedPublisher | None:
        """twine's own serves only PyPI, tells nobody that it was used, and never renews the token of an upload."""
        auth, config = self._settings.auth, self._settings.repository_config
        user = auth.input.username or config.get("username") or (not self.is_pypi and auth.get_username_from_keyring())
        self.why_not_trusted = "a password or a token is given"
        # A secret that a repository lacks gives an empty variable.
        if auth.input.password or config.get("password") or (user and user != TOKEN_USERNAME):
            return None
        if not (audience := identity.find_audience(self._session, self._url)):
            self.why_not_trusted = "the index does not offer it"
            if self.is_pypi and identity.is_in_ci():
                self._obstacle = MachineError(f"{self} offers no trusted publishing now", hint="run this again")
            return None
        auth.input.username = TOKEN_USERNAME
        if auth.get_password_from_keyring():
            return None
        self.why_not_trusted = "this is no job of a CI service"
        try:
            identity.check_recipient(self._url, audience, is_pypi=self.is_pypi)
            token = identity.identity_token(audience)
        except TruewheelError as error:
            self._obstacle, self.why_not_trusted = None if self._settings.client_cert else error, error.message
            return None
        return identity.TrustedPublisher(self._session, self._url, audience, token) if token else None

    def deliver(self, project: str, file: Path, attestations: Sequence[Mapping[str, Any]]) -> bool:
        """False if the repository refused it and shows the same bytes.

        Its index may have been behind an interrupted run, or twine may have repeated an upload that had arrived.
        """
        try:
            self.upload(file, attestations)
        except _Duplicate as refusal:
            for seconds in _PAUSES:
                time.sleep(seconds)
                if shown := self.compare(project, [file]):
                    if shown[file]:
                        return False
                    raise JobError(f"{self} has other bytes under the name {file.name}", hint=CANNOT_CHANGE) from None
            hint = "its index does not show that file, so it cannot be compared; run this again, or correct --index-url"
            raise JobError(refusal.message, excerpt=refusal.excerpt, hint=hint) from None
        return True

    def upload(self, file: Path, attestations: Sequence[Mapping[str, Any]] = ()) -> None:
        with self._errors(f"upload {file.name} to {self}"):
            self._settings.check_repository_url()
            package = PackageFile.from_filename(str(file), None)
            package.attestations = list(map(dict, attestations)) or None
            response = self._send(package)
            # This machine's clock may not be the index's.
            if response.status_code == requests.codes.forbidden and self._publisher:
                if self._publisher.renew():
                    response = self._send(package)
                elif self._has_uploaded:
                    message = f"cannot upload {file.name}: the index's token has expired, and this job can get no other"
                    raise MachineError(message, hint="only a new job gets a new identity")
            if response.is_redirect:
                target = utils.sanitize_url(response.headers["Location"])
                raise exceptions.RedirectDetected.from_args(str(self), target)
            response.raise_for_status()
            self._has_uploaded = True

    def _send(self, package: PackageFile) -> requests.Response:
        client = repository.Repository(self._url, *self._credentials(), disable_progress_bar=True)
        client.set_certificate_authority(self._settings.cacert)
        client.set_client_certificate(self._settings.client_cert)
        with closing(client), redirect_stdout(io.StringIO()):
            return client.upload(package)

    def _credentials(self) -> tuple[str, str]:
        """The first call may ask at the terminal."""
        if publisher := self.find_publisher():
            return TOKEN_USERNAME, publisher.token()
        if self._obstacle:
            raise self._obstacle
        user, password = self._settings.username, self._settings.password
        self._secrets.add(password)
        return user or "", password or ""

    def _links(self, project: str) -> list[unearth.Link]:
        if (response := self._page(f"{self._index}{project}/")) is None:
            # A mistyped address would look the same, and a file that is there might then be overwritten.
            if not self._is_new and not self._has_front_page():
                raise SettingsError(
                    f"there is no index at {utils.sanitize_url(self._index)}, so nothing shows what the repository has",
                    hint="give its --index-url; or --new-project, if that has no front page and lacks this project",
                )
            return []
        if _is_json(response) and not _lists_files(response):
            raise ValueError("its answer is not that of a simple index")
        page, self._attested = _as_page(response), _with_provenance(response)
        return list(collector.parse_json_response(page) if _is_json(response) else collector.parse_html_page(page))

    def _has_front_page(self) -> bool:
        """That lists projects. A page that lists files is a project's own, or a folder of downloads."""
        if (response := self._page(self._index)) is None:
            return False
        if _is_json(response):
            return not _lists_files(response)
        return not any(link.filename.endswith(_ARCHIVES) for link in collector.parse_html_page(_as_page(response)))

    def _page(self, url: str) -> requests.Response | None:
        for _ in range(_MOST_REDIRECTS):
            response = self._get(url, allow_redirects=False)
            if response.status_code == requests.codes.not_found:
                return None
            if not response.is_redirect:
                response.raise_for_status()
                return response
            url = urljoin(url, response.headers["Location"])
            # pypiserver and others send whoever asks for an unknown project on to PyPI, whose files are not theirs.
            if urlsplit(url).hostname != urlsplit(self._index).hostname:
                return None
        raise requests.TooManyRedirects("it redirects without end")

    def _get(self, url: str, *, allow_redirects: bool) -> requests.Response:
        def ask(credentials: tuple[str, str] | None) -> requests.Response:
            options = {"headers": _HEADERS, "timeout": _SECONDS, "stream": True, "allow_redirects": allow_redirects}
            return self._session.get(url, auth=credentials, **options)  # type: ignore[arg-type]

        response = ask(None)
        # The credentials for uploading go to that server alone.
        is_same_server = urlsplit(url)[:2] == urlsplit(self._url)[:2]
        return ask(self._credentials()) if response.status_code in (401, 403) and is_same_server else response

    def _is_same(self, link: unearth.Link, file: Path) -> bool:
        stated = {name: values[0] for name, values in (link.hash_option or {}).items()}
        name = next((name for name in ("sha256", "sha512", "sha384") if name in stated), "")
        if not name:
            (response := self._get(link.url_without_fragment, allow_redirects=True)).raise_for_status()
            theirs = hashlib.new(name := "sha256")
            for chunk in response.iter_content(1 << 18):
                theirs.update(chunk)
            stated[name] = theirs.hexdigest()
        with file.open("rb") as content:
            return hashlib.file_digest(content, name).hexdigest() == stated[name].lower()

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except requests.HTTPError as caught:
            response = cast(requests.Response, caught.response)
            message = f"cannot {action}: the server answers {response.status_code} {self._hidden(response.reason)}"
            words = re.sub(r"(?s)<head.*</head>|<[^>]*>", " ", self._hidden(response.text)).split()
            excerpt = html.unescape(" ".join(words))[:_LONGEST_ANSWER]
            kind: type[TruewheelError] = MachineError if response.status_code >= 500 else JobError
            if response.status_code == requests.codes.conflict or _TAKEN.search(f"{response.reason} {excerpt}"):
                kind = _Duplicate
            raise kind(message, excerpt=excerpt, hint=_HINTS.get(response.status_code, "")) from None
        except requests.RequestException as caught:
            hint = "check the address and the network"
            raise MachineError(f"cannot {action}", excerpt=self._hidden(str(caught)), hint=hint) from None
        except (exceptions.TwineException, ValueError) as caught:
            raise SettingsError(f"cannot {action}: {self._hidden(str(caught))}") from None
        except EOFError:
            raise SettingsError(f"cannot {action}: there are no credentials", hint=_HINTS[401]) from None

    def _hidden(self, text: str) -> str:
        """A server or a library may repeat a password."""
        for secret in (form for it in self._secrets if it for form in (it, unquote(it))):
            text = re.sub(rf"(?<![A-Za-z]){re.escape(secret)}(?![A-Za-z])", "***", text)
        return text
