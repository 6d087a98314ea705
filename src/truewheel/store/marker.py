"""Telling a store from a folder of the user's, which TRUEWHEEL_CACHE may name by mistake."""

import os
import re
from pathlib import Path

from truewheel.errors import MachineError
from truewheel.store.buckets import BUCKETS, ENTRY

MARKER = ".truewheel-store"
SCRATCH = re.compile(r"\d{19}-\w{8}", re.ASCII)


def require_store(root: Path) -> None:
    """One without a marker passes if it holds only what truewheel writes, as when a CI service has restored it."""
    if not (root / MARKER).exists() and (foreign := _foreign_file(root)):
        raise MachineError(
            f"{root.parent} is not a store: truewheel did not write {foreign}",
            hint="name a new or empty folder in TRUEWHEEL_CACHE",
        )


def mark_store(root: Path) -> None:
    require_store(root)
    root.mkdir(parents=True, exist_ok=True)
    if not (root / MARKER).exists():
        (root / MARKER).touch()


def _foreign_file(root: Path) -> Path | None:
    """Only the folders that truewheel deletes from count."""
    patterns = {"scratch": SCRATCH} | dict.fromkeys(BUCKETS, ENTRY)
    whole = {kind for kind, bucket in BUCKETS.items() if bucket.is_whole}
    for kind, pattern in patterns.items():
        folder = root / kind
        if kind in whole and ((root / f"used/{kind}-").exists() or (folder / ".cache.lock").exists()):
            continue
        for name in os.listdir(folder) if folder.is_dir() else ():
            if kind in whole or not (name.startswith(".") or pattern.fullmatch(name)):
                return folder / name
    return None
