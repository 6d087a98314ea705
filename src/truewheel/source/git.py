"""Asking git about a checkout, and giving its copy a repository of its own."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import MachineError, SettingsError

_GITLINK = "160000"
_DAY = 24 * 3600
# What decides whether a file counts as modified, and nothing else: a checkout's config may hold credentials.
_COPIED_CONFIG = r"^core\.(autocrlf|eol|filemode|symlinks)$"
_SETTINGS = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "safe.directory=*", "safe.bareRepository=explicit")


def environment() -> dict[str, str]:
    """A git hook that calls truewheel sets GIT_DIR and the like for its own repository."""
    return {name: value for name, value in os.environ.items() if not re.match(r"GIT_(?!CONFIG_)", name)}


def command(*args: str) -> list[str]:
    """A checkout's config could name a program for core.fsmonitor; without that, these commands run none."""
    return ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *args]


def run(folder: Path, *args: str, text_in: str = "", check: bool = True, index: Path | None = None) -> str:
    argv, env = command(*args), environment() | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        # In a session of its own, or Ctrl-C would look like a failure of git's.
        done = subprocess.run(
            argv, cwd=folder, env=env, input=os.fsencode(text_in), capture_output=True, start_new_session=True
        )
    except FileNotFoundError:
        raise MachineError(f"{folder} is in a git checkout, and git is not installed", hint="install git") from None
    if done.returncode and check:
        raise SettingsError(f"git {args[0]} failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def find_root(folder: Path) -> Path | None:
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return None
    top = run(folder, "rev-parse", "--show-toplevel", check=False)
    return Path(top) if top and folder.is_relative_to(top) else None


def origin(root: Path) -> str:
    """Where a checkout was cloned from, without the credentials that CI services change for each job; else nothing."""
    address = run(root, "config", "--local", "remote.origin.url", check=False)
    return re.sub(r"(?<=://)[^/]*@|/?\.git/?$", "", address)


def is_tracked(path: Path) -> bool:
    return bool(run(path.parent, "ls-files", "--", path.name))


def is_ignored(path: Path) -> bool:
    return bool(run(path.parent, "check-ignore", "--", path.name, check=False))


@dataclass(frozen=True)
class Listing:
    """What git knows of the files below one folder."""

    index: str
    # Whole paths, as text, since a checkout may have very many.
    tracked: frozenset[str]
    submodules: frozenset[str]
    # Tracked files that git was told not to compare, such as those outside a sparse checkout.
    unwatched: frozenset[str]
    ignored: frozenset[str]


def list_files(folder: Path) -> Listing:
    lines = run(folder, "ls-files", "-z", "--stage", "-v").split("\0")[:-1]
    ignored = run(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    top = os.path.join(folder, "")
    paths = [top + line.partition("\t")[2] for line in lines]
    return Listing(
        index="".join(f"{line[2:]}\0" for line in lines),
        tracked=frozenset(paths),
        submodules=frozenset(path for path, line in zip(paths, lines, strict=True) if line.startswith(_GITLINK, 2)),
        unwatched=frozenset(path for path, line in zip(paths, lines, strict=True) if line[0] in "Ssh"),
        ignored=frozenset(os.path.normpath(top + name) for name in ignored.split("\0") if name),
    )


def object_folders(root: Path) -> list[Path]:
    """Where the history is. In a worktree, a submodule or a shared clone, that is outside the checkout."""
    own = root / run(root, "rev-parse", "--git-path", "objects")
    counts = run(root, "-c", "core.quotePath=false", "count-objects", "-v").splitlines()
    borrowed = [Path(line.removeprefix("alternate: ")) for line in counts if line.startswith("alternate: ")]
    return [path.resolve() for path in (own, *borrowed)]


def _untouched_behind_filters(root: Path) -> set[str]:
    """Files that a filter such as Git LFS has converted, and whose size and times are those that git recorded."""
    only_filtered = ("-z", "--", ".", ":(exclude,attr:!filter)")
    if not (filtered := run(root, "ls-files", *only_filtered)):
        return set()
    with tempfile.TemporaryDirectory() as folder:
        index = Path(shutil.copy(root / run(root, "rev-parse", "--git-path", "index"), folder))
        # Git would run the filter on any file that is as new as the index.
        os.utime(index, (later := time.time() + _DAY, later))
        touched = run(root, "diff-files", "--name-only", "--ignore-submodules", *only_filtered, index=index)
    return set(filtered.split("\0")) - {*touched.split("\0"), ""}


def edited_files(root: Path) -> set[str]:
    """Those that differ from the commit, or are new. Any that a filter converts are left out, so that none runs."""
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
    entries = run(root, "--no-optional-locks", "status", *flags, "--", ":(attr:!filter)").split("\0")
    return {os.path.normpath(f"{root}/{entry[3:]}") for entry in entries if entry}


def ages(root: Path, files: Iterable[str]) -> dict[str, int]:
    """The place of each one's last commit among those of the others, newest first. A partial clone may not tell."""
    names = [os.path.relpath(it, root) for it in files if "\n" not in it]
    flags = ("--topo-order", "--no-renames", "--no-show-signature", "--root", "--name-only", "-z", "--format=tformat:/")
    log = ("-c", "protocol.allow=never", "-c", "log.follow=false", "--literal-pathspecs", "log", *flags, "--stdin")
    found: dict[str, int] = {}
    age = 0
    for word in run(root, *log, text_in="\n".join(["HEAD", "--", *names, ""]), check=False).split("\0"):
        if word == "/":
            age = len(found)
        elif word:
            found.setdefault(os.path.join(root, word.removeprefix("\n")), age)
    return found


@dataclass(frozen=True)
class Repository:
    """All that the copy of a checkout is given of its repository."""

    object_format: str
    index: str
    # Tracked files that the copy lacks on purpose, or has no filter to compare. They must not make its version dirty.
    unwatched: list[str]
    config: list[str]
    # Of its .git folder.
    files: dict[str, str]


def read_repository(root: Path, index: str, objects: Iterable[str], dropped: Iterable[str]) -> Repository:
    """Its HEAD, branches, tags and index. The objects are borrowed from these paths in the sandbox."""
    object_format, shallow = run(root, "rev-parse", "--show-object-format", "--git-path", "shallow").split("\n", 1)
    branch = run(root, "symbolic-ref", "-q", "HEAD", check=False)
    refs = run(root, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes")
    files = {
        "HEAD": f"ref: {branch}\n" if branch else run(root, "rev-parse", "HEAD") + "\n",
        "packed-refs": refs and refs + "\n",
        "objects/info/alternates": "".join(f"{path}\n" for path in objects),
        "shallow": (root / shallow).read_text() if (root / shallow).exists() else "",
    }
    unwatched = _untouched_behind_filters(root).union(os.path.relpath(path, root) for path in dropped)
    config = run(root, "config", "--get-regexp", _COPIED_CONFIG, check=False).splitlines()
    return Repository(object_format, index, sorted(unwatched), config, files)


def write_repository(repository: Repository, copy: Path) -> None:
    creation = ("init", "-q", "--template=", f"--object-format={repository.object_format}")
    run(copy, "-c", "init.defaultRefFormat=files", *creation)
    run(copy, "update-index", "-z", "--index-info", text_in=repository.index)
    if repository.unwatched:
        names = "".join(f"{name}\0" for name in repository.unwatched)
        run(copy, "update-index", "--skip-worktree", "-z", "--stdin", text_in=names)
    for key, _, value in (line.partition(" ") for line in repository.config):
        run(copy, "config", key, value or "true")
    with (copy / ".git/config").open("a") as config:
        # Left to git, the length of a short hash depends on how many objects this clone happens to hold.
        config.write("[core]\n\tabbrev = 7\n[submodule]\n\tactive = .\n")
    for name, content in repository.files.items():
        if content:
            (copy / ".git" / name).write_bytes(os.fsencode(content))
