"""What every Python of the tests' environment does as it starts: hide the project's source, and record the tests.

Tests may examine `sys.modules` and the environment, so this imports next to nothing and sets no variable. The test
runners are adjusted when something imports them.
"""

import marshal
import os
from importlib.machinery import FileFinder, ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

# The folder for the records, that of the environment and the toolchains, and the files that must not be imported.
reports = _parts = ""
_hidden: frozenset[str] = frozenset()
# What else the guest asks for, and the file that says it all.
wishes: "dict[str, Any]" = {}
_settings = ""


def read_settings() -> None:
    global reports, _parts, _hidden, wishes
    with open(_settings, "rb") as file:
        reports, _parts, _hidden, wishes = marshal.load(file)


def install(settings: str) -> None:
    global _settings
    # A virtual environment's Python reads its .pth files twice.
    if reports:
        return
    _settings = settings
    read_settings()
    if wishes.get("crashes"):
        _watch_for_crashes(wishes["crashes"])
    if wishes.get("steering") or wishes.get("counted"):
        __import__("_truewheel_steering").at_start()
    find_spec = FileFinder.find_spec

    def find_visible_spec(self: FileFinder, name: str, target: "ModuleType | None" = None) -> "ModuleSpec | None":
        spec = find_spec(self, name, target)
        if spec and name in _ADJUSTMENTS:
            _after_loading(spec)
        if not (spec and spec.origin and is_hidden(spec.origin)):
            return spec
        if not spec.submodule_search_locations:
            return None
        # Without its __init__.py a folder loses to the installed package, while the tests within it can be imported.
        portion = ModuleSpec(name, None)
        portion.submodule_search_locations = spec.submodule_search_locations
        return portion

    FileFinder.find_spec = find_visible_spec  # type: ignore[method-assign, assignment]


def _watch_for_crashes(library: str) -> None:
    """See preloads/crashes.c. It is no module, but a failed import loads it, and needs no ctypes."""
    import _imp
    import _signal
    import faulthandler

    if hasattr(_signal, "SIGURG"):
        faulthandler.register(_signal.SIGURG, 2)
    try:  # noqa: SIM105  # contextlib is slow to import
        _imp.create_dynamic(ModuleSpec("crashes", None, origin=library))
    except ImportError:
        pass


def is_hidden(path: "str | os.PathLike[str]") -> bool:
    folder, name = os.path.split(path)
    return not folder.startswith(_parts) and os.path.join(os.path.realpath(folder), name) in _hidden


def _after_loading(spec: "Any") -> None:
    execute = spec.loader.exec_module

    def exec_module(module: "ModuleType") -> None:
        execute(module)
        _ADJUSTMENTS[spec.name](module)

    spec.loader.exec_module = exec_module


def _adjust_pytest(config: "Any") -> None:
    # PYTEST_PLUGINS would be lost under tox or `env -i`, and would break a pytest in another environment.
    config.default_plugins = (*config.default_plugins, "_truewheel_pytest")


def _adjust_unittest(unittest: "ModuleType") -> None:
    __import__("_truewheel_unittest").install(unittest)


_ADJUSTMENTS = {"_pytest.config": _adjust_pytest, "unittest": _adjust_unittest}
