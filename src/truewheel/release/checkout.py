"""What git says of the source of a release: whether all is committed, and how it is tagged."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from truewheel.audit.findings import Finding
from truewheel.errors import SettingsError
from truewheel.release.policy import TAG_NAMES, TAG_SEPARATORS, Policy
from truewheel.source import git, stale
from truewheel.source.outputs import is_output
from truewheel.source.project import Project
from truewheel.text import first_of

_MOST_NAMED = 10
_VERSION_FROM_GIT = re.compile(r"scm|vcs|versioneer|versioning|dunamai")


@dataclass(frozen=True)
class Commit:
    id: str
    # In UTC, as in 20261225.
    date: str
    tags: list[str]
    all_tags: list[str]
    # What builds have left in the checkout: it is no part of the commit, so none of the release.
    leftovers: set[Path]


def clean_commit(project: Project, reports: Path | None, store: Path, downloads: Collection[Path]) -> Commit:
    """It must be all that the checkout holds, apart from what git ignores, what builds have left, and `downloads`."""
    root = project.git_root
    if not root or not project.follows_git or not git.run(root, "rev-parse", "-q", "--verify", "HEAD", check=False):
        raise SettingsError(
            f"{project.folder} is not committed to git, so nothing could say what its release was made from",
            hint="commit it, or give its sdist as SOURCE",
        )
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    entries = list(filter(None, git.run(root, "--no-optional-locks", "status", *flags).split("\0")))
    listing = git.list_files(root)
    outputs = [reports.resolve()] if reports else []
    aside = [store, *(it.resolve() for it in downloads if not project.folder.is_relative_to(it.resolve()))]
    changes = [it for it in entries if not (it.startswith("??") and _is_output(root / it[3:], root, outputs, aside))]
    if changes:
        raise SettingsError(
            f"{root} has uncommitted changes",
            excerpt="\n".join(first_of(changes, _MOST_NAMED)),
            hint="commit them, or have git ignore the files that are not sources",
        )
    _refuse_unseen(listing, project.folder)
    commit, seconds = git.run(root, "log", "-1", "--no-show-signature", "--format=%H %ct").split()
    tags = (
        git.run(root, "for-each-ref", "--format=%(refname:strip=2)", *only, "refs/tags")
        for only in (["--points-at=HEAD"], [])
    )
    here, everywhere = map(str.split, tags)
    date = f"{datetime.fromtimestamp(int(seconds), UTC):%Y%m%d}"
    committed = {folder for path in listing.tracked for folder in Path(path).parents}
    untracked = {each for it in entries for each in (root / it[3:], *(root / it[3:]).parents)}
    return Commit(commit, date, here, everywhere, untracked - committed)


def _refuse_unseen(listing: git.Listing, folder: Path) -> None:
    """`git status` calls a checkout clean although it lacks these, or has other content in them."""
    if unwatched := sorted(
        str(path.relative_to(folder)) for path in map(Path, listing.unwatched) if folder in path.parents
    ):
        raise SettingsError(
            "git has been told not to compare some files, so they may differ from the commit",
            excerpt="\n".join(unwatched[:_MOST_NAMED]),
            hint="release from a fresh clone, or undo the sparse checkout, --assume-unchanged or --skip-worktree",
        )
    for path in sorted(path for path in map(Path, listing.submodules) if folder in path.parents):
        if git.find_root(path) != path:
            raise SettingsError(
                f"the submodule {path} is not checked out", hint="run: git submodule update --init --recursive"
            )
        _refuse_unseen(git.list_files(path), path)


def _is_output(path: Path, root: Path, outputs: Collection[Path], aside: Collection[Path]) -> bool:
    folders = (folder for folder in path.parents if root in folder.parents)
    return (
        path.suffix == ".whl"
        or is_output(str(path), outputs)
        or any(
            is_output(str(it), outputs) or it in aside or stale.is_output_folder(it) or stale.is_staging_folder(it)
            for it in folders
        )
    )


def shallow_history(project: Project, requirements: Collection[str]) -> Iterator[Finding]:
    """Tools that take the version from git then make one up, and only warn."""
    if not any(_VERSION_FROM_GIT.search(name) for name in requirements):
        return
    is_shallow = git.run(project.folder, "rev-parse", "--is-shallow-repository") == "true"
    if is_shallow and not git.run(project.folder, "describe", "--tags", check=False):
        message = "the version comes from git, and this shallow clone reaches no tag"
        yield Finding("tag", "", message, "run: git fetch --unshallow --tags")


def matching_tag(commit: Commit, project: str, version: Version, policy: Policy) -> str:
    """Empty when the commit has no version's tag, and no other commit has this version's."""
    here = dict(tagged_versions(commit.tags, project, policy))
    if agreeing := [tag for tag, stated in here.items() if stated == version]:
        return agreeing[0]
    if here:
        raise SettingsError(
            f"the tag {', '.join(here)} disagrees with the project's version, {version}",
            hint="correct the version and tag that commit, or correct the tag; if it is no version of this project, "
            "set 'tag-prefix' in the policy",
        )
    for tag in (tag for tag, stated in tagged_versions(commit.all_tags, project, policy) if stated == version):
        raise SettingsError(
            f"the version is {version}, but the tag {tag} is on another commit",
            hint=f"check out {tag}, raise the version, or make a --nightly",
        )
    return ""


def no_tag(version: Version, policy: Policy) -> Finding:
    hint = f"run: git tag {'v' if policy.tag_prefix is None else policy.tag_prefix}{version}"
    hint = "tag the commit, or make a --nightly" if version.local else hint
    return Finding("tag", "", f"the commit has no tag for version {version}", hint, warning=not policy.require_tag)


def tagged_versions(tags: Collection[str], project: str, policy: Policy) -> Iterator[tuple[str, Version]]:
    """Those that state a version of this project. `Version` accepts a leading v."""
    for tag in tags:
        if policy.tag_prefix is not None:
            rests = [tag.removeprefix(policy.tag_prefix)] if tag.startswith(policy.tag_prefix) else []
        else:
            cuts = (at for at, letter in enumerate(tag) if letter in TAG_SEPARATORS)
            rests = [tag, *(tag[at + 1 :] for at in cuts if canonicalize_name(tag[:at]) in (project, *TAG_NAMES))]
        for rest in rests:
            try:
                yield tag, Version(rest)
            except InvalidVersion:
                continue
