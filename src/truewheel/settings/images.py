"""The glibc that a manylinux image stands for."""

import re

from truewheel.targets import GLIBCS

_ALIASES = {"1": 5, "2010": 12, "2014": 17}
_NAME = re.compile(r"manylinux[_-]?(?:(2010|2014|1)(?!\d)|2[_.-]?(\d\d?)(?!\d))", re.IGNORECASE)


def glibc_of(image: str) -> int | None:
    """Its minor version, from an alias or a full address. Nothing, if the name does not tell."""
    return min((_ALIASES.get(alias) or int(minor) for alias, minor in _NAME.findall(image)), default=None)


def newest_within(minor: int) -> str | None:
    """Of the locked glibcs, so that a wheel installs wherever one from the image would."""
    return next((glibc for glibc in reversed(GLIBCS) if int(glibc.removeprefix("2.")) <= minor), None)
