"""Sparing short-lived programs most of Python's search for cycles."""

import atexit
import gc


def collect_seldom() -> None:
    """Imports make many objects and no garbage, and the search at the exit serves no one."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
