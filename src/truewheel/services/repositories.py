"""The pins of git repositories: the branches and tags that each had, and any other commit that was asked for.

Git does not tell a server which commit it will check out, so a build is shown the pinned refs and no others. Objects
are fetched by their ids, and only as deep as the build asks.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial

import msgspec

from truewheel.errors import JobError, LockError
from truewheel.fetch.downloads import NEW_BYTES, Downloader
from truewheel.fetch.fetcher import FetchError
from truewheel.fetch.repositories import OBJECT_ID, GitFetcher, Objects
from truewheel.files import digest
from truewheel.guest.protocol import GIT_GREETING, GitRefs
from truewheel.limits import MOST_REFS
from truewheel.locks.model import VERSION, Served, ServedPin
from truewheel.sandbox.answers import Answer
from truewheel.services.addresses import Addresses, Unavailable, file_name
from truewheel.services.cargo_files import CargoFiles
from truewheel.services.model import Replay, Scope

_HEAD, _DEFAULT, _PEELED = "HEAD", "default-branch", "^{}"
_ID = re.compile(OBJECT_ID)
# How git and cargo say that they lack a ref or a commit.
_LACKS = re.compile(
    r"(?:Remote branch|Could not find remote branch|couldn't find remote ref|pathspec|invalid reference:"
    r"|ambiguous argument|reference is not a tree:|unable to read tree|Could not parse object|bad object"
    r"|[Nn]ot a valid object name:?|revspec|no match for id)"
    r" ['(]?(?:refs/(?:remotes/|heads/|tags/)?)?(?:origin/)?([\w./+@-]*\w)"
)


class Repositories(Addresses):
    service = "git"
    suffix = GIT_GREETING

    def __init__(self, scope: Scope, downloader: Downloader) -> None:
        super().__init__(scope, downloader)
        self._git = GitFetcher(downloader)
        self._cargo_files = CargoFiles(scope.source.folder)
        # The tips of pinned branches that their servers no longer have.
        self._gone: set[tuple[str, str]] = set()

    def refs(self, url: str) -> Answer:
        pins = self._pinned(url)
        head = next((pin.version for pin in pins if pin.name == _DEFAULT), "")
        ids = {name: it for name, it in _ids(pins).items() if (url, it) not in self._gone}
        # cargo fetches a branch, and then seeks its lock's commit there. That may be newer than the pins.
        for name, (commit, *others) in self._cargo_files.commits(url).items():
            if name and not others:
                ids |= dict.fromkeys({name, head} - {""} if name == _HEAD else [name], commit)
        return Answer(msgspec.json.encode(GitRefs(ids=ids, head=head)))

    def objects(self, url: str, depth: int, wanted: Collection[str]) -> Answer:
        """`wanted` has ids, and perhaps "refs" for all of those."""
        refs, ids = _ids(self._pinned(url)), set(filter(_ID.fullmatch, wanted))
        others = ids - set(refs.values())
        new = {it for it in others if not self.pins.served(self.service, f"{digest(url)} {it}")}
        declared = {it for commits in self._cargo_files.commits(url).values() for it in commits}
        for commit in new - declared:
            self.pins.check_may_pin(f"the commit {commit} of {url}")
        # Git expects the tags of the commits that it gets.
        ids |= {refs.get(name.removesuffix(_PEELED), it) for name, it in refs.items() if it in ids}
        if "refs" in wanted or (not depth and ids != others):
            ids |= _tips(refs)
        if not ids:
            return Answer(status=404)
        objects = self._fetch(url, refs, ids, depth, new)
        if gone := {(url, it) for it in objects.missing} - self._gone:
            self._gone |= gone
            raise Replay(f"{url} no longer has one of its pinned branches")
        for commit in others:
            pin = ServedPin(digest(url), commit, file_name(url))
            record = Served(VERSION, self.service, f"{digest(url)} {commit}", (pin,), is_declared=commit in declared)
            self.used[f"{url} {commit}"] = record
        return Answer(objects.archive)

    def review(self, output: str) -> None:
        """After a failure. The build may now want a tag or a commit that is newer than the pins."""
        repositories = {url: _ids(record.pins) for url, record in self.used.items() if record.scope == digest(url)}
        fetched = [pin.version for url, it in self.used.items() if url not in repositories for pin in it.pins]
        for name in dict.fromkeys(_LACKS.findall(output)[-10:]):
            is_known = any(it.startswith(name) for it in fetched)
            for url, refs in repositories.items():
                if refs and not is_known and not _named(refs, name) and (record := self._newer(url, refs, name)):
                    self._records[url] = record
                    raise Replay(f"a command needs {name} of {url}, which is newer than its pins")

    def _newer(self, url: str, refs: Mapping[str, str], name: str) -> Served | None:
        known = self.pins.served(self.service, digest(url))
        if self.used[url] in known[:-1]:
            return known[-1]
        self.pins.check_may_pin(f"{name} of {url}")
        self._downloader.visited.clear()
        try:
            today = self._git.resolve(url)
            # A tag that has moved stays as it was pinned.
            tags = {ref: it for ref, it in refs.items() if ref.startswith("refs/tags/")}
            usual = {ref: it for ref, it in _usual(today["ids"]).items() if ref.removesuffix(_PEELED) not in tags}
            ids = {**_named(today["ids"], name), **{it: refs[it] for it in refs.keys() - _usual(refs)}, **usual, **tags}
            if ids == refs or not (_named(ids, name) or self._has_commit(url, ids, name)):
                return None
        except FetchError:
            return None
        return self._share(url, _pins(url, ids, today["head"]))

    def _has_commit(self, url: str, refs: Mapping[str, str], name: str) -> bool:
        return bool(re.fullmatch("[0-9a-f]{4,}", name)) and self._fetch(url, refs, _tips(refs), 0).has_commit(name)

    def _resolve(self, url: str) -> list[ServedPin]:
        today = self._git.resolve(url)
        return _pins(url, _usual(today["ids"]), today["head"])

    def _fetch(
        self, url: str, refs: Mapping[str, str], ids: set[str], depth: int, new: Collection[str] = ()
    ) -> Objects:
        return self._git.fetch(url, ids, depth, partial(_check_missing, url, refs, new))


def _check_missing(url: str, refs: Mapping[str, str], new: Collection[str], missing: set[str]) -> None:
    """Branches come and go. A build that needs one fails without it, but a missing tag may only alter a version."""
    for commit in sorted(missing):
        names = [name for name, it in refs.items() if it == commit]
        if commit in new:
            raise Unavailable(f"has no commit {commit}")
        if not names or not all(name.startswith("refs/heads/") for name in names):
            what = f"{commit}, which is pinned" + (f" for {' and '.join(names)}" if names else "")
            raise LockError(f"{url} no longer has {what}", hint=f"its history was rewritten. {NEW_BYTES}")


def _pins(url: str, ids: Mapping[str, str], head: str) -> list[ServedPin]:
    if len(ids) > MOST_REFS:
        raise JobError(f"{url} has more than {MOST_REFS:,} branches and tags, which is the limit")
    refs = (ServedPin(name, it) for name, it in sorted(ids.items()))
    return [ServedPin(digest(url), file=file_name(url)), ServedPin(_DEFAULT, head), *refs]


def _ids(pins: Iterable[ServedPin]) -> dict[str, str]:
    return {
        pin.name: pin.version for pin in pins if pin.name.startswith((_HEAD, "refs/")) and _ID.fullmatch(pin.version)
    }


def _usual(refs: Mapping[str, str]) -> dict[str, str]:
    """Those that a clone takes. A forge has one more for each pull request."""
    return {name: it for name, it in refs.items() if name == _HEAD or name.startswith(("refs/heads/", "refs/tags/"))}


def _tips(refs: Mapping[str, str]) -> set[str]:
    return {it for name, it in refs.items() if not name.endswith(_PEELED)}


def _named(refs: Mapping[str, str], name: str) -> dict[str, str]:
    return {ref: refs[ref] for kind in ("", "heads/", "tags/") if (ref := f"refs/{kind}{name}") in refs}
