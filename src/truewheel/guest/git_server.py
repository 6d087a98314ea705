"""The proxy's part for git: a smart server of the refs and objects that the host has pinned."""

import json
import re
import subprocess
import tempfile
from functools import cache
from typing import IO

from . import paths, protocol, relay

_CAPABILITIES = (
    "multi_ack_detailed no-done thin-pack side-band side-band-64k ofs-delta shallow deepen-since deepen-relative "
    "no-progress include-tag allow-tip-sha1-in-want allow-reachable-sha1-in-want"
)
# What `git fetch --unshallow` asks for.
_INFINITE = 2**31 - 1
# More would not fit in an ask.
_MOST_NAMED = 16


class Refused(Exception):
    """The host has written why to the log."""


def advertise(url: str, out: IO[bytes]) -> None:
    refs = _refs(url)
    # What a tag points to must come right after it.
    names = sorted(refs["ids"], key=lambda name: name.split("^"))
    lines = [f"{refs['ids'][name]} {name}" for name in names] or [f"{'0' * 40} capabilities^{{}}"]
    kind = "sha256" if lines[0].index(" ") == 64 else "sha1"
    lines[0] += f"\0{_CAPABILITIES} object-format={kind}" + (f" symref=HEAD:{refs['head']}" if refs["head"] else "")
    out.write(_packet("# service=git-upload-pack") + b"0000" + b"".join(map(_packet, lines)) + b"0000")


def upload(url: str, request: bytes, out: IO[bytes]) -> None:
    text = request.decode(errors="replace")
    # Before a long request, git sends an empty one.
    if not (wanted := set(re.findall(r"want ([0-9a-f]{64}|[0-9a-f]{40})", text))):
        return
    if len(wanted) > _MOST_NAMED:
        wanted = wanted - set(_refs(url)["ids"].values()) | {"refs"}
    deepen = re.search(r"deepen (\d+)(?:\n|0000)", text)
    depth = int(deepen[1]) % _INFINITE if deepen and "deepen-relative\n" not in text else 0
    folder = _repository(url, f"{depth}/{','.join(sorted(wanted))}")
    argv = ["git", "-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack", "--stateless-rpc", folder]
    subprocess.run(argv, input=request, stdout=out, env={"PATH": f"/usr/bin:{paths.LOCAL}/bin"})


def _refs(url: str) -> protocol.GitRefs:
    with relay.ask("download", f"refs/{url}") as (head, body):
        if head["status"] != 200:
            raise Refused
        refs: protocol.GitRefs = json.load(body)
    return refs


@cache
def _repository(url: str, wanted: str) -> str:
    with relay.ask("download", f"objects/{wanted}/{url}") as (head, body):
        if head["status"] != 200:
            raise Refused
        subprocess.run(["tar", "-xo", "-C", folder := tempfile.mkdtemp(dir=paths.CALL)], stdin=body, check=True)
    return folder


def _packet(line: str) -> bytes:
    data = f"{line}\n".encode()
    return b"%04x%s" % (len(data) + 4, data)
