"""The most that truewheel reads or keeps. Each is far above what real projects need, and stops a runaway early."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from truewheel.errors import SettingsError
from truewheel.guest.protocol import MOST_BYTES, MOST_FILES

# Of one job's log, and of each report that the sandbox hands back.
MOST_OUTPUT = 256 << 20
MOST_TOML = 16 << 20
# Of what a build or its tests download: the addresses, the bytes of one, and the bytes of all.
MOST_DOWNLOADS = 1000
MOST_DOWNLOAD = 2 << 30
MOST_DOWNLOADED = 8 << 30
# Of the branches and tags of a repository that is cloned.
MOST_REFS = 20_000


class Tally:
    def __init__(self, name: str) -> None:
        self._name = name
        self._files = self._bytes = 0

    def add(self, file: str, size: int) -> None:
        self._files += 1
        self._bytes += size
        if self._files > MOST_FILES:
            raise SettingsError(f"{self._name} is refused: it has more than {MOST_FILES:,} files, which is the limit")
        if self._bytes > MOST_BYTES:
            message = (
                f"{self._name} is refused: with {file} it holds more than {MOST_BYTES >> 30} GiB, which is the limit"
            )
            raise SettingsError(message)


def check_members(archive: str, members: Iterable[tuple[str, int]]) -> None:
    """By their names and sizes, before any is unpacked."""
    tally = Tally(archive)
    for name, size in members:
        if name.startswith("/") or (".." in name and ".." in PurePosixPath(name).parts):
            raise SettingsError(f"{archive} is refused: its member '{name}' would land outside its folder")
        tally.add(name, size)
