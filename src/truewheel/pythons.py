"""The interpreters that wheels are built for."""

import re
from dataclasses import dataclass

from truewheel.errors import SettingsError


@dataclass(frozen=True, order=True)
class Python:
    minor: int
    free_threaded: bool = False

    def __str__(self) -> str:
        return f"3.{self.minor}t" if self.free_threaded else f"3.{self.minor}"

    @property
    def abi(self) -> str:
        return f"cp{str(self).replace('.', '')}"

    @property
    def part(self) -> str:
        """Its name among the toolchains."""
        return f"python-{self}"

    @property
    def guest(self) -> "Python":
        """The one that runs the guest and the frontend in its jobs."""
        return max(self, OLDEST_GUEST)

    @property
    def frontend(self) -> str:
        """The toolchain with a build frontend that runs on this very Python, as cibuildwheel needs."""
        return "frontend" if self.guest == self else f"frontend-{self}"

    @property
    def has_stable_abi(self) -> bool:
        """That of free-threaded builds is abi3t, from PEP 803."""
        return not self.free_threaded or self.minor >= FIRST_ABI3T


FIRST_ABI3T = 15
OLDEST_GUEST = Python(10)
PYTHONS = (Python(9), Python(10), Python(11), Python(12), Python(13), Python(14), Python(14, True), Python(15))
# Those that other tools build manylinux wheels for.
UNLOCKED = (Python(6), Python(7), Python(8), Python(13, True), Python(15, True))


def parse_python(text: str) -> Python:
    """Accepts `3.12`, `312`, `cp312`, `py312` and `python3.12`, each with a `t` for a free-threaded build."""
    match = re.fullmatch(r"(?:cp|py|python)?3\.?(\d+)(t?)", text.strip().lower())
    python = Python(int(match[1]), bool(match[2])) if match else None
    if python and python in PYTHONS:
        return python
    why = ": truewheel has no such interpreter" if python in UNLOCKED else ""
    raise SettingsError(f"there is no Python '{text}'{why}", hint=f"choose from {', '.join(map(str, PYTHONS))}, or all")
