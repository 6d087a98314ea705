"""The hosts that a build's downloads may come from, and the addresses on them."""

import json
import re
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from truewheel.errors import SettingsError

_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]")


def parse_host(text: str) -> str:
    """An entry of `download-hosts`, as `HOST` or `HOST:PORT`."""
    try:
        url = text if "://" in text else f"https://{text}"
        (name, _), parts = endpoint(url), urlsplit(url)
    except ValueError:
        hint = 'give each host\'s whole name, with an optional port, as in "example.org" or "localhost:8000"'
        raise SettingsError(f"'{text.rpartition('@')[2]}' is not a host", hint=hint) from None
    host = f"{name}:{parts.port}" if parts.port else name
    if parts.path.strip("/") or parts.query or "@" in parts.netloc:
        raise SettingsError(f"{url} is more than a host", hint=f'write "{host}", which allows every file on it')
    return host


def endpoint(url: str) -> tuple[str, int]:
    """Its host and port. It raises `ValueError` unless this is an address of HTTP or HTTPS."""
    parts = urlsplit(url)
    name = (parts.hostname or "").removesuffix(".").encode("idna").decode()
    if (
        parts.scheme not in _PORTS
        or parts.port == 0
        or not _NAME.fullmatch(name := f"[{name}]" if ":" in name else name)
    ):
        raise ValueError("not an address of HTTP")
    return name, parts.port or _PORTS[parts.scheme]


def host_of(url: str) -> str:
    """The narrowest usual entry that allows it."""
    name, port = endpoint(url)
    return name if port == _PORTS[urlsplit(url).scheme] else f"{name}:{port}"


def plain_address(url: str) -> str:
    """One spelling for all that mean the same request, without any user or password."""
    parts = urlsplit(url)
    return parts._replace(netloc=host_of(url), path=parts.path or "/", fragment="").geturl()


def entries_for(url: str) -> tuple[str, str]:
    """Either allows it."""
    name, port = endpoint(url)
    return name, f"{name}:{port}"


def why_forbidden(url: str, listed: Iterable[str]) -> str:
    """A build can put all that it has read into an address, so it gets this machine's servers or others, never both."""
    if _is_own(name := endpoint(url)[0]):
        return ""
    if own := next((it for it in listed if _is_own(endpoint(f"https://{it}")[0])), None):
        return f"is not asked while 'download-hosts' also has {own}, since the build could pass on what it reads there"
    for address in _addresses(name):
        if address.is_link_local:
            return "is on a link-local address, where clouds keep a machine's credentials"
        if address.is_loopback or address.is_unspecified:
            return "leads to this machine, which 'download-hosts' must name as localhost"
    return ""


def _is_own(name: str) -> bool:
    return bool(re.fullmatch(r"(.+\.)?localhost|127(\.\d+){3}|\[::1\]", name))


def _addresses(name: str) -> list[IPv4Address | IPv6Address]:
    try:
        found = [ip_address(it[4][0]) for it in socket.getaddrinfo(name.strip("[]"), None)]
    except OSError:
        # A proxy may know it.
        return []
    return [getattr(it, "ipv4_mapped", None) or it for it in found]


def advise(hosts: Iterable[str], *, is_sdist: bool) -> str:
    """How to list them."""
    place = "a file of your own that --config names" if is_sdist else "[tool.truewheel]"
    line = f"download-hosts = {json.dumps(sorted(set(hosts)))}"
    return f"a sandbox has no network, but truewheel can fetch and pin its downloads. Add to {place}: {line}"
