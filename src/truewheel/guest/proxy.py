"""Leading programs to the sandbox's proxy, which is `server`, and having them trust it."""

import json
import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from . import paths, protocol, relay

_PROXIES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_BUNDLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO")
_ON_LOOPBACK = re.compile(r"(?:localhost|(127(?:\.\d+){3})|\[(::1)\]):(\d+)")

# Those of `download-hosts`.
hosts: list[str] = []
# Where this listens in place of a listed server on the host's loopback.
taken_ports: set[int] = set()


def start() -> None:
    with relay.ask("download", "setup") as (head, body):
        if head["status"] != 200:
            return
        setup: protocol.ProxySetup = json.load(body)
    Path(paths.AUTHORITY).write_text(setup["authority"])
    hosts.extend(setup["hosts"])
    if hosts:
        relay.listen(socket.create_server(paths.DIRECT_ADDRESS))
    # Many programs never use a proxy for the loopback.
    for match in filter(None, map(_ON_LOOPBACK.fullmatch, hosts)):
        address, family = match[1] or match[2] or "127.0.0.1", socket.AF_INET6 if match[2] else socket.AF_INET
        with suppress(OSError):
            relay.listen(socket.create_server((address, int(match[3])), family=family))
            taken_ports.add(int(match[3]))


def through_proxy(env: Mapping[str, str], *, is_sure: bool = False) -> dict[str, str]:
    """Any proxy that the project names is out of reach. Its bundles may be for a server of its own, and still count.

    With `is_sure`, it is what the variables will most likely be once the proxy has started.
    """
    if not (is_sure or os.path.exists(paths.AUTHORITY)):
        return dict(env)
    bundle = paths.AUTHORITY
    if not is_sure and (own := sorted({env[name] for name in _BUNDLES if os.path.isfile(env.get(name, ""))})):
        content = b"\n".join(Path(it).read_bytes() for it in (bundle, *own))
        Path(bundle := f"{bundle}.all").write_bytes(content)
    kept = {name: value for name, value in env.items() if name.lower() not in ("no_proxy", "all_proxy")}
    return kept | dict.fromkeys(_PROXIES, paths.RELAY) | dict.fromkeys(_BUNDLES, bundle)
