"""Keeping the sandbox of a failed job, for `truewheel shell`."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from truewheel.files import digest
from truewheel.guest import paths
from truewheel.plan.jobs import Job
from truewheel.sandbox.interface import SandboxState
from truewheel.settings.passed import Passed, values_of
from truewheel.store.buckets import ENTRY
from truewheel.store.disk import Store
from truewheel.store.records import read_cached, write_cached

_MOST_KEPT = 10


class FailedSandboxes:
    def __init__(self, store: Store, source: Path) -> None:
        self._store = store
        self._source = source.resolve()

    def _entry(self, job: Job) -> Path:
        return self._store.path("failed", digest(ascii(self._source), job.name))

    def keep(self, job: Job, state: SandboxState, own: Path) -> list[str]:
        """The trees below `own` are moved. It keeps nothing that holds passed values, and returns their names."""
        self.forget(job)
        entry, state = self._entry(job), _passing(state, {})
        if held := _held_in(state, own, [it for it in job.passed if it.secrecy != "common"]):
            return held

        def fill(folder: Path) -> None:
            trees = []
            for number, tree in enumerate(state.trees):
                # The job has its own copy of the source.
                if tree.at in (paths.SOURCE, paths.CHECKOUT):
                    continue
                if tree.path.is_relative_to(own) or tree.at == paths.CORES:
                    (shutil.copytree if tree.at == paths.CORES else shutil.move)(tree.path, folder / str(number))
                    tree = replace(tree, path=entry / str(number))
                trees.append(tree)
            write_cached(folder / "state", replace(state, trees=tuple(trees)))

        self._store.ensure("failed", entry.name, fill, check=lambda _entry: "")
        with self._store.lock("failed"):
            kept = (path for path in entry.parent.iterdir() if ENTRY.fullmatch(path.name))
            for old in sorted(kept, key=lambda path: path.stat().st_mtime)[:-_MOST_KEPT]:
                self._store.remove(old)
        return []

    def forget(self, job: Job) -> None:
        if self._entry(job).exists():
            with self._store.lock("failed"):
                self._store.remove(self._entry(job))

    def find(self, job: Job) -> SandboxState | None:
        self._store.mark("failed", self._entry(job).name)
        if not (state := read_cached(self._entry(job) / "state", SandboxState)):
            return None
        trees = (*state.root.root.parts, *state.root.trees, *state.trees)
        return _passing(state, values_of(job.passed)) if all(tree.path.exists() for tree in trees) else None


def _passing(state: SandboxState, values: dict[str, str]) -> SandboxState:
    return replace(state, shell={**state.shell, "passed": values})


def _held_in(state: SandboxState, own: Path, passed: Sequence[Passed]) -> list[str]:
    """Build systems write their variables into files, and the tests' assignments hold what the build's became."""
    if not passed:
        return []
    words = "\n".join(word for _, word in state.shell["assignments"]).replace("'\"'\"'", "'").encode()
    held = {it.name for it in passed if it.is_in(words)}
    for path in (path for tree in state.trees if tree.path.is_relative_to(own) for path in tree.path.rglob("*")):
        with suppress(OSError):
            if not held and path.is_file() and not path.is_symlink():
                content = path.read_bytes()
                held = {it.name for it in passed if it.is_in(content)}
    return sorted(held)
