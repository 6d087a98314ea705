"""What the machine's apt has been told of Debian's archive."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

# Other archives have a component "main" too, but suites of their own.
_SUITE = re.compile(r"(old)*stable|testing|unstable|sid|buster|bullseye|bookworm|trixie|forky|duke")


def read_archives() -> list[str]:
    lines = _ask("apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(COMPONENT) $(REPO_URI)")
    rows = (line.split(" ", 2) for line in lines)
    named = dict.fromkeys(row[2] for row in rows if len(row) == 3 and _SUITE.fullmatch(row[0]) and row[1] == "main")
    return [address for uri in named for address in _addresses(uri)]


def read_proxies() -> dict[str, str]:
    """By scheme."""
    found = (
        re.fullmatch(r'Acquire::(https?)::Proxy "(\w+://.*)";', it, re.IGNORECASE) for it in _ask("apt-config", "dump")
    )
    return {match[1].lower(): match[2] for match in found if match}


def _addresses(uri: str) -> list[str]:
    """Debian's images for clouds name a file that lists mirrors."""
    if uri.startswith("mirror+file:"):
        with suppress(OSError):
            return re.findall(r"(?m)^https?://\S+", Path(uri.partition(":")[2].rstrip("/")).read_text())
    return [uri] if uri.startswith(("http:", "https:", "file:")) else []


def _ask(*argv: str) -> list[str]:
    """Most systems have no apt."""
    with suppress(OSError):
        return subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout.splitlines()
    return []
