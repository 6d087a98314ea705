"""Where this copy of truewheel came from, as something that a pipeline can install.

The name on the public index is not truewheel's, so a requirement without an address would run a stranger's code.
"""

import os
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from truewheel.errors import SettingsError
from truewheel.files import sha256_of
from truewheel.redaction import redact
from truewheel.source import git

_ADVICE = """set 'install' in the matrix, as in install = "truewheel @ git+https://host/truewheel@commit\""""


@dataclass(frozen=True)
class Origin:
    # The argument of `pip install`.
    requirement: str
    note: str = ""


class _Vcs(msgspec.Struct):
    vcs: str
    commit_id: str


class _Archive(msgspec.Struct):
    hashes: dict[str, str] = {}
    hash: str = ""


class _DirectUrl(msgspec.Struct):
    """PEP 610."""

    url: str
    subdirectory: str = ""
    vcs_info: _Vcs | None = None
    archive_info: _Archive | None = None


def own_origin() -> Origin:
    """The current folder is the top of the repository that the pipeline is for."""
    try:
        record = metadata.distribution("truewheel").read_text("direct_url.json") or ""
        installed = msgspec.json.decode(record, type=_DirectUrl)
    except (metadata.PackageNotFoundError, msgspec.DecodeError):
        raise _refusal("nothing records where it was installed from") from None
    if installed.vcs_info:
        return _at(f"{installed.vcs_info.vcs}+{installed.url}", installed.vcs_info.commit_id, installed.subdirectory)
    if urlsplit(installed.url).scheme == "file":
        return _of_path(Path(unquote(urlsplit(installed.url).path), installed.subdirectory).resolve(), installed)
    return _of_archive(installed)


def _of_path(path: Path, installed: _DirectUrl) -> Origin:
    mark = path / "pyproject.toml" if path.is_dir() else path
    root = git.find_root(mark.parent) if mark.is_file() else None
    is_tracked = bool(root) and git.is_tracked(mark)
    here = git.find_root(Path.cwd())
    if root and here and is_tracked and here in (root, _superproject(root)):
        # The commit that a runner checks out pins it.
        return Origin(os.path.join(".", os.path.relpath(path)).removesuffix("/."))
    if installed.archive_info:
        return _of_archive(installed, sha256_of(path) if path.is_file() else "")
    if not path.is_dir():
        raise _refusal(f"it was installed from {path}, which is gone")
    if not root or not is_tracked:
        return _at(path.as_uri())
    commit, below = git.run(root, "rev-parse", "HEAD"), "/".join(path.relative_to(root).parts)
    return _at(f"git+{_remote_with(root, commit) or root.as_uri()}", commit, below)


def _superproject(root: Path) -> Path | None:
    found = git.run(root, "rev-parse", "--show-superproject-working-tree")
    return Path(found) if found else None


def _remote_with(root: Path, commit: str) -> str:
    for remote in git.run(root, "remote").split():
        if git.run(root, "for-each-ref", "--count=1", f"--contains={commit}", f"refs/remotes/{remote}"):
            # pip does not take git's short form, user@host:path.
            address = re.sub(r"^([^/:]+):(?!//)/?", r"ssh://\1/", git.run(root, "config", f"remote.{remote}.url"))
            if "://" in address:
                return address
    return ""


def _of_archive(installed: _DirectUrl, found: str = "") -> Origin:
    info = installed.archive_info or _Archive()
    stated = re.search(r"sha256=(\w+)", f"{info.hash} {urlsplit(installed.url).fragment}")
    if not (sha256 := info.hashes.get("sha256") or (stated[1] if stated else found)):
        raise _refusal("the archive that it was installed from has no recorded SHA-256")
    return _at(installed.url, subdirectory=installed.subdirectory, sha256=sha256)


def _at(address: str, commit: str = "", subdirectory: str = "", sha256: str = "") -> Origin:
    parts = urlsplit(address)
    user = f"{parts.username}@" if parts.scheme.endswith("ssh") and parts.username else ""
    url = f"{parts.scheme}://{user}{parts.netloc.rpartition('@')[2]}{parts.path}"
    if parts.query or holds_secret(url):
        raise _refusal(f"the address that it was installed from, {redact(address)}, may hold a token")
    fragment = "&".join(f"{key}={it}" for key, it in (("sha256", sha256), ("subdirectory", subdirectory)) if it)
    requirement = f"truewheel @ {url}{f'@{commit}' if commit else ''}{f'#{fragment}' if fragment else ''}"
    if not parts.scheme.endswith("file"):
        return Origin(requirement)
    note = f"the pipeline installs truewheel from {unquote(parts.path)}, which its runners must have; or {_ADVICE}"
    return Origin(requirement, note)


def holds_secret(requirement: str) -> bool:
    """A revision, the user of an SSH address and a path of this machine are none."""
    rest = re.sub(r"(?<=ssh://)\w+@|file://\S*", "", requirement)
    rest = re.sub(r"(://[^/\s]+/[^@\s?]*)@[^\s?@]+$", r"\1", rest)
    rest = re.sub(r"(?<=/archive/)[0-9a-f]{40}(?=\.)", "1", rest)
    return redact(rest) != rest


def _refusal(reason: str) -> SettingsError:
    return SettingsError(f"a pipeline cannot install this truewheel: {reason}", hint=_ADVICE)
