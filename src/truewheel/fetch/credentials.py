"""Which of the user's credentials a server gets. Each goes only to the host that the user gave it for."""

import base64
import netrc
import os
import subprocess
import threading
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from httpx2 import URL


class Credentials:
    def __init__(self, users: Iterable[URL], projects: Iterable[URL], keyring_provider: str) -> None:
        """The addresses that the user has named, and those that only a project has."""
        self._users = list(users)
        self._addresses = [*self._users, *projects]
        self._provider = keyring_provider
        self._from_keyring: dict[bytes, str] = {}
        self._lock = threading.Lock()

    def header(self, url: URL) -> str:
        """The value of `Authorization`, if there is one."""
        given = url if url.userinfo else self._nearest(url, [it for it in self._addresses if it.userinfo])
        if given and given.password:
            return _basic(given.username, given.password)
        user = given.username if given else ""
        stored = self._may_have_stored(url) and (self._netrc(url, user) or _uv_login(url))
        return self._from_keyring.get(url.netloc) or stored or (_basic(user, "") if user else "")

    def ask_keyring(self, url: URL) -> None:
        """Only after a refusal, as pip does, since a keyring may be slow or may prompt."""
        with self._lock:
            if self._provider != "disabled" and self._may_have_stored(url) and url.netloc not in self._from_keyring:
                from unearth.auth import get_keyring_auth

                ask = _keyring_program if self._provider == "subprocess" else get_keyring_auth
                index = self._nearest(url, self._addresses) or url
                page = str(index.copy_with(userinfo=b"")).rstrip("/")
                services = (f"{page}/", page, url.netloc.decode())
                found = next(filter(None, (ask(it, index.username or None) for it in services)), None)
                self._from_keyring[url.netloc] = _basic(*found) if found else ""

    def _nearest(self, url: URL, addresses: list[URL]) -> URL | None:
        same_server = (it for it in addresses if (it.scheme, it.netloc) == (url.scheme, url.netloc))
        return max(same_server, key=lambda it: len(os.path.commonpath([it.path, url.path])), default=None)

    def _is_users(self, url: URL) -> bool:
        return any((it.scheme, it.host) == (url.scheme, url.host) for it in self._users)

    def _may_have_stored(self, url: URL) -> bool:
        """A project must not get a password sent in clear by naming its host."""
        return url.scheme == "https" or self._is_users(url)

    def _netrc(self, url: URL, user: str) -> str:
        # pip and uv, too, pass over a file that they cannot read.
        with suppress(OSError, ValueError, netrc.NetrcParseError):
            hosts = netrc.netrc(os.path.expanduser(os.environ.get("NETRC") or "~/.netrc")).hosts
            entry = hosts.get(url.host) or (hosts.get("default") if self._is_users(url) else None)
            if entry and user in ("", entry[0]):
                return _basic(entry[0], entry[2] or "")
        return ""


def _keyring_program(service: str, user: str | None) -> tuple[str, str] | None:
    """It may have backends that truewheel's own environment lacks."""
    argv = ["keyring", "get", service, user or "--mode=creds"]
    lines = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout.splitlines()
    return (user or lines[0], lines[-1]) if lines else None


def _uv_login(url: URL) -> str:
    """What `uv auth login` has stored."""
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    file = Path(os.environ.get("UV_CREDENTIALS_DIR") or f"{data}/uv/credentials", "credentials.toml")
    try:
        entries = tomllib.loads(file.read_text(encoding="utf-8")).get("credential", [])
    except (OSError, ValueError):
        return ""
    for entry in sorted(entries, key=lambda it: -len(it["service"])):
        service = URL(entry["service"])
        if (service.scheme, service.netloc) == (url.scheme, url.netloc) and url.path.startswith(service.path):
            token = entry.get("token")
            return f"Bearer {token}" if token else _basic(entry.get("username", ""), entry.get("password", ""))
    return ""


def _basic(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
