"""Plugins that are written against the C API."""

from __future__ import annotations

import errno
import os

from tapegrad import _core


def get_include() -> str:
    """The folder that holds `tapegrad.h`, for a compiler's `-I`."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Load a shared library, whose `tg_plugin_init` registers its ops and passes. A second call does nothing."""
    # The loader would search the system's folders for a bare name.
    absolute = os.path.abspath(path)
    if not os.path.exists(absolute):
        raise FileNotFoundError(errno.ENOENT, "there is no such plugin", os.fspath(path))
    _core.load_plugin(os.fsencode(absolute))
