"""The times of the files in a project's copy. They follow from content, so that every machine builds the same."""

from pathlib import Path

from truewheel.guest.protocol import EPOCH
from truewheel.languages import LANGUAGES

# Among edited files, each kind may be generated from any later one, and all from a kind that is not listed.
_KINDS = (
    (".o", ".a", ".so", ".mo"),
    (".inc", ".inl", *(suffix for language in LANGUAGES for suffix in language.suffixes)),
    (".pyx", ".pxd", ".pxi", ".pyi"),
    (".py",),
)
_STEP = 60


def modification_time(path: str, *, is_edited: bool) -> int:
    """A file that differs from the commit is newer than the rest, so that make and its like remake what it feeds."""
    if not is_edited:
        return EPOCH
    rank = next((rank for rank, suffixes in enumerate(_KINDS) if Path(path).suffix in suffixes), len(_KINDS))
    return EPOCH + _STEP * (rank + 1)
