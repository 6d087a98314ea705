"""What a command asks of the pipeline."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from truewheel.host import usable_cores
from truewheel.pipeline.effects import Effects
from truewheel.plan.jobs import Job, plan_jobs
from truewheel.settings.layers import Layer, parse_layer
from truewheel.source.project import Project


class Trial(NamedTuple):
    """How a person wants the tests run."""

    arguments: tuple[str, ...] = ()
    has_debugger: bool = False
    # The rows and columns of their terminal, if any.
    terminal: tuple[int, ...] = ()
    # The descriptor of their input, if the tests are to have it.
    stdin: int | None = None
    # It is entered while the tests have that.
    lending: Callable[[], AbstractContextManager[object]] = nullcontext

    @property
    def is_interactive(self) -> bool:
        return self.has_debugger or any(it.startswith(("--pdb", "--trace")) for it in self.arguments)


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
    # For `truewheel test`, which delivers no wheel and stores no result.
    trial: Trial | None = None
    effects: Effects = field(default_factory=Effects)

    @property
    def layers(self) -> list[Layer]:
        """The flags that are settings."""
        layers = [parse_layer("--timeout", {"timeout": self.timeout})] if self.timeout else []
        if self.trial and self.trial.has_debugger:
            layers.append(parse_layer("--debugger", {"debug-info": True, "strip": False}))
        if self.trial and self.trial.is_interactive and not self.timeout:
            layers.append(parse_layer("a debugger", {"timeout": 0}))
        return layers

    def plan_jobs(self, project: Project, *, default_all: bool = False) -> list[Job]:
        configs, pythons = self.configs, self.pythons
        return plan_jobs(project, configs, pythons, tests=self.tests, default_all=default_all, above=self.layers)
