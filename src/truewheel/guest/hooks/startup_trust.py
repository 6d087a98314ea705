"""Has Python trust the sandbox's proxy where a script names a bundle of its own, such as certifi's.

The bundle itself stays as it is, since a build may copy it into the wheel.
"""

import os
import sys

# Importing typing would slow every start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any


def install(authority: str) -> None:
    sys.meta_path.insert(0, _Finder(authority))


class _Finder:
    """It waits for the import of `ssl`, which is too slow to cause at every start."""

    def __init__(self, authority: str) -> None:
        self._authority = authority

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "ssl" or not os.path.exists(self._authority):
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name)
        run = spec.loader.exec_module

        def run_and_patch(module: "Any") -> None:
            run(module)
            load = module.SSLContext.load_verify_locations

            def load_ours_too(context: object, *args: object, **options: object) -> None:
                load(context, *args, **options)
                load(context, self._authority)

            module.SSLContext.load_verify_locations = load_ours_too

        spec.loader.exec_module = run_and_patch
        return spec  # type: ignore[no-any-return]
