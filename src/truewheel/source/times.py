"""The times of the files in a project's copy. They tell make what to remake, and nothing else."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from truewheel.guest.protocol import EPOCH
from truewheel.languages import LANGUAGES
from truewheel.source import git

# Among edited files, each kind may be generated from any later one, and all from a kind that is not listed.
_KINDS = (
    (".o", ".a", ".so", ".mo"),
    (".inc", ".inl", *(suffix for language in LANGUAGES for suffix in language.suffixes)),
    (".pyx", ".pxd", ".pxi", ".pyi"),
    (".py",),
)
_STEP = 60
# Files that were copied or unpacked together differ by less, in no meaningful order.
_SECONDS_APART = 2


def modification_time(path: str, *, is_edited: bool) -> int:
    """A file that differs from the commit is newer than the rest, so that make and its like remake what it feeds."""
    if not is_edited:
        return EPOCH
    rank = next((rank for rank, suffixes in enumerate(_KINDS) if Path(path).suffix in suffixes), len(_KINDS))
    return EPOCH + _STEP * (rank + 1)


def outdated(
    rules: Collection[tuple[str, str]], repositories: Mapping[Path, git.Listing], edited: Collection[str]
) -> set[str]:
    """The targets with a prerequisite that has changed since: by history where both are committed, else by time."""
    found, left = set(), set(rules)
    for root, listing in repositories.items():
        committed = {rule for rule in left if all(it in listing.tracked and it not in edited for it in rule)}
        ages = git.ages(root, {path for rule in committed for path in rule}) if committed else {}
        found |= {target for target, need in committed if ages.get(need, len(ages)) < ages.get(target, 0)}
        left -= committed
    return found | {it for it, need in left if os.path.getmtime(need) > os.path.getmtime(it) + _SECONDS_APART}


def backdate(copy: Path, names: Iterable[str]) -> None:
    """An sdist may lack some of them."""
    for name in names:
        with suppress(FileNotFoundError):
            os.utime(copy / name, (EPOCH - _STEP, EPOCH - _STEP), follow_symlinks=False)
