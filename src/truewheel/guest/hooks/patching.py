"""Adjusting a module of the build's Python when something imports it, since importing it at every start is slow."""

import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

_patches: "dict[str, Callable[[Any], object]]" = {}


def after_import(name: str, patch: "Callable[[Any], object]") -> None:
    if not _patches:
        sys.meta_path.insert(0, _Finder)
    _patches[name] = patch


class _Finder:
    @staticmethod
    def find_spec(name: str, path: "Sequence[str] | None" = None, _target: object = None) -> "ModuleSpec | None":
        if name not in _patches or not (spec := PathFinder.find_spec(name, path)) or not spec.loader:
            return None
        run_module = spec.loader.exec_module

        def run_and_patch(module: "Any") -> None:
            run_module(module)
            _patches[name](module)

        spec.loader.exec_module = run_and_patch  # type: ignore[method-assign]
        return spec
