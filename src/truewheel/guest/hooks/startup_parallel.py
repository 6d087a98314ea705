"""Runs when a build's Python starts, and makes setuptools compile the sources of one extension side by side.

Extensions stay in turn, since two of them may write the same object file.
"""

import os

from _truewheel_patching import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

# The compiler's base class, by the module where one version or another defines it.
_CLASSES = {"distutils.ccompiler": "CCompiler", "distutils.compilers.C.base": "Compiler"}
# That for MSVC has a loop of its own.
_WITH_OWN_LOOP = {"distutils._msvccompiler": "MSVCCompiler", "distutils.compilers.C.msvc": "Compiler"}


def install(workers: int) -> None:
    def watch(name: str, class_name: str, patch: "Callable[[Any, int], None]") -> None:
        def patch_own(module: "Any") -> None:
            if (compiler := getattr(module, class_name)).__module__ == module.__name__:
                patch(compiler, workers)

        for prefix in ("", "setuptools._"):
            after_import(prefix + name, patch_own)

    for classes, patch in ((_CLASSES, _patch), (_WITH_OWN_LOOP, _patch_loop)):
        for name, class_name in classes.items():
            watch(name, class_name, patch)


def _patch(compiler: "Any", workers: int) -> None:
    compile_in_turn = compiler.compile

    def compile_side_by_side(self: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        from concurrent.futures import ThreadPoolExecutor

        compile_one = self._compile
        # A project's own version may switch the compiler's state between files, or read each object at once.
        if "_compile" in vars(self) or "distutils." not in getattr(compile_one, "__module__", ""):
            return compile_in_turn(self, *args, **kwargs)
        calls: dict[str, Any] = {}
        self._compile = lambda *call: calls.setdefault(call[0], call)
        try:
            objects = compile_in_turn(self, *args, **kwargs)
        finally:
            del self._compile
        # The largest first, so that none is left to run alone at the end.
        order = sorted(calls.values(), key=lambda call: -os.path.getsize(call[1]) if os.path.isfile(call[1]) else 0)
        with ThreadPoolExecutor(workers) as pool:
            # On a failure, `map` cancels those that have not begun.
            list(pool.map(lambda call: compile_one(*call), order))
        return objects

    compiler.compile = compile_side_by_side


def _patch_loop(compiler: "Any", workers: int) -> None:
    compile_in_turn = compiler.compile

    def compile_side_by_side(self: "Any", sources: "Sequence[str]", *args: "Any", **kwargs: "Any") -> "Any":
        from concurrent.futures import ThreadPoolExecutor

        is_plain = all(os.path.isfile(it) and not os.fspath(it).endswith((".mc", ".rc")) for it in sources)
        if not is_plain or len(set(sources)) < 2:
            return compile_in_turn(self, sources, *args, **kwargs)
        if not self.initialized:
            self.initialize()
        order = sorted(set(sources), key=lambda source: -os.path.getsize(source))
        with ThreadPoolExecutor(workers) as pool:
            made = dict(zip(order, pool.map(lambda it: compile_in_turn(self, [it], *args, **kwargs), order)))
        return [file for source in sources for file in made[source]]

    compiler.compile = compile_side_by_side
