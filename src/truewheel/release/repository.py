"""A package repository: what its index holds, and uploading to it through twine."""

import argparse
import hashlib
import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import cast
from urllib.parse import unquote, urljoin, urlsplit

import requests
import unearth
from twine import exceptions, repository, utils
from twine.commands.upload import upload
from twine.settings import Settings
from unearth import collector

from truewheel.errors import JobError, MachineError, SettingsError, TruewheelError

_PYPI_INDEXES = {utils.DEFAULT_REPOSITORY: repository.WAREHOUSE_WEB, utils.TEST_REPOSITORY: repository.TEST_WAREHOUSE}
_HEADERS = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.5", "Cache-Control": "max-age=0"}
_SECONDS = 60
_MOST_REDIRECTS = 5

# Its warnings repeat what becomes an error.
logging.getLogger("twine").setLevel(logging.CRITICAL)


class Repository:
    def __init__(self, arguments: Sequence[str], index_url: str) -> None:
        """`arguments` are those of `twine upload`, whose own parser adds what its variables and .pypirc say."""
        self._secrets = {urlsplit(it.partition("=")[2]).password for it in (*arguments, f"={index_url}") if "://" in it}
        Settings.register_argparse_arguments(parser := argparse.ArgumentParser())
        with self._errors("choose the repository"):
            self._settings = Settings.from_argparse(parser.parse_args([*arguments, "--disable-progress-bar"]))
        self._url = str(self._settings.repository_config["repository"])
        self._secrets |= {self._settings.auth.input.password, self._settings.repository_config.get("password")}
        base = self._url.rstrip("/") + "/"
        self.is_pypi = base in _PYPI_INDEXES
        self._index = (index_url or f"{_PYPI_INDEXES.get(base, base)}simple").rstrip("/") + "/"
        self._session = utils.make_requests_session()
        self._session.verify, self._session.cert = self._settings.cacert or True, self._settings.client_cert

    def __str__(self) -> str:
        return utils.sanitize_url(self._url)

    def compare(self, project: str, files: Sequence[Path]) -> dict[Path, bool]:
        """Those that the index has already, and whether with the same bytes."""
        with self._errors(f"read the index {utils.sanitize_url(self._index)}"):
            links = {link.filename.lower(): link for link in self._links(project)}
            return {it: self._is_same(links[it.name.lower()], it) for it in files if it.name.lower() in links}

    def upload(self, file: Path) -> None:
        with self._errors(f"upload {file.name} to {self}"):
            self._credentials()
            with redirect_stdout(io.StringIO()):
                upload(self._settings, [str(file)])

    def _credentials(self) -> tuple[str, str]:
        """The first call may ask at the terminal."""
        user, password = self._settings.username, self._settings.password
        self._secrets.add(password)
        return user or "", password or ""

    def _links(self, project: str) -> list[unearth.Link]:
        url = f"{self._index}{project}/"
        for _ in range(_MOST_REDIRECTS):
            response = self._get(url, allow_redirects=False)
            if not response.is_redirect:
                break
            url = urljoin(url, response.headers["Location"])
            # pypiserver and others send whoever asks for an unknown project on to PyPI, whose files are not theirs.
            if urlsplit(url).hostname != urlsplit(self._index).hostname:
                return []
        if response.status_code == requests.codes.not_found:
            return []
        response.raise_for_status()
        kind = response.headers.get("Content-Type", "")
        page = collector.IndexPage(unearth.Link(url), response.content, response.encoding, kind)
        return list((collector.parse_json_response if "json" in kind else collector.parse_html_page)(page))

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
        error: TruewheelError
        try:
            yield
            return
        except requests.HTTPError as caught:
            response = cast(requests.Response, caught.response)
            status = response.status_code
            hints = {
                401: "give credentials as for twine: TWINE_USERNAME and TWINE_PASSWORD, .pypirc or the keyring",
                403: "check the credentials, and that they may write this project",
                409: "it has the file already, which its index does not show; give the right --index-url",
            }
            message = f"cannot {action}: the server answers {status} {response.reason}"
            error = (MachineError if status >= 500 else JobError)(message, hint=hints.get(status, ""))
        except requests.RequestException as caught:
            error = MachineError(f"cannot {action}", excerpt=str(caught), hint="check the address and the network")
        except (exceptions.TwineException, ValueError) as caught:
            error = SettingsError(f"cannot {action}: {caught}")
        except EOFError:
            error = SettingsError(
                f"cannot {action}: there are no credentials", hint="set TWINE_USERNAME and TWINE_PASSWORD"
            )
        for secret in (form for it in self._secrets if it for form in (it, unquote(it))):
            error.message, error.excerpt = error.message.replace(secret, "***"), error.excerpt.replace(secret, "***")
        raise error from None
