"""Finding named configs, and following their `extends`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from truewheel.errors import SettingsError, suggest
from truewheel.files import bundled, read_toml
from truewheel.settings.layers import Layer, parse_layer

DEFAULTS = ("manylinux", "release")


def config_name(reference: str) -> str:
    return Path(reference).name.removesuffix(".toml")


class Configs:
    def __init__(self, folders: Mapping[Path, str], project: Path | None = None) -> None:
        """`folders` are a project's own, the first sought first, each with the name that messages give it."""
        self._folders = {folder.resolve(): shown for folder, shown in folders.items()}
        self._project = project
        self._own = set(self._folders)
        self._folders[bundled("build_configs")] = "built-in build_configs"

    def available(self) -> dict[str, Layer]:
        return {name: self._read(self._find(name, Path(), ())) for name in self._names()}

    def expand(self, references: Iterable[str], beside: Path = Path(), asked_by: str = "") -> list[Layer]:
        """The layers of these configs in order, each after those that it extends."""
        return [layer for reference in references for layer in self._expand(reference, beside, (), asked_by)]

    def _expand(self, reference: str, beside: Path, chain: tuple[Path, ...], asked_by: str) -> Iterator[Layer]:
        try:
            path = self._find(reference, beside, chain[-1:])
        except SettingsError as error:
            raise SettingsError(
                f"{asked_by}: {error.message}" if asked_by else error.message, hint=error.hint
            ) from None
        if path in chain:
            raise SettingsError(f"configs extend each other: {' -> '.join(p.stem for p in (*chain, path))}")
        layer = self._read(path)
        for parent in layer.extends:
            yield from self._expand(parent, path.parent, (*chain, path), f"{layer.origin}: 'extends'")
        yield layer

    def _find(self, reference: str, beside: Path, asking: tuple[Path, ...]) -> Path:
        if reference.endswith(".toml") or "/" in reference:
            if not (beside / reference).is_file():
                name = config_name(reference)
                hint = f"did you mean the config '{name}'?" if name in self._names() else ""
                raise SettingsError(f"there is no config file {beside / reference}", hint=hint)
            return (beside / reference).resolve()
        found = [path for folder in self._folders if (path := folder / f"{reference}.toml").is_file()]
        if not found:
            raise SettingsError(f"there is no config '{reference}'", hint=suggest(reference, self._names()))
        for path in (path for path in found if path.parent in self._own):
            if self._project and not path.resolve().is_relative_to(self._project.resolve()):
                raise SettingsError(f"{path} is a link that leaves the project, and those are never followed")
        # A project's `release` that extends "release" means the one that it hides.
        hidden = [later for path, later in pairwise(found) if path in asking]
        return (hidden or found)[0]

    def _names(self) -> list[str]:
        # Editors and macOS leave hidden companions of files.
        return sorted({path.stem for folder in self._folders for path in folder.glob("[!.]*.toml") if path.is_file()})

    def _read(self, path: Path) -> Layer:
        origin = f"{self._folders.get(path.parent, path.parent)}/{path.name}"
        return parse_layer(origin, read_toml(path, origin), path)
