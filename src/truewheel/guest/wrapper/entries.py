"""The compiler cache's entries, for every language.

An entry holds what one call wrote and said. It lists each file, folder and variable that the call looked at, found or
not, and it counts only while all of those are as they were. The build's own Python gets a copy of this file for
Cython, so it imports nothing of the guest's and runs on Python 3.9.
"""

import marshal
import os
import stat
import zlib
from _blake2 import blake2b

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Any

    # A letter of preloads/reads.c and a name. `t` is a file whose date counts, and `c` a folder in which Cython has
    # looked for files of its own version.
    Input = tuple[str, str]

# They tell how many cores there are.
NO_EFFECT = {"CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS", "CARGO_BUILD_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"}
# There are 16.
_BYTES_IN_SHARD = 512 << 20
_LARGE = 1 << 18
_MOST_TRIED = 24
# Another job has just dropped an entry, or it is damaged.
_UNREADABLE = (OSError, ValueError, EOFError, TypeError, zlib.error)


def digest(*facts: object) -> str:
    return blake2b(ascii(facts).encode(), digest_size=16).hexdigest()


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


class States:
    """What inputs are like now. `memos` is a folder in which the calls of one build share digests."""

    def __init__(self, env: "Mapping[str, str]", memos: str = "") -> None:
        self._env, self._memos = env, memos
        self._known: dict[Input, object] = {}

    def of(self, wanted: "Input") -> object:
        if wanted not in self._known:
            kind, name = wanted
            if kind == "v":
                # It may hold a secret.
                self._known[wanted] = digest(self._env.get(name))
            elif kind == "t":
                self._known[wanted] = os.path.exists(name) and int(os.stat(name).st_mtime)
            elif kind == "c":
                self._known[wanted] = os.path.isdir(name) and sorted(it for it in os.listdir(name) if ".cython-" in it)
            else:
                self._known[wanted] = self._of_path(name, kind == "d")
        return self._known[wanted]

    def _of_path(self, path: str, is_listed: bool) -> object:
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                return os.readlink(path), os.path.exists(path) and self._of_path(os.path.realpath(path), is_listed)
        except OSError:
            return None
        if stat.S_ISDIR(status.st_mode):
            return sorted((it.name, it.is_dir()) for it in os.scandir(path)) if is_listed else "folder"
        if not stat.S_ISREG(status.st_mode):
            return "special"
        if status.st_size < _LARGE or not self._memos:
            return blake2b(read(path), digest_size=20).digest()
        memo = f"{self._memos}/{status.st_dev}-{status.st_ino}-{status.st_size}-{status.st_ctime_ns}.digest"
        if not os.path.islink(memo):
            # Several times faster, which pays for the import only here.
            from _hashlib import openssl_sha256

            os.symlink(openssl_sha256(read(path)).hexdigest(), partial := f"{memo}.{os.getpid()}")
            os.replace(partial, memo)
        return os.readlink(memo)


class Entry:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            head = file.read(int.from_bytes(file.read(4), "little"))
            self._start = file.tell()
        self.inputs: list[tuple[Input, object]]
        # `notes` is whatever its maker wants to know again.
        self.inputs, self.notes, self._checksum = marshal.loads(zlib.decompress(head))

    def difference(self, states: States, *, minds_folders: bool = True) -> str:
        """The first thing that is not as it was, if any."""
        for (kind, name), then in self.inputs:
            if (now := states.of((kind, name))) != then and (minds_folders or (then, now) != ("folder", None)):
                shown = f"the variable {name}" if kind == "v" else os.path.abspath(name).removeprefix("/project/")
                return f"{shown} {'is new' if then is None else 'is gone' if now is None else 'changed'}"
        return ""

    def restore(self, record: str = "", places: "Mapping[str, str] | None" = None) -> "Any":
        """Returns what the call said, or None if it is damaged. With `places`, only those files are written, there."""
        try:
            if zlib.crc32(body := memoryview(read(self.path))[self._start :]) != self._checksum:
                return None
            files, said = marshal.loads(body)
            for name, mode, content in files:
                if places is None or name in places:
                    _restore(places[name] if places else name.replace("\0", record), mode, content)
            os.utime(self.path)
        except _UNREADABLE:
            return None
        return said


class Shelf:
    """The entries of one unit, such as a source file, whatever it held and however it was compiled."""

    def __init__(self, cache: str, *unit: object) -> None:
        name = digest(*unit)
        self._folder = f"{cache}/units/{name[0]}/{name}"

    def entries(self, prefix: str = "") -> "Iterator[Entry]":
        """Those that were used last come first."""
        try:
            found = [it for it in os.scandir(self._folder) if it.name.startswith(prefix) and it.name[0] != "."]
            found.sort(key=lambda it: -it.stat().st_mtime_ns)
        except OSError:
            return
        for item in found[:_MOST_TRIED]:
            try:
                entry = Entry(item.path)
            except _UNREADABLE:
                continue
            yield entry

    def restore(self, name: str, states: States, record: str = "") -> "Any":
        """What the call said, once its files are in place. None for a miss."""
        results = (entry.restore(record) for entry in self.entries(name) if not entry.difference(states))
        return next((said for said in results if said is not None), None)

    def why_missed(self, command: str, states: States) -> str:
        """`command` is what the names of the same command's entries begin with."""
        for entry in self.entries(command):
            return entry.difference(states) or "its entry is damaged"
        return "its flags changed" if any(self.entries()) else "it was never built here"

    def keep(
        self,
        name: str,
        inputs: "Iterable[Input]",
        states: States,
        outputs: "Iterable[str]",
        said: "Any",
        record: str = "",
        notes: "Any" = None,
    ) -> None:
        """The names of outputs may begin with `record`, and are then restored under that of the later call."""
        try:
            names = {it: it.replace(record, "\0") if record else it for it in outputs}
            if sum(map(os.path.getsize, names)) > _BYTES_IN_SHARD:
                return
            body = marshal.dumps(([(kept, os.stat(it).st_mode, read(it)) for it, kept in names.items()], said), 4)
            described: Any = [(it, states.of(it)) for it in inputs]
            head = zlib.compress(marshal.dumps((described, notes, zlib.crc32(body)), 4), 1)
            os.makedirs(self._folder, exist_ok=True)
            _write(f"{self._folder}/{name}-{digest(described)}", 0o644, len(head).to_bytes(4, "little"), head, body)
        # A full disk must not fail the compile.
        except OSError:
            return


def trim(cache: str) -> None:
    """One shard at a time, since a look at all would cost a build more than it is worth."""
    try:
        shard = f"{cache}/units/{os.urandom(1).hex()[0]}"
        found = [(it.stat(), it.path) for shelf in os.scandir(shard) for it in os.scandir(shelf)]
        size = 0
        for status, path in sorted(found, key=lambda it: -it[0].st_mtime):
            if (size := size + status.st_size) > _BYTES_IN_SHARD:
                os.unlink(path)
    except OSError:
        return


def _restore(path: str, mode: int, content: bytes) -> None:
    # As gfortran does, a module that has not changed keeps its date.
    if not (path.endswith("mod") and os.path.isfile(path) and read(path) == content):
        _write(os.path.realpath(path), mode, content)


def _write(path: str, mode: int, *pieces: bytes) -> None:
    # Each sandbox counts its processes from 1, so that their ids would not keep two jobs apart.
    with open(partial := os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}"), "wb") as file:
        file.writelines(pieces)
    os.chmod(partial, mode)
    os.replace(partial, path)
