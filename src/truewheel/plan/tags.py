"""Which wheels an interpreter can install."""

from functools import cache

from packaging import tags
from packaging.utils import parse_wheel_filename

from truewheel.pythons import Python
from truewheel.targets import TARGETS


@cache
def _ranks(python: Python, target: str, glibc: str) -> dict[tags.Tag, int]:
    platforms = [*TARGETS[target].platform_tags(glibc), f"linux_{target}"]
    version = (3, python.minor)
    accepted = [
        *tags.cpython_tags(version, [python.abi], platforms),
        *tags.compatible_tags(version, f"cp3{python.minor}", platforms),
    ]
    return {tag: len(accepted) - place for place, tag in enumerate(accepted)}


def rank(wheel: str, python: Python, target: str, glibc: str) -> int:
    """Higher for a closer fit, and 0 for a wheel that does not install."""
    return max(_ranks(python, target, glibc).get(tag, 0) for tag in parse_wheel_filename(wheel)[3])
