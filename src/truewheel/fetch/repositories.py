"""Git repositories at addresses that a build names.

This machine's git reads them through a relay, so it has the downloader's hosts and limits and no credentials. It runs
with none of the user's settings, and checks nothing out.
"""

import os
import re
import tarfile
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import MachineError
from truewheel.fetch.downloads import Downloader
from truewheel.fetch.fetcher import FetchError, NotFound, Unreachable
from truewheel.fetch.relay import Asked, Reply, relaying
from truewheel.files import digest
from truewheel.guest.protocol import GIT_GREETING, GitRefs
from truewheel.processes import run_process

_SETTINGS = (
    # Otherwise a server could name another for git to ask.
    "http.followRedirects=false",
    # The relay takes no request in chunks.
    "http.postBuffer=64m",
    "fetch.unpackLimit=1",
    "gc.auto=0",
    "maintenance.auto=false",
)
_SENT_HEADERS = ("accept", "content-type", "content-encoding", "git-protocol", "user-agent")
OBJECT_ID = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"


@dataclass(frozen=True)
class Objects:
    """An entry of the store."""

    folder: Path

    @property
    def archive(self) -> Path:
        """Of a bare repository, which has a tag for each object that was asked for."""
        return self.folder / "repository.tar"

    @property
    def missing(self) -> set[str]:
        return set((self.folder / "missing").read_text().split())

    def has_commit(self, prefix: str) -> bool:
        return f"\n{prefix}" in f"\n{(self.folder / 'commits').read_text()}"


class GitFetcher:
    def __init__(self, downloader: Downloader) -> None:
        self._downloader = downloader
        self._store = downloader.store

    def resolve(self, url: str) -> GitRefs:
        """All that it has today."""
        with self._store.scratch() as scratch, self._relay(url) as remote:
            listing = self._git(scratch, url, "ls-remote", "--symref", remote)
        head = re.search(r"(?m)^ref: (\S+)\tHEAD$", listing)
        ids = {name: it for it, name in re.findall(rf"(?m)^({OBJECT_ID})\t(\S+)$", listing)}
        return GitRefs(ids=ids, head=head[1] if head else "")

    def fetch(self, url: str, ids: Collection[str], depth: int, check: Callable[[set[str]], object]) -> Objects:
        """These objects with `depth` commits of history, or all of it for 0. `check` may refuse what is missing."""

        def fill(folder: Path) -> None:
            if self._downloader.offline:
                raise MachineError(f"the commits of {url} are not in the store", hint="run once without --offline")
            with self._store.scratch() as scratch:
                found = self._receive(repository := scratch / "repository", url, sorted(ids), depth)
                check(missing := set(ids) - found)
                (folder / "missing").write_text(" ".join(missing))
                # Only what these lead to stays.
                (repository / "packed-refs").write_text("".join(f"{it} refs/tags/{it}\n" for it in sorted(found)))
                self._git(repository, url, "repack", "-adqn")
                self._git(repository, url, "prune")
                (folder / "commits").write_text(self._git(repository, url, "rev-list", "--all"))
                with tarfile.open(Objects(folder).archive, "w") as tar:
                    for name in ("HEAD", "config", "objects", "packed-refs", "refs", "shallow"):
                        with suppress(FileNotFoundError):
                            tar.add(repository / name, name)

        return Objects(self._store.ensure("repositories", digest(url, sorted(ids), depth), fill))

    def _receive(self, repository: Path, url: str, ids: list[str], depth: int) -> set[str]:
        """Returns those that the server has."""

        def fetch(*args: str) -> None:
            repository.mkdir()
            kind = ["--object-format=sha256"] if len(ids[0]) == 64 else []
            self._git(repository, url, "init", "-q", "--bare", "--template=", *kind)
            with self._relay(url) as remote:
                self._git(repository, url, "fetch", "-q", "--no-tags", remote, *args)

        try:
            fetch(*([f"--depth={depth}"] if depth else []), *ids)
        except FetchError:
            # A dumb server knows no depth, an old one gives only what a ref names, and any refuses all if one is gone.
            self._store.remove(repository)
            fetch("+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*")
            self._store.remove(repository / "refs/all")
        if not depth and (repository / "shallow").exists():
            raise Unreachable(f"cannot clone {url}: it has only part of its history", hint="clone it with --depth")
        listing = self._git(repository, url, "cat-file", "--batch-check=%(objectname)", text_in="\n".join(ids))
        return set(listing.splitlines()).intersection(ids)

    @contextmanager
    def _relay(self, url: str) -> Iterator[str]:
        base = url.rstrip("/")

        def answer(asked: Asked) -> Reply:
            nonlocal base
            headers = {name: value for name, value in asked.headers.items() if name in _SENT_HEADERS}
            file = files.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
            is_first = f"/{asked.path}" == GIT_GREETING
            try:
                response = self._downloader.request(f"{base}/{asked.path}", file, headers, asked.body)
            except NotFound:
                if is_first:
                    raise
                # Of a dumb server, git asks for files that may not exist.
                return Reply(file, 404)
            if is_first:
                base = response.url.partition("?")[0].removesuffix("/info/refs")
            return Reply(file, headers={"content-type": response.headers.get("content-type", "text/plain")})

        with self._store.scratch() as scratch, ExitStack() as files, relaying(answer) as remote:
            yield remote

    def _git(self, folder: Path, url: str, *args: str, text_in: str = "") -> str:
        argv = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args]
        env = {
            **{name: os.environ[name] for name in ("PATH", "GIT_EXEC_PATH", "LD_LIBRARY_PATH") if name in os.environ},
            **dict.fromkeys(("HOME", "GIT_DIR"), str(folder)),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOW_PROTOCOL": "http",
        }
        chunks: list[bytes] = []
        with tempfile.TemporaryFile(dir=folder, buffering=0) as stdin:
            stdin.write(text_in.encode())
            stdin.seek(0)
            try:
                token = self._store.observer.token
                status = run_process(argv, token, chunks.append, env=env, cwd=folder, stdin=stdin.fileno())
            except FileNotFoundError:
                raise MachineError(f"cloning {url} needs git on this machine", hint="install git") from None
        output = b"".join(chunks).decode(errors="replace")
        if status:
            said = re.sub(r"http://[\d.:]+/\w+/?", f"{url}/", output.strip()[-1000:])
            raise Unreachable(f"cannot clone {url}: {said}", hint="check that the address is a git repository's")
        return output
