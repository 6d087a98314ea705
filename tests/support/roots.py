"""Roots of a few megabytes, made of this machine's own programs, for tests of a sandbox that need no build."""

import os
import re
import shutil
import subprocess

from truewheel.sandbox.interface import Root, Tree

PART_SIZE = 4 << 20
_PROGRAMS = ("bash", "cat", "chmod", "ln", "mkdir", "sleep")


class TinyRoots:
    def __init__(self, folder):
        self._folder = folder
        system = folder / "system"
        programs = [shutil.which(name) for name in _PROGRAMS]
        libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True))
        places = {it: it for it in libraries} | {it: f"/bin/{os.path.basename(it)}" for it in programs}
        for source, place in places.items():
            (copy := system / place.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
        (system / "bin/sh").symlink_to("bash")
        self._system = Tree(system, "/")

    def root(self, *names):
        """With a part of `PART_SIZE` for each name, whose file `name` holds that."""
        skeleton = self._folder / "-".join(("skeleton", *names))
        if not skeleton.exists():
            (skeleton / "var").mkdir(parents=True)
            (skeleton / "var/tmp").symlink_to("../tmp")
        return Root((self._system, *map(self._part, names)), skeleton)

    def _part(self, name):
        if not (folder := self._folder / name).exists():
            folder.mkdir()
            (folder / "name").write_text(name)
            (folder / "filling").write_bytes(os.urandom(PART_SIZE))
        return Tree(folder, f"/opt/{name}")
