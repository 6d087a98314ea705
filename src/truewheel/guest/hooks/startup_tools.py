"""Runs when a build's Python starts. It answers a timeout with its stacks, and spares the build needless work."""

import faulthandler
import os

from _truewheel_patching import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(stacks: str, raw: str) -> None:
    import _signal

    # Windows has no such signal.
    if hasattr(_signal, "SIGURG") and os.access(os.path.dirname(stacks), os.W_OK):
        faulthandler.register(_signal.SIGURG, os.open(stacks, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644))
    after_import("mesonbuild.msetup", _seed_names)
    after_import("zipfile", lambda module: _store_plainly(module, f"{raw}/"))


def _store_plainly(zipfile: "Any", folder: str) -> None:
    """The repair unpacks the backend's wheel at once, and compresses it after its symbols are gone."""
    open_to_write = zipfile.ZipFile._open_to_write

    def open_plainly(archive: "Any", member: "Any", *args: "Any", **more: "Any") -> "Any":
        if (name := str(archive.filename)).startswith(folder) and name.endswith(".whl"):
            member.compress_type = zipfile.ZIP_STORED
        return open_to_write(archive, member, *args, **more)

    zipfile.ZipFile._open_to_write = open_plainly


def _seed_names(_module: object) -> None:
    """Each probe is compiled in a folder of its own, which the compiler cache would never see twice."""
    import tempfile

    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]
