"""Describing a foreign target to build systems."""

import os
import shutil
import string
from pathlib import Path

from . import paths, protocol
from .systems import site_packages


def describe_target(target: protocol.CrossTarget, search_path: str) -> None:
    target_python = target["prefix"]
    # When cross-compiling, Meson trusts no NAME-config program unless the cross file names it.
    programs = {
        path.name: path for folder in reversed(search_path.split(":")) for path in Path(folder).glob("*-config")
    }
    listed = [f"{name} = '{path}'" for name, path in sorted(programs.items()) if path.parent != Path("/usr/bin")]
    values = {"machine": target["machine"], "venv": paths.VENV, "config_programs": "\n".join(listed)}
    values["endian"] = target["byte_order"]
    for path in map(Path, (paths.CMAKE_CROSS_FILE, paths.MESON_CROSS_FILE)):
        path.write_text(
            string.Template(Path(paths.GUEST, f"descriptions/{path.name}.in").read_text()).substitute(values)
        )

    for data in Path(target_python).glob("lib/python3*/_sysconfigdata_*_linux_*-*.py"):
        shutil.copy(data, paths.STARTUP)
    # The build's environment once more, with the target's interpreter.
    if not os.path.exists(paths.TARGET_VENV):
        os.makedirs(f"{paths.TARGET_VENV}/bin")
        os.symlink(f"{target_python}/bin/python", f"{paths.TARGET_VENV}/bin/python")
        os.symlink(site_packages(paths.VENV).parents[1], f"{paths.TARGET_VENV}/lib")
        Path(paths.TARGET_VENV, "pyvenv.cfg").write_text(f"home = {target_python}/bin\n")
