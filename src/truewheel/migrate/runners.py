"""What a runner's labels say of its machine."""

import re
from collections.abc import Sequence

from truewheel.migrate.model import Runner
from truewheel.platforms.builds import is_arm_runner

_SYSTEMS = {"windows": r"(?<![a-z])win", "macos": r"mac(?!hine)|osx|darwin", "linux": r"ubuntu|linux|debian|docker"}


def names_system(labels: Sequence[str]) -> str:
    return next((name for name, pattern in _SYSTEMS.items() if re.search(pattern, " ".join(labels).lower())), "")


def runner_of(labels: Sequence[str]) -> Runner:
    system = names_system(labels) or "linux"
    return Runner(tuple(labels), system, is_arm_runner(system, labels))
