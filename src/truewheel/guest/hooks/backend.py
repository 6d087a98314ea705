"""Runs a script of pypa/build's, which calls one hook of the backend, with predictable temporary names.

Backends build in temporary folders, whose random names would reach the binaries and defeat the compiler cache.
Seeding the names fixes that for every backend, and for a project's own `setup.py`.
"""

import sys

if __name__ == "__main__":
    # This folder must not hide a module from the backend. Pythons before 3.11 have no -P.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    del sys.argv[0]

    import runpy
    import tempfile

    # A private function, but every interpreter that runs this is locked.
    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]
    runpy.run_path(sys.argv[0], run_name="__main__")
