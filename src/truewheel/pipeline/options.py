"""What a command asks of the pipeline."""

from dataclasses import dataclass, field
from pathlib import Path

from truewheel.host import usable_cores
from truewheel.pipeline.effects import Effects
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.settings.layers import Layer, parse_layer
from truewheel.source.project import Project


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
    is_second_build: bool = False
    # Off where the lock is being made, or is not the project's own.
    notes_lock_gaps: bool = True
    effects: Effects = field(default_factory=Effects)

    @property
    def layers(self) -> list[Layer]:
        """The flags that are settings."""
        return [parse_layer("--timeout", {"timeout": self.timeout})] if self.timeout else []

    def plan_jobs(self, project: Project, *, default_all: bool = False) -> list[Job]:
        configs, pythons = self.configs, self.pythons
        return plan_jobs(project, configs, pythons, tests=self.tests, default_all=default_all, above=self.layers)
