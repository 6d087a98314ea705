"""Keeping the sandbox of a failed job, for `truewheel shell`."""

import shutil
from dataclasses import replace
from pathlib import Path

import msgspec

from truewheel.files import digest
from truewheel.guest import paths
from truewheel.plan.jobs import Job
from truewheel.sandbox.session import Scene
from truewheel.store.buckets import ENTRY
from truewheel.store.disk import Store

_MOST_KEPT = 10


class Scenes:
    def __init__(self, store: Store, source: Path) -> None:
        self._store = store
        self._source = source.resolve()

    def _entry(self, job: Job) -> Path:
        return self._store.path("failed", digest(ascii(self._source), job.name))

    def keep(self, job: Job, scene: Scene, own: Path) -> None:
        """The trees below `own` are moved."""
        self.forget(job)
        entry = self._entry(job)

        def fill(folder: Path) -> None:
            trees = []
            for number, tree in enumerate(scene.trees):
                # The job has its own copy of the source.
                if tree.at in (paths.SOURCE, paths.CHECKOUT):
                    continue
                if tree.path.is_relative_to(own) or tree.at == paths.CORES:
                    (shutil.copytree if tree.at == paths.CORES else shutil.move)(tree.path, folder / str(number))
                    tree = replace(tree, path=entry / str(number))
                trees.append(tree)
            content = msgspec.json.encode(replace(scene, trees=tuple(trees)), enc_hook=str)
            (folder / "scene.json").write_bytes(content)

        self._store.ensure("failed", entry.name, fill, check=lambda _entry: "")
        with self._store.lock("failed"):
            kept = (path for path in entry.parent.iterdir() if ENTRY.fullmatch(path.name))
            for old in sorted(kept, key=lambda path: path.stat().st_mtime)[:-_MOST_KEPT]:
                self._store.remove(old)

    def forget(self, job: Job) -> None:
        if self._entry(job).exists():
            with self._store.lock("failed"):
                self._store.remove(self._entry(job))

    def find(self, job: Job) -> Scene | None:
        self._store.mark("failed", self._entry(job).name)
        try:
            content = (self._entry(job) / "scene.json").read_bytes()
            scene = msgspec.json.decode(content, type=Scene, dec_hook=lambda kind, text: kind(text))
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        trees = (*scene.place.root.parts, *scene.place.trees, *scene.trees)
        return scene if all(tree.path.exists() for tree in trees) else None
