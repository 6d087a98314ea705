"""The programs that rewrite binaries, as builds and repair commands get them."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .. import paths
from ..formats.elf.payloads import keeping_payload, payload_of
from ..garbage import collect_seldom


def main(tool: str, *args: str) -> int:
    collect_seldom()
    return {"strip": _strip, "patchelf": _patchelf, "auditwheel": _auditwheel}[tool](list(args))


def _strip(args: list[str]) -> int:
    """A file with a payload is left as it is."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("-o")
    options, rest = parser.parse_known_args(args)
    spared = [] if "--only-keep-debug" in args else [arg for arg in rest if payload_of(Path(arg))]
    if spared and options.o:
        return 0 if options.o == spared[0] else subprocess.run(["cp", spared[0], options.o]).returncode
    kept = [arg for arg in args if arg not in spared]
    if spared and not any(map(os.path.isfile, kept)):
        return 0
    return subprocess.run([paths.REAL_STRIP, *kept]).returncode


def _patchelf(args: list[str]) -> int:
    with ExitStack() as stack:
        for arg in filter(os.path.isfile, args):
            stack.enter_context(keeping_payload(Path(arg)))
        return subprocess.run([paths.REAL_PATCHELF, *args]).returncode


def _auditwheel(args: list[str]) -> int:
    """It accepts any need of libstdc++, since the wheel then gets a runtime of its own."""
    from auditwheel.main import main as run

    from ..formats.elf import cxx_runtime, policy, repairing

    sys.argv = ["auditwheel", *args]
    _hasten_auditwheel()
    if "repair" not in args or not (settings := cxx_runtime.read_settings()):
        return run() or 0
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("-w", "--wheel-dir", type=Path, default=os.environ.get("AUDITWHEEL_WHEEL_DIR", "wheelhouse"))
    folder = parser.parse_known_args(args)[0].wheel_dir
    earlier = {wheel: wheel.stat().st_mtime_ns for wheel in folder.glob("*.whl")}
    with tempfile.TemporaryDirectory() as scratch:
        policy.adjust_auditwheel(settings["platform"], Path(scratch))
        status = run() or 0
    for wheel in folder.glob("*.whl"):
        # truewheel's own repair sees to what lands there, and packs it only once.
        if earlier.get(wheel) != wheel.stat().st_mtime_ns and folder != Path(paths.FINAL_WHEEL):
            repairing.add_cxx_runtime(wheel, settings)
    return status


def _hasten_auditwheel() -> None:
    """Most of its time would go to reading the same sections again, and tables of hashes that it never uses."""
    from auditwheel import repair
    from elftools.elf import elffile, sections

    reader: Any = elffile.ELFFile
    read_section = reader.get_section

    def get_section(elf: Any, number: int, *args: Any, **more: Any) -> Any:
        known = vars(elf).setdefault("_sections_by_number", {})
        if args or more or number not in known:
            known[number] = read_section(elf, number, *args, **more)
        return known[number]

    def check_call(argv: list[Any]) -> None:
        """As tool.sh would, without another Python."""
        if argv[0] != "strip" or not os.environ.get("TRUEWHEEL_STRIP"):
            subprocess.check_call(argv)
        elif status := _strip(list(map(str, argv[1:]))):
            raise subprocess.CalledProcessError(status, argv)

    reader.get_section = get_section
    for name in ("_make_elf_hash_section", "_make_gnu_hash_section"):
        setattr(reader, name, lambda elf, header, name: sections.Section(header, name, elf))
    vars(repair)["check_call"] = check_call
