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


PYTHONS = (Python(10), Python(11), Python(12), Python(13), Python(14), Python(14, True), Python(15))
# Those that other tools build manylinux wheels for.
UNLOCKED = (Python(6), Python(7), Python(8), Python(9), Python(13, True), Python(15, True))


def parse_python(text: str) -> Python:
    """Accepts `3.12`, `312`, `cp312`, `py312` and `python3.12`, each with a `t` for a free-threaded build."""
    match = re.fullmatch(r"(?:cp|py|python)?3\.?(\d+)(t?)", text.strip().lower())
    if match and (python := Python(int(match[1]), bool(match[2]))) in PYTHONS:
        return python
    raise SettingsError(f"there is no Python '{text}'", hint=f"choose from {', '.join(map(str, PYTHONS))}, or all")
