"""A project's layers of settings, in their order of precedence."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from truewheel.errors import SettingsError
from truewheel.files import read_toml
from truewheel.locks import toolchains
from truewheel.pythons import Python
from truewheel.settings import cibuildwheel
from truewheel.settings.configs import DEFAULTS, Configs
from truewheel.settings.layers import Layer, Resolved, parse_layer, stack
from truewheel.source.project import Project
from truewheel.targets import TARGETS


def identifier(python: Python, target: str) -> str:
    """cibuildwheel's name for a build, which `build`, `skip`, `test-skip` and `select` match."""
    return f"{python.abi}-manylinux_{target}"


def find_configs(project: Project | None) -> Configs:
    if project is None:
        return Configs({Path("build_configs"): "build_configs"})
    folders = [root / "build_configs" for root in (project.folder, project.git_root) if root]
    return Configs({folder: project.shown(folder) for folder in folders}, project.git_root or project.folder)


def default_settings(target: str) -> Resolved:
    return stack([*Configs({}).expand(DEFAULTS), Layer("the job", {"target": target})])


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
        self._cibuildwheel = _cibuildwheel_table(project) if project else None
        self._above: list[Layer] = []
        if project and (table := project.table("tool", "truewheel")) is not None:
            layer = parse_layer(f"{project.shown(project.folder / 'pyproject.toml')} [tool.truewheel]", table)
            self._above += [*configs.expand(layer.extends, project.folder, f"{layer.origin}: 'extends'"), layer]
        self._above += [*configs.expand(references), *above]
        if pythons:
            self._above.append(parse_layer("--python", {"python": list(pythons)}))

    @property
    def notes(self) -> list[str]:
        return self._cibuildwheel.notes if self._cibuildwheel else []

    def resolve(self, python: Python | None = None) -> Resolved:
        """Without a Python, cibuildwheel's overrides do not apply."""
        layers = list(self._defaults)
        if table := self._cibuildwheel:
            build = identifier(python, self.resolve().settings.target) if python else None
            layers.append(parse_layer(table.origin, table.values(build)))
        return stack([*layers, *self._above])


def check_combination(resolved: Resolved) -> None:
    """Refuse settings that are each valid, but cannot hold together."""
    settings, target = resolved.settings, TARGETS[resolved.settings.target]

    def refuse(key: str, reason: str) -> SettingsError:
        stated = f"{resolved.origin(key)} sets '{key}' and {resolved.origin('target')} sets the target {target.name}"
        return SettingsError(f"{stated}, but {reason}", hint="build with one or the other")

    if settings.cpu not in target.cpus:
        owner = next(other.name for other in TARGETS.values() if settings.cpu in other.cpus)
        raise refuse("cpu", f"{settings.cpu} is an instruction set of {owner}, which {target.name} processors lack")
    if target.part(settings.toolchain) not in toolchains.names():
        raise refuse("toolchain", f"no locked {settings.toolchain} compiles for {target.name}")
    if settings.time_trace and settings.toolchain != "clang":
        message = f"{resolved.origin('time-trace')} sets 'time-trace', which needs the clang toolchain"
        raise SettingsError(message, hint="add --config clang")
    if settings.sanitizers and target.is_foreign:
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


def _cibuildwheel_table(project: Project) -> cibuildwheel.Table | None:
    path = next(filter(None, map(project.find, cibuildwheel.FILES)), None)
    if path is None:
        return None
    tools = read_toml(path, project.shown(path)).get("tool")
    if not isinstance(tools, dict) or "cibuildwheel" not in tools:
        if path.name != "pyproject.toml":
            raise SettingsError(f"{project.shown(path)} has no [tool.cibuildwheel] table", hint="add that heading")
        return None
    return cibuildwheel.Table(f"{project.shown(path)} [tool.cibuildwheel]", tools["cibuildwheel"])
