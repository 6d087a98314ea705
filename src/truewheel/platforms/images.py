"""The settings that one of cibuildwheel's manylinux images stands for."""

import re

from truewheel.errors import SettingsError
from truewheel.platforms.manylinux import ALIASES, GLIBCS

SETTING = "glibc"
_NAME = re.compile(r"manylinux[_-]?(?:(2010|2014|1)(?!\d)|2[_.-]?(\d\d?)(?!\d))", re.IGNORECASE)
_OLDEST = next(iter(GLIBCS))
_NO_IMAGE = (
    f"no manylinux image is named, so the wheel is for glibc {_OLDEST}, where cibuildwheel's default is 2.28; "
    "name an image or set 'glibc' to choose"
)


def option(target: str) -> str:
    return f"manylinux-{target}-image"


def minor_of(image: str) -> int | None:
    """Of the version of its glibc, if its name tells."""
    minors = [ALIASES.get(f"manylinux{alias}") or int(minor) for alias, minor in _NAME.findall(image)]
    return min(minors, default=None)


def version_for(image: str, named_by: str) -> tuple[str, str]:
    """The newest locked glibc on which a wheel from the image would install, if its name tells; and a note, if any."""
    if not image:
        return "", _NO_IMAGE
    if (minor := minor_of(image)) is None:
        return "", f"{named_by} has a name that tells no glibc, so the wheel is for {_OLDEST}"
    theirs = f"2.{minor}"
    if not (older := [glibc for glibc in GLIBCS if int(glibc.removeprefix("2.")) <= minor]):
        raise SettingsError(
            f"{named_by} is {image}, with glibc {theirs}, and the oldest here is {_OLDEST}",
            hint=f"""to accept a newer tag than the image's, set glibc = "{_OLDEST}" in [tool.truewheel]""",
        )
    note = f"{named_by} has glibc {theirs}, and the nearest older one here is {older[-1]}"
    return older[-1], "" if older[-1] == theirs else note
