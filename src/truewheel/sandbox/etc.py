"""The /etc that a sandbox is given afresh for each call."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from truewheel.guest import paths
from truewheel.sandbox.interface import HOSTNAME

# Those that the tests of networking libraries look up.
_SERVICES = {"echo": 7, "daytime": 13, "ftp": 21, "ssh": 22, "smtp": 25, "domain": 53, "http": 80, "https": 443}
# The host may need long for an answer, and has tried again itself.
_CARGO = f"""\
source.crates-io.replace-with = "truewheel"
source.truewheel.registry = "sparse+{paths.RELAY}/cargo/"
http = {{ timeout = 3600, multiplexing = false }}
net = {{ git-fetch-with-cli = true, retry = 0 }}
"""


def write_etc(
    folder: Path,
    user: int,
    group: int,
    preloads: Sequence[str],
    more: Iterable[tuple[str, str]] = (),
    *,
    has_host: bool = True,
) -> None:
    files = {
        "passwd": f"builder:x:{user}:{group}::{paths.HOME}:/bin/sh\n",
        "group": f"builder:x:{group}:\n",
        "hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
        "hostname": f"{HOSTNAME}\n",
        "resolv.conf": "",
        "nsswitch.conf": "".join(
            f"{database}: files\n" for database in ("passwd", "group", "hosts", "services", "protocols")
        ),
        "services": "".join(f"{name} {port}/{kind}\n" for name, port in _SERVICES.items() for kind in ("tcp", "udp")),
        "protocols": "ip 0 IP\nicmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\nipv6 41 IPv6\n",
        "cargo/config.toml": _CARGO if has_host else "",
        **dict(more),
    }
    if preloads:
        # By their bare names, so that each loader finds the build for its own machine.
        files["ld.so.preload"] = "".join(f"{name}\n" for name in preloads)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
