"""Stripping a wheel's binaries, vendoring their libraries, and describing what it then holds."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from .. import paths, protocol
from ..components import find_components, originals
from ..formats import repairer_of
from ..formats.sbom import write_sbom
from ..formats.wheel import add_label, files_of, pack, unpack
from ..linked_crates import bundled_archives, crate_components, linked_crates, suspect_flags
from ..shell import StepFailed, epoch, only_wheel
from ..wrapper.compiles import find_links


def repair(wheel: Path, request: protocol.Repair, env: Mapping[str, str]) -> None:
    os.makedirs(paths.FINAL_WHEEL)
    tree, kind = unpack(wheel, Path(paths.JOB, "unpacked")), repairer_of(request["format"])
    binaries = list(filter(kind.is_linked, files_of(tree)))
    if not binaries:
        # There is nothing to vendor. The host explains why such a wheel is refused.
        shutil.move(wheel, paths.FINAL_WHEEL)
        return
    links = find_links(binaries)
    observations = list(kind.past_the_wrapper({str(path.relative_to(tree)): path for path in binaries}, links))
    crates = linked_crates(binaries, links)
    for binary in binaries:
        observations += suspect_flags(str(binary.relative_to(tree)), crates.get(binary.name, []))
    for binary in binaries if request["strip"] else ():
        _save_names(binary, Path(paths.FUNCTION_NAMES, binary.relative_to(tree)))
        kind.strip(binary, is_prebuilt=binary.name not in links)
    name = add_label(tree, wheel.name, request["label"]) if request["label"] else wheel.name
    wheel.unlink()
    if request["plain_tag"] and all(map(kind.needs_only_the_system, binaries)):
        list(kind.tidy(tree, binaries, ()))
        kind.add_runtime(tree, binaries, strip_symbols=request["strip"])
        tagged = Path(paths.FINAL_WHEEL, f"{name.rpartition('-')[0]}-{request['plain_tag']}.whl")
        pack(tree, tagged, epoch(env), zipfile.ZIP_STORED)
        return
    pack(tree, wheel := wheel.with_name(name), epoch(env), zipfile.ZIP_STORED)

    path = f"{paths.TOOLS}:{env['PATH']}:{paths.FRONTEND}/bin"
    env = {**env, "PATH": path, "TRUEWHEEL_STRIP": "1" if request["strip"] else ""}
    kind.vendor(request["command"].replace("{wheel}", str(wheel)), wheel, request["folder"], env)
    repaired = only_wheel(paths.FINAL_WHEEL, "the repair command")
    tree = unpack(repaired, Path(paths.JOB, "repaired"))
    shipped = list(filter(kind.is_linked, files_of(tree)))
    vendored = [path for path in shipped if path.name not in {binary.name for binary in binaries}]
    observations += kind.tidy(tree, shipped, vendored)
    origins = originals(vendored, folders := kind.library_folders(env))
    for original in origins.values() if request["strip"] else ():
        kind.split_symbols(original)
    links |= (of_vendored := find_links(vendored))
    crates |= linked_crates(vendored, of_vendored)
    links |= {name: links[name] | bundled_archives(held) for name, held in crates.items()}
    built_here = {copy: origin for copy, origin in origins.items() if not origin.is_relative_to(paths.PARTS)}
    observations += kind.past_the_wrapper({str(copy.relative_to(tree)): it for copy, it in built_here.items()}, links)
    os.makedirs(paths.OBSERVATIONS, exist_ok=True)
    Path(paths.OBSERVATIONS, protocol.OBSERVATIONS_FILE).write_text(json.dumps(list(map(asdict, observations))))

    runtimes = kind.add_runtime(tree, shipped, strip_symbols=request["strip"])
    vendored = [path for path in vendored if path not in runtimes]
    links |= {copy.name: {origin} for copy, origin in runtimes.items() if origin.suffix == ".a"}
    whole = {copy: origin for copy, origin in runtimes.items() if copy.name not in links}
    # maturin vendors by itself if it is told a tag, and names its copies as auditwheel does.
    of_backend = [it for it in shipped if it.parent.suffix == ".libs" and it not in (*vendored, *runtimes)]
    whole |= originals(of_backend, folders)
    components = find_components(tree, shipped, [*vendored, *whole], origins | whole, links)
    write_sbom(next(tree.glob("*.dist-info")), [*components, *crate_components(crates)])
    # A project's own repair command may pack in any order, at any time.
    pack(tree, repaired, epoch(env), zipfile.ZIP_DEFLATED)


def _save_names(binary: Path, listing: Path) -> None:
    """For the audit, which names the functions that it finds fault with."""
    listing.parent.mkdir(parents=True, exist_ok=True)
    with listing.open("wb") as file:
        subprocess.run([paths.REAL_NM, "--defined-only", "--demangle", binary], stdout=file, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    # As cibuildwheel's repair command: a file with the request, the wheel, and the folder for the result.
    request_file, raw, out = map(Path, sys.argv[1:])
    try:
        repair(raw, json.loads(request_file.read_bytes()), dict(os.environ))
    except StepFailed as failure:
        sys.exit(failure.message)
    shutil.move(only_wheel(paths.FINAL_WHEEL), out)
