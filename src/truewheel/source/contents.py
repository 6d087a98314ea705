"""What a project's files hold, without reading those that cannot have changed.

Any write moves a file's time of change, which no program can set, unlike the time of modification.
"""

import os
import stat
import time
from pathlib import Path

from truewheel.files import sha256_of

# Others may only pretend to have that time.
_TRUSTED = ("ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "f2fs", "zfs", "tmpfs", "overlay")
# A second write within one tick of the file system's clock would not show.
_NANOSECONDS_TO_SETTLE = 2 * 10**9

# The description of each file, by its inode, size and times.
Memory = dict[str, str]


def describe_file(path: str, status: os.stat_result) -> str:
    """As far as a copy keeps it."""
    if stat.S_ISLNK(status.st_mode):
        return ascii(os.readlink(path))
    return f"{'x' if status.st_mode & 0o100 else '-'}{sha256_of(path)}" if stat.S_ISREG(status.st_mode) else "folder"


def _signature(it: os.stat_result) -> str:
    return f"{it.st_ino} {it.st_size} {it.st_mtime_ns} {it.st_ctime_ns}"


class Contents:
    def __init__(self, top: Path, earlier: Memory) -> None:
        self._device = top.stat().st_dev if _file_system(top) in _TRUSTED else None
        self._settled = time.time_ns() - _NANOSECONDS_TO_SETTLE
        self._earlier = earlier
        self._unsettled: dict[str, str] = {}
        self.memory: Memory = {}

    def of(self, path: str, status: os.stat_result) -> str:
        if not stat.S_ISREG(status.st_mode):
            return describe_file(path, status)
        if status.st_dev != self._device or status.st_ctime_ns >= self._settled:
            return self._unsettled.setdefault(path, describe_file(path, status))
        signature = _signature(status)
        content = self.memory[signature] = self._earlier.get(signature) or describe_file(path, status)
        return content

    def is_as_described(self, path: str, status: os.stat_result, copy: str) -> bool:
        if path in self._unsettled:
            return self._unsettled[path] == describe_file(copy, status)
        return _signature(os.lstat(path)) == _signature(status)


def _file_system(folder: Path) -> str:
    """The kind of the last mount that holds it."""
    kind = ""
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, place, name = line.split()[:3]
        if f"{folder}/".startswith(os.path.join(os.fsdecode(place.replace(b"\\040", b" ")), "")):
            kind = name.decode()
    return kind
