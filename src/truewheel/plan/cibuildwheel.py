"""The layers of settings that cibuildwheel's table and variables give, and the notes on them."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from truewheel.errors import SettingsError
from truewheel.files import read_toml
from truewheel.platforms import ARCHITECTURES, BUILD_MACHINE, Platform, images
from truewheel.settings import cibuildwheel, kinds
from truewheel.settings.layers import Layer, parse_layer
from truewheel.settings.model import KEYS
from truewheel.source.project import Project

_NATIVE = ("auto", "auto64", "native", "all", BUILD_MACHINE.arch.name)


def find_table(project: Project) -> tuple[str, Any, Path] | None:
    """With its name in messages, and its file."""
    if path := next(filter(None, map(project.find, cibuildwheel.FILES)), None):
        tools = read_toml(path, project.shown(path)).get("tool")
        if isinstance(tools, dict) and "cibuildwheel" in tools:
            return f"{project.shown(path)} [tool.cibuildwheel]", tools["cibuildwheel"], path
        if path.name != "pyproject.toml":
            raise SettingsError(f"{project.shown(path)} has no [tool.cibuildwheel] table", hint="add that heading")
    return None


def without_passing(table: object) -> object:
    """An sdist is someone else's, and may not choose which of this machine's variables it sees."""
    if isinstance(table, list):
        return list(map(without_passing, table))
    if not isinstance(table, dict):
        return table
    return {key: without_passing(value) for key, value in table.items() if key != "environment-pass"}


class Cibuildwheel:
    def __init__(
        self, origin: str, table: object, file: Path | None, variables: Mapping[str, str], family: type[Platform]
    ) -> None:
        self._family = family
        self._file = file
        self._variables = variables
        self._own = cibuildwheel.Table(origin, table, system=family.table)
        self._table = cibuildwheel.Table(origin, table, variables, family.table) if variables else self._own

    @classmethod
    def of(cls, project: Project, family: type[Platform]) -> "Cibuildwheel | None":
        variables = cibuildwheel.host_variables()
        if found := find_table(project):
            origin, table, path = found
            made = cls(origin, kept := without_passing(table) if project.archive else table, path, variables, family)
            if kept != table:
                advice = "set it in a file of your own, or in CIBW_ENVIRONMENT_PASS_LINUX"
                made._table.notes.append(f"{origin}: an sdist's own 'environment-pass' has no effect; {advice}")
            return made
        return cls("cibuildwheel's defaults", {}, None, variables, family) if variables else None

    def own_layer(self, build: str | None) -> Layer:
        """Of the table alone."""
        return parse_layer(self._own.origin, self._own.values(build), self._file)

    def target_layers(self) -> list[Layer]:
        """A run has one target, so `archs` chooses only when it leaves this machine's out."""
        names = self._architectures()
        targets = [name for name in names if name in ARCHITECTURES] if set(names).isdisjoint(_NATIVE) else []
        return [self._layer("archs", {"target": target}) for target in targets[:1]]

    def _architectures(self) -> list[str]:
        """Nothing for a system that has toolchains for only one."""
        return self._table.architectures() if len(self._family.all()) > 1 else []

    def read(self, build: str | None, platform: Platform, above: Sequence[Layer]) -> tuple[list[Layer], list[str]]:
        """The layers and the notes, for a build such as `cp312-manylinux_x86_64`."""
        table, notes, target = self._table, list(self._table.notes), platform.arch.name
        winners = {key: layer.origin for layer in above for key in layer.values}
        by_origin: dict[str, dict[str, object]] = {}
        for key, value in (values := table.values(build)).items():
            is_command = KEYS[key].kind is kinds.COMMAND
            by_origin.setdefault(table.origin_of(key), {})[key] = platform.command(value) if is_command else value
        for origin in table.variables_of("build") if "build" in values else ():
            # It is given to choose this run's builds.
            by_origin[origin]["python"] = "all"
        layers = [parse_layer(origin, given) for origin, given in by_origin.items()]
        layers += [*self.target_layers(), *self._frontend_layers(build, notes)]
        if platform.has_glibc and images.SETTING not in winners:
            layers += self._image_layers(build, target, notes)
        if "target" not in winners and (others := set(self._architectures()).difference(_NATIVE, [target])):
            advice = "--config cross-compile builds for aarch64"
            notes.append(f"{table.origin_of('archs')}: 'archs': {', '.join(sorted(others))} is left out; {advice}")
        return layers, [*notes, *self._variable_notes(target, winners)]

    def _layer(self, option: str, values: dict[str, object]) -> Layer:
        origin = self._table.origin_of(option)
        return parse_layer(origin if self._table.variables_of(option) else f"{origin} '{option}'", values)

    def _frontend_layers(self, build: str | None, notes: list[str]) -> list[Layer]:
        """The frontend is locked, but what its arguments hand to the backend changes the wheel."""
        settings, others = self._table.frontend_arguments(build)
        if others:
            origin = self._table.origin_of("build-frontend")
            notes.append(f"{origin}: 'build-frontend': {shlex.join(others)} is ignored: the frontend is locked")
        if not settings:
            return []
        given = self._table.values(build).get("config-settings", "")
        return [self._layer("build-frontend", {"config-settings": f"{given} {shlex.join(settings)}"})]

    def _image_layers(self, build: str | None, target: str, notes: list[str]) -> list[Layer]:
        option, image = images.option(target), self._table.image(build, target)
        try:
            version, note = images.version_for(image, f"{self._table.origin_of(option)}: '{option}'")
        except SettingsError:
            # An override may yet name another image for each build.
            if build:
                raise
            return []
        notes += filter(None, [note])
        return [self._layer(option, {images.SETTING: version})] if version else []

    def _variable_notes(self, target: str, winners: Mapping[str, str]) -> list[str]:
        translated = {"archs": "target", "build-frontend": "config-settings", images.option(target): images.SETTING}
        used = [name for name in ("CIBW_INHERIT", "CIBW_PROJECT_REQUIRES_PYTHON") if self._variables.get(name)]
        notes = []
        for option, key in ({key: key for key in cibuildwheel.HONOURED} | translated).items():
            names = self._table.variables_of(option)
            if key in winners and KEYS[key].kind.combine is kinds.replace:
                notes += [f"{name} is not used, since {winners[key]} sets '{key}'" for name in names]
            else:
                used += names
        return [f"using {', '.join(sorted(used))}", *notes] if used else notes
