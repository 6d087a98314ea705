"""What a command asks of the pipeline."""

from dataclasses import dataclass, field
from pathlib import Path

from truewheel.host import usable_cores
from truewheel.settings.layers import Layer, parse_layer


@dataclass(frozen=True)
class Options:
    source: Path
    configs: tuple[str, ...] = ()
    pythons: tuple[str, ...] = ()
    sandbox: str = "auto"
    cores: int = field(default_factory=usable_cores)
    tests: bool = True
    cache: bool = True
    offline: bool = False
    locked: bool = False
    refresh: bool = False
    timeout: str = ""
    gpus: str = ""
    fail_fast: bool = False
    # For `truewheel shell`.
    keeps_failures: bool = True
    # The address of a Dask scheduler.
    scheduler: str = ""
    driver: str = "truewheel"
    # A release's second build. It sees another date, and asks for every pin that a stored wheel would hide.
    second_look: bool = False

    @property
    def layers(self) -> list[Layer]:
        """The flags that are settings."""
        return [parse_layer("--timeout", {"timeout": self.timeout})] if self.timeout else []
