"""What a command asks of the pipeline."""

import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Options:
    source: Path
    configs: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()
    sandbox: str = "auto"
    cores: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    tests: bool = True
    cache: bool = True
    offline: bool = False
    locked: bool = False
    refresh: bool = False
