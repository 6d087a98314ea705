"""Running a command as a user who is not root."""

import stat
import sys
from pathlib import Path

from support.command import TOP

NOBODY = 65534


def as_nobody(bubblewrap, *groups):
    """Root becomes nobody, who is shown this Python and this checkout even where they lie in root's home."""
    needed = sorted({Path(it).resolve() for it in (sys.prefix, sys.base_prefix, TOP)})
    closed = {parent for it in needed for parent in it.parents if not parent.stat().st_mode & stat.S_IXOTH}
    mounts = [word for it in sorted(closed) for word in ("--tmpfs", it)]
    for it in needed:
        mounts += [
            *(word for parent in reversed(it.parents) for word in ("--perms", "755", "--dir", parent)),
            "--ro-bind",
            it,
            it,
        ]
    membership = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return [
        *bubblewrap,
        *mounts,
        "--chdir",
        "/",
        "setpriv",
        f"--reuid={NOBODY}",
        f"--regid={NOBODY}",
        membership,
        "env",
        "HOME=/nonexistent",
    ]
