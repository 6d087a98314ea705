"""Stripping a wheel's binaries, vendoring their libraries, and describing what it then holds."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from .. import paths, protocol
from ..components import find_components, originals
from ..formats.elf.auditing import run_repair_command
from ..formats.elf.cxx_runtime import provide_runtime, read_settings, runtime_origins
from ..formats.elf.data_paths import sandbox_paths
from ..formats.elf.payloads import payload_of
from ..formats.elf.symbols import is_linked_elf, save_names, split_symbols, strip
from ..formats.sbom import write_sbom
from ..formats.wheel import add_label, files_of, pack, unpack
from ..linked_crates import bundled_archives, crate_components, linked_crates, suspect_flags
from ..shell import StepFailed, epoch, only_wheel
from ..wrapper.bypass import past_the_wrapper
from ..wrapper.compiles import find_links


def repair(wheel: Path, request: protocol.Repair, env: Mapping[str, str]) -> None:
    os.makedirs(paths.FINAL_WHEEL)
    tree = unpack(wheel, Path(paths.JOB, "unpacked"))
    binaries = _binaries(tree)
    if not binaries:
        # There is nothing for auditwheel to do. The host explains why such a wheel is refused.
        shutil.move(wheel, paths.FINAL_WHEEL)
        return
    links = find_links(binaries)
    observations = list(past_the_wrapper({str(path.relative_to(tree)): path for path in binaries}, links))
    crates = linked_crates(binaries, links)
    for binary in binaries:
        observations += suspect_flags(str(binary.relative_to(tree)), crates.get(binary.name, []))
    if request["strip"]:
        for binary in binaries:
            save_names(binary, Path(paths.FUNCTION_NAMES, binary.relative_to(tree)))
            # What follows a prebuilt binary may be a signature of it.
            if binary.name in links or not payload_of(binary):
                strip(binary)
    name = add_label(tree, wheel.name, request["label"]) if request["label"] else wheel.name
    wheel.unlink()
    pack(tree, wheel.with_name(name), epoch(env), zipfile.ZIP_STORED)

    path = f"{paths.TOOLS}:{env['PATH']}:{paths.FRONTEND}/bin"
    env = {**env, "PATH": path, "TRUEWHEEL_STRIP": "1" if request["strip"] else ""}
    try:
        run_repair_command(request["command"].replace("{wheel}", str(wheel.with_name(name))), request["folder"], env)
    except StepFailed:
        # auditwheel does not say which symbol of which library is too new. The host's audit of this wheel will.
        argv = [
            f"{paths.FRONTEND}/bin/auditwheel",
            "repair",
            "--plat=auto",
            "-z0",
            f"-w{paths.REJECTED_WHEEL}",
            str(wheel.with_name(name)),
        ]
        subprocess.run(argv, env=env, capture_output=True)
        raise
    repaired = only_wheel(paths.FINAL_WHEEL, "the repair command")
    tree = unpack(repaired, Path(paths.JOB, "repaired"))
    shipped = _binaries(tree)
    for binary in shipped:
        _forget_toolchain_folders(binary)
    vendored = [path for path in shipped if path.name not in {binary.name for binary in binaries}]
    origins = originals(vendored, env)
    for original in origins.values() if request["strip"] else ():
        split_symbols(original)
    links |= (of_vendored := find_links(vendored))
    crates |= linked_crates(vendored, of_vendored)
    links |= {name: links[name] | bundled_archives(held) for name, held in crates.items()}
    built_here = {copy: origin for copy, origin in origins.items() if not origin.is_relative_to(paths.PARTS)}
    observations += past_the_wrapper({str(copy.relative_to(tree)): it for copy, it in built_here.items()}, links)
    observations += sandbox_paths(tree, shipped, vendored)
    os.makedirs(paths.OBSERVATIONS, exist_ok=True)
    Path(paths.OBSERVATIONS, protocol.OBSERVATIONS_FILE).write_text(json.dumps(list(map(asdict, observations))))

    provide_runtime(tree, shipped, read_settings(), strip_symbols=request["strip"])
    # The repair command may have called for it already.
    runtimes = runtime_origins(tree)
    vendored = [path for path in vendored if path not in runtimes]
    links |= {copy.name: {origin} for copy, origin in runtimes.items() if origin.suffix == ".a"}
    whole = {copy: origin for copy, origin in runtimes.items() if copy.name not in links}
    # maturin vendors by itself if it is told a tag, and names its copies as auditwheel does.
    whole |= originals([it for it in shipped if it.parent.suffix == ".libs" and it not in (*vendored, *runtimes)], env)
    components = find_components(tree, shipped, [*vendored, *whole], origins | whole, links)
    write_sbom(next(tree.glob("*.dist-info")), [*components, *crate_components(crates)])
    # A project's own repair command may pack in any order, at any time.
    pack(tree, repaired, epoch(env), zipfile.ZIP_DEFLATED)


def add_cxx_runtime(wheel: Path, settings: protocol.CxxRuntime) -> None:
    """To a wheel that auditwheel has repaired, if it needs one."""
    with tempfile.TemporaryDirectory() as folder:
        tree = unpack(wheel, Path(folder))
        if provide_runtime(tree, _binaries(tree), settings, strip_symbols=bool(os.environ.get("TRUEWHEEL_STRIP"))):
            pack(tree, wheel, epoch(os.environ), zipfile.ZIP_DEFLATED)


def _binaries(tree: Path) -> list[Path]:
    return [path for path in files_of(tree) if is_linked_elf(path)]


def _forget_toolchain_folders(binary: Path) -> None:
    """A search path into a part comes from sysconfig or pkg-config, so that it is not the project's fault."""
    folders, content = (paths.PARTS, paths.CUDA_HOME), binary.read_bytes()
    if not any(folder.encode() in content for folder in folders):
        return
    entries = subprocess.run(
        [paths.REAL_PATCHELF, "--print-rpath", binary], capture_output=True, text=True
    ).stdout.split(":")
    kept = [entry.strip() for entry in entries if not entry.startswith(folders)]
    if len(kept) < len(entries):
        change = ["--force-rpath", "--set-rpath", ":".join(kept)] if kept else ["--remove-rpath"]
        subprocess.run([f"{paths.TOOLS}/patchelf", *change, binary], check=True)


if __name__ == "__main__":
    # As cibuildwheel's repair command: a file with the request, the wheel, and the folder for the result.
    try:
        repair(Path(sys.argv[2]), json.loads(Path(sys.argv[1]).read_bytes()), os.environ)
    except StepFailed as failure:
        sys.exit(failure.message)
    shutil.move(only_wheel(paths.FINAL_WHEEL), sys.argv[3])
