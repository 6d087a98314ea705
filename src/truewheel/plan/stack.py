"""A project's layers of settings, in their order of precedence."""

import os
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from truewheel.errors import SettingsError
from truewheel.files import bundled
from truewheel.languages.build_tools import check_build_tools
from truewheel.plan.cibuildwheel import Cibuildwheel
from truewheel.platforms import ARCHITECTURES, FAMILIES, NEWEST, machines_for
from truewheel.pythons import Python
from truewheel.settings.configs import DEFAULTS, Configs
from truewheel.settings.layers import Layer, Resolved, parse_layer, stack
from truewheel.settings.model import Settings, attribute
from truewheel.settings.private import guard_secrets
from truewheel.source import git
from truewheel.source.project import Project


def find_configs(project: Project | None) -> Configs:
    if project is None:
        return Configs({Path("build_configs"): "build_configs"})
    folders = [root / "build_configs" for root in (project.folder, project.git_root) if root]
    return Configs({folder: project.shown(folder) for folder in folders}, project.git_root or project.folder)


def default_settings(platform: str) -> Resolved:
    values = {"system": NEWEST[platform].family, "target": NEWEST[platform].arch.name}
    return stack([*Configs({}).expand(DEFAULTS), Layer("the job", values)])


class Stack:
    def __init__(
        self,
        project: Project | None,
        references: Sequence[str],
        pythons: Sequence[str] = (),
        above: Sequence[Layer] = (),
    ) -> None:
        if project:
            _check_heading(project)
        configs = find_configs(project)
        self._defaults = configs.expand(DEFAULTS)
        self._project = project
        self._above: list[Layer] = []
        if project and (table := project.table("tool", "truewheel")) is not None:
            file = project.folder / "pyproject.toml"
            layer = parse_layer(f"{project.shown(file)} [tool.truewheel]", table, file)
            self._above += [*configs.expand(layer.extends, project.folder, f"{layer.origin}: 'extends'"), layer]
        self._above += [*configs.expand(references), *above]
        if pythons:
            self._above.append(parse_layer("--python", {"python": list(pythons)}))
        self._notes: list[str] = []
        if project and project.archive:
            self._defaults, self._above = (
                [self._distrusted(it, project) for it in layers] for layers in (self._defaults, self._above)
            )
        family = FAMILIES[stack([*self._defaults, *self._above]).settings.system]
        self._cibuildwheel = Cibuildwheel.of(project, family) if project else None

    @property
    def own_layers(self) -> list[Layer]:
        """Those above cibuildwheel's table."""
        return self._above

    def _distrusted(self, layer: Layer, sdist: Project) -> Layer:
        """An sdist is someone else's, and may not choose what this machine contacts or which variables it shows."""
        if not (layer.file and layer.file.resolve().is_relative_to(sdist.folder.resolve())):
            return layer
        keys = [key for key in ("download-hosts", "environment-pass") if layer.values.get(key)]
        self._notes += [
            f"{layer.origin}: an sdist's own '{it}' has no effect; set it in a file of your own" for it in keys
        ]
        return replace(layer, values={key: value for key, value in layer.values.items() if key not in keys})

    def resolve(self, python: Python | None = None) -> Resolved:
        """Without a Python, cibuildwheel's overrides do not apply."""
        theirs: list[Layer] = []
        notes: list[str] = []
        # Also what a variable inherits from the table.
        known = [*self._defaults, *self._above]
        if table := self._cibuildwheel:
            platform = machines_for(stack([*self._defaults, *table.target_layers(), *self._above]).settings).target
            build = platform.identifier(python) if python else None
            theirs, notes = table.read(build, platform, self._above)
            known.append(table.own_layer(build))
        resolved = stack([*self._defaults, *theirs, *self._above])
        private = self._private_variables(resolved, known)
        guard_secrets(resolved.settings, private)
        return replace(resolved, notes=(*notes, *self._notes), private_variables=private)

    def _private_variables(self, resolved: Resolved, layers: Sequence[Layer]) -> tuple[str, ...]:
        private = {*resolved.settings.environment, *resolved.settings.test_environment}
        for layer in layers:
            given = {*layer.values.get("environment", ()), *layer.values.get("test-environment", ())}
            if given & private and layer.file and _is_public(layer.file, self._project):
                private -= given
        return tuple(sorted({name for name, _ in private}))


def _is_public(file: Path, project: Project | None) -> bool:
    """Whether anyone who has the project has this file, as it is now."""
    if file.parent == bundled("build_configs"):
        return True
    if not project:
        return False
    if project.archive:
        return file.resolve().is_relative_to(project.folder)
    if not project.git_root or not project.follows_git:
        # Every sdist of it will hold this one.
        return file == project.folder / "pyproject.toml"
    return file.resolve().is_relative_to(project.git_root) and _is_committed(file.resolve(), project.git_root)


def _is_committed(file: Path, root: Path) -> bool:
    committed = git.run(root, "cat-file", "blob", f"HEAD:{file.relative_to(root)}", check=False)
    # `init --dry-run` plans with a pyproject.toml that is yet to be written.
    return file.exists() and committed.splitlines() == os.fsdecode(file.read_bytes()).removesuffix("\n").splitlines()


def check_combination(resolved: Resolved) -> None:
    """Refuse settings that are each valid, but cannot hold together."""
    settings, machines = resolved.settings, machines_for(resolved.settings)
    target = machines.target.arch

    def refuse(key: str, reason: str) -> SettingsError:
        stated = f"{resolved.origin(key)} sets '{key}' and {resolved.origin('target')} sets the target {target.name}"
        return SettingsError(f"{stated}, but {reason}", hint="build with one or the other")

    check_build_tools(resolved)
    if machines.target.name not in NEWEST:
        raise refuse("system", f"truewheel has no toolchain for {machines.target.name}")
    for key, (reason, way_round) in machines.target.limits.items():
        value, default = (getattr(it, attribute(key)) for it in (settings, Settings()))
        if value != default and not (isinstance(value, tuple) and set(value) <= {*machines.target.built_in}):
            stated = f"{resolved.origin(key)} sets '{key}', which {settings.system} cannot have: {reason}"
            raise SettingsError(stated, hint=way_round)
    if settings.cpu not in target.cpus:
        owner = next(other.name for other in ARCHITECTURES.values() if settings.cpu in other.cpus)
        raise refuse("cpu", f"{settings.cpu} is an instruction set of {owner}, which {target.name} processors lack")
    if settings.sanitizers and machines.is_emulated:
        raise refuse("sanitizers", "sanitizers need the real processor, and that target's tests run under QEMU")


def _check_heading(project: Project) -> None:
    """Under a misspelt heading, every setting would silently have no effect."""
    tools = project.table("tool")
    headings = [*project.pyproject, *(f"tool.{name}" for name in (tools if isinstance(tools, dict) else ()))]
    for heading in headings:
        name = heading.rpartition(".")[2].lower()
        if heading != "tool.truewheel" and get_close_matches(name, ["truewheel"], cutoff=0.85):
            message = f"{project.shown(project.folder / 'pyproject.toml')}: unknown table [{heading}]"
            raise SettingsError(message, hint="did you mean 'tool.truewheel'?")
