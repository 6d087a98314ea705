"""Runs a script of pypa/build's, which calls one hook of the backend, with predictable temporary names.

Backends build in temporary folders, whose random names would reach the binaries and defeat the compiler cache.
Seeding the names fixes that for every backend, and for a project's own `setup.py`.

With `--serve` it imports the backend first, and then forks for each script that the guest names.
"""

import gc
import marshal
import os
import sys


def _serve(orders: int, statuses: int, modules: "list[str]") -> None:
    """It returns in each fork."""
    gc.disable()
    for name in modules:
        try:  # noqa: SIM105  # contextlib is slow to import
            __import__(name)
        # If it matters, the hook will fail in the same way, and say so.
        except Exception:
            pass
    gc.freeze()
    gc.enable()
    with open(orders, "rb") as file:
        while file.peek(1):
            sys.argv, folder, variables = marshal.load(file)
            if not (child := os.fork()):
                os.close(statuses)
                os.chdir(folder)
                os.environ.update(variables)
                __import__("importlib").invalidate_caches()
                return
            os.write(statuses, str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])).encode())
    os._exit(0)


if __name__ == "__main__":
    # This folder must not hide a module from the backend. Pythons before 3.11 have no -P.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    del sys.argv[0]

    import atexit
    import runpy
    import tempfile

    if sys.argv[0] == "--serve":
        _serve(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
    # Imports make many objects and no garbage, and the search at the exit serves no one.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # A private function, but every interpreter that runs this is locked.
    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]
    runpy.run_path(sys.argv[0], run_name="__main__")
