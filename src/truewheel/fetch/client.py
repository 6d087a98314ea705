"""The one HTTP client, and its policy for trying again. Its errors name a host, and never a whole address."""

import io
import os
import shutil
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import partial
from http.client import responses
from itertools import count
from pathlib import Path
from typing import IO
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx2
from httpx2 import URL

from truewheel import __version__
from truewheel.errors import SettingsError
from truewheel.fetch.config import Config
from truewheel.fetch.credentials import Credentials
from truewheel.fetch.fetcher import FetchError, NotFound, Refused, Unreachable
from truewheel.observer import Observer

_ATTEMPTS = 3
# A server that limits the rate of requests works, and only asks for patience.
_ATTEMPTS_WHEN_LIMITED = 6
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 120
_MOST_REDIRECTS = 20
_CREDENTIALS_HINT = "give credentials in the address, in ~/.netrc or in the keyring"
_REFUSALS = {
    401: f"{_CREDENTIALS_HINT}. UV_INDEX_<NAME>_PASSWORD needs the index in UV_INDEX=<name>=<address> or your uv.toml",
    403: f"{_CREDENTIALS_HINT}. If an index answers so for what it lacks, list it in uv.toml with ignore-error-codes",
    407: "give the proxy's credentials in its address",
    429: "the server limits the rate of requests; try again later",
}


@dataclass(frozen=True)
class Request:
    url: str
    # What a failure's message says cannot be done, and what to check then.
    purpose: str
    hint: str
    headers: Mapping[str, str] | None = None
    method: str = "GET"
    # It is told the bytes so far, and all that are expected.
    progress: Callable[[int, int], object] = lambda _done, _total: None
    body: bytes | None = None
    # It is told each address before that is asked, redirects included, and may raise.
    visit: Callable[[str], object] = lambda _url: None


@dataclass(frozen=True)
class Response:
    # After any redirects.
    url: str
    status: int
    headers: httpx2.Headers


class _Again(Exception):
    def __init__(self, error: FetchError, attempts: int = _ATTEMPTS, pause: float = 0) -> None:
        self.error, self.attempts, self.pause = error, attempts, pause


