"""Tested, reproducible manylinux wheels from a locked, offline toolchain.

The names in `__all__` and `truewheel.nox.sessions` are public. Every other submodule is private.
"""

__all__ = [
    "BuildResult",
    "Failure",
    "Finding",
    "Interrupted",
    "JobError",
    "JobResult",
    "LockError",
    "MachineError",
    "PythonResult",
    "SettingsError",
    "TruewheelError",
    "Wheel",
    "__version__",
    "build",
]
__version__ = "0.2.0"

# Every start of the command imports this file, so it imports nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from truewheel import nox as nox
    from truewheel.api import build
    from truewheel.api.results import BuildResult, Failure, Finding, JobResult, PythonResult, Wheel
    from truewheel.errors import Interrupted, JobError, LockError, MachineError, SettingsError, TruewheelError
else:

    def __getattr__(name):
        from importlib import import_module

        if name == "nox":
            return import_module("truewheel.nox")
        if name not in __all__:
            raise AttributeError(f"module 'truewheel' has no attribute '{name}'")
        modules = (import_module(f"truewheel.{it}") for it in ("errors", "api.results", "api"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__():
        return __all__
