"""Tested, reproducible manylinux wheels from a locked, offline toolchain.

The product is the `truewheel` command. Only the names in `__all__` are public; every submodule is private.
"""

__all__ = ["__version__"]
__version__ = "0.2.0"
