"""Runs when a build's Python starts: it answers a timeout with its stacks, and Meson's probes become cacheable."""

import faulthandler
import os

from _truewheel_patching import after_import


def install(stacks: str) -> None:
    import _signal

    # Windows has no such signal.
    if hasattr(_signal, "SIGURG") and os.access(os.path.dirname(stacks), os.W_OK):
        faulthandler.register(_signal.SIGURG, os.open(stacks, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644))
    after_import("mesonbuild.msetup", _seed_names)


def _seed_names(_module: object) -> None:
    """Each probe is compiled in a folder of its own, which the compiler cache would never see twice."""
    import tempfile

    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]