class Client:
    def __init__(
        self, config: Config, observer: Observer, projects: Iterable[str] = (), *, is_anonymous: bool = False
    ) -> None:
        """`projects` are the addresses that a project names. An anonymous client sends no password and no cookie."""
        self._is_anonymous = is_anonymous
        self._config = config
        self._observer = observer
        users = [*(index.url for index in config.indexes), config.conda_mirror]
        self._credentials = Credentials(map(_parse, users), map(_parse, projects), config.keyring_provider)
        self._pools: dict[tuple[str, bool], httpx2.Client] = {}
        self._tokens: dict[tuple[str, bytes], str] = {}
        self._lock = threading.Lock()

    def authorize(self, url: str, token: str) -> None:
        """The server of this address, and no other, gets the token as its `Authorization`."""
        self._tokens[_parse(url).scheme, _parse(url).netloc] = token

    def read(self, request: Request) -> tuple[Response, bytes]:
        return self.download(request, body := io.BytesIO()), body.getvalue()

    def download(self, request: Request, file: IO[bytes]) -> Response:
        for attempt in count(1):
            file.seek(0)
            file.truncate()
            try:
                return self._observer.token.wait_for(partial(self._attempt, request, file))
            except _Again as again:
                if attempt >= again.attempts or again.pause > _LONGEST_PAUSE:
                    again.error.message += f" (attempt {attempt} of {again.attempts})"
                    raise again.error from None
                with self._observer.token.stopping((stopped := threading.Event()).set):
                    stopped.wait(max(again.pause, _FIRST_PAUSE * 2 ** (attempt - 1)))
        raise AssertionError

    def _attempt(self, request: Request, file: IO[bytes]) -> Response:
        request.visit(str(url := _parse(request.url)))
        if url.scheme == "file":
            return _copy(request, Path(url.path), file)
        # Each hop has its own proxy, trust and credentials, so httpx cannot be left to follow redirects.
        for _ in range(_MOST_REDIRECTS):
            login = "" if self._is_anonymous else self._login(url)
            try:
                answer = self._exchange(request, url, login, file)
            except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as error:
                raise _broken(request, url, error) from None
            if answer.next_request:
                request.visit(str(url := answer.next_request.url))
                continue
            if answer.status_code == 401 and not self._is_anonymous:
                self._credentials.ask_keyring(url)
                if login != self._login(url):
                    continue
            if answer.is_error:
                raise _failure(request, url, answer)
            return Response(str(url), answer.status_code, answer.headers)
        raise Unreachable(f"cannot {request.purpose}: {_host(url)} redirects without end", hint=request.hint)

    def _login(self, url: URL) -> str:
        return self._tokens.get((url.scheme, url.netloc)) or self._credentials.header(url)

    def _exchange(self, request: Request, url: URL, login: str, file: IO[bytes]) -> httpx2.Response:
        # Some servers call a .tar.gz encoded, and unpacking it would change its hash.
        headers = {
            "Accept-Encoding": "identity",
            **(request.headers or {}),
            **({"Authorization": login} if login else {}),
        }
        pool = self._pool(url)
        if self._is_anonymous:
            pool.cookies.clear()
        with pool.stream(request.method, url.copy_with(userinfo=b""), headers=headers, content=request.body) as answer:
            if answer.is_success:
                request.progress(0, total := int(answer.headers.get("Content-Length", 0)))
                is_raw = headers["Accept-Encoding"] == "identity" and url.path.endswith(".gz")
                for chunk in answer.iter_raw(1 << 18) if is_raw else answer.iter_bytes(1 << 18):
                    self._observer.token.check()
                    file.write(chunk)
                    request.progress(file.tell(), total)
        return answer

    def _pool(self, url: URL) -> httpx2.Client:
        config = self._config
        proxy = "" if proxy_bypass_environment(_host(url), config.proxies) else config.proxies.get(url.scheme, "")
        is_trusted = not {"*", url.host, f"{url.host}:{url.port or 443}", f"[{url.host}]"}.isdisjoint(
            config.trusted_hosts
        )
        with self._lock:
            if (proxy, is_trusted) not in self._pools:
                try:
                    self._pools[proxy, is_trusted] = httpx2.Client(
                        verify=self._tls(is_trusted),
                        proxy=(proxy if "://" in proxy else f"http://{proxy}") if proxy else None,
                        timeout=config.seconds_of_silence,
                        headers={"User-Agent": f"truewheel/{__version__}"},
                    )
                except (ImportError, ValueError, httpx2.InvalidURL) as error:
                    cause = error if isinstance(error, ImportError) else "its address is not valid"
                    raise SettingsError(f"the proxy cannot be used: {cause}") from None
            return self._pools[proxy, is_trusted]

    def _tls(self, is_trusted: bool) -> ssl.SSLContext:
        """A bundle adds to the system's authorities, since one for a private index must not cut off conda-forge."""
        context, path = httpx2.create_ssl_context(verify=not is_trusted, trust_env=False), ""
        try:
            for path in self._config.ca_bundles:
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path, None)))
            if path := self._config.client_certificate:
                context.load_cert_chain(path)
        except OSError as error:
            raise SettingsError(f"the certificates in {path} cannot be read: {error.strerror}") from None
        return context


def _parse(url: str) -> URL:
    try:
        return URL(url)
    except httpx2.InvalidURL:
        hint = "write any of / ? # @ in a password with a percent sign, as in %2F"
        raise SettingsError(f"{url} is not a valid address", hint=hint) from None


def _host(url: URL) -> str:
    return url.netloc.decode()


def _copy(request: Request, path: Path, file: IO[bytes]) -> Response:
    if not path.is_file():
        raise NotFound(f"cannot {request.purpose}: there is no file {path}", hint=request.hint, status=404)
    with path.open("rb") as source:
        shutil.copyfileobj(source, file)
    return Response(request.url, 200, httpx2.Headers())


def _broken(request: Request, url: URL, error: BaseException) -> Exception:
    through = "the proxy for " if isinstance(error, httpx2.ProxyError) else ""
    message = f"cannot {request.purpose}: {through}{_host(url)}: {str(error) or type(error).__name__}"
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return Unreachable(message, hint="name the bundle that holds its authority in SSL_CERT_FILE or PIP_CERT")
    return _Again(Unreachable(message, hint=request.hint))


def _failure(request: Request, url: URL, answer: httpx2.Response) -> Exception:
    status = answer.status_code
    message = f"cannot {request.purpose}: {_host(url)} answers {status} {responses.get(status, '')}".rstrip()
    kind = Refused if status in _REFUSALS else NotFound if status in (404, 410) else Unreachable
    error = kind(message, hint=_REFUSALS.get(status, request.hint), status=status)
    if answer.is_server_error or status in (408, 429):
        attempts = _ATTEMPTS_WHEN_LIMITED if status == 429 else _ATTEMPTS
        return _Again(error, attempts, _seconds_until(answer.headers.get("Retry-After", "")))
    return error


def _seconds_until(retry_after: str) -> float:
    with suppress(ValueError):
        return (
            int(retry_after) if retry_after.isdigit() else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    return 0
