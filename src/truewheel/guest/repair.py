"""Stripping, labelling, describing and repairing a wheel, and packing it the same way every time."""

import base64
import csv
import hashlib
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from . import paths, protocol
from .bypass import past_the_wrapper
from .compiles import find_links
from .components import find_components, originals
from .cxx_runtime import provide_runtime, read_settings, runtime_origins
from .data_paths import sandbox_paths
from .payloads import payload_of
from .sbom import write_sbom
from .shell import StepFailed, check_member, epoch, only_wheel, run_command
from .symbols import is_linked_elf, save_names, split_symbols, strip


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
    if request.strip:
        for binary in binaries:
            save_names(binary, Path(paths.FUNCTION_NAMES, binary.relative_to(tree)))
            # What follows a prebuilt binary may be a signature of it.
            if binary.name in links or not payload_of(binary):
                strip(binary)
    name = _add_label(tree, wheel.name, request.label) if request.label else wheel.name
    wheel.unlink()
    _pack(tree, wheel.with_name(name), epoch(env), zipfile.ZIP_STORED)

    path = f"{paths.TOOLS}:{env['PATH']}:{paths.FRONTEND}/bin"
    env = {**env, "PATH": path, "TRUEWHEEL_STRIP": "1" if request.strip else ""}
    try:
        run_command(request.command.replace("{wheel}", str(wheel.with_name(name))), request.folder, env)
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
    for original in origins.values() if request.strip else ():
        split_symbols(original)
    links |= find_links(vendored)
    built_here = {copy: origin for copy, origin in origins.items() if not origin.is_relative_to(paths.PARTS)}
    observations += past_the_wrapper({str(copy.relative_to(tree)): it for copy, it in built_here.items()}, links)
    observations += sandbox_paths(tree, shipped, vendored)
    os.makedirs(paths.OBSERVATIONS, exist_ok=True)
    Path(paths.OBSERVATIONS, protocol.OBSERVATIONS_FILE).write_text(json.dumps(list(map(asdict, observations))))

    provide_runtime(tree, shipped, read_settings(), strip_symbols=request.strip)
    # The repair command may have called for it already.
    runtimes = runtime_origins(tree)
    vendored = [path for path in vendored if path not in runtimes]
    links |= {copy.name: {origin} for copy, origin in runtimes.items() if origin.suffix == ".a"}
    whole = {copy: origin for copy, origin in runtimes.items() if copy.name not in links}
    components = find_components(tree, shipped, [*vendored, *whole], origins | whole, links)
    write_sbom(next(tree.glob("*.dist-info")), components)
    # A project's own repair command may pack in any order, at any time.
    _pack(tree, repaired, epoch(env), zipfile.ZIP_DEFLATED)


def add_cxx_runtime(wheel: Path, settings: protocol.CxxRuntime) -> None:
    """To a wheel that auditwheel has repaired, if it needs one."""
    with tempfile.TemporaryDirectory() as folder:
        tree = unpack(wheel, Path(folder))
        if provide_runtime(tree, _binaries(tree), settings, strip_symbols=bool(os.environ.get("TRUEWHEEL_STRIP"))):
            _pack(tree, wheel, epoch(os.environ), zipfile.ZIP_DEFLATED)


def _binaries(tree: Path) -> list[Path]:
    return [path for path in _files(tree) if is_linked_elf(path)]


def _forget_toolchain_folders(binary: Path) -> None:
    """A search path into a part comes from sysconfig or pkg-config, so that it is not the project's fault."""
    if paths.PARTS.encode() not in binary.read_bytes():
        return
    entries = subprocess.run(
        [paths.REAL_PATCHELF, "--print-rpath", binary], capture_output=True, text=True
    ).stdout.split(":")
    kept = [entry.strip() for entry in entries if not entry.startswith(paths.PARTS)]
    if len(kept) < len(entries):
        change = ["--force-rpath", "--set-rpath", ":".join(kept)] if kept else ["--remove-rpath"]
        subprocess.run([f"{paths.TOOLS}/patchelf", *change, binary], check=True)


def unpack(wheel: Path, tree: Path) -> Path:
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = archive.infolist()
            if len(members) > protocol.MOST_FILES or sum(it.file_size for it in members) > protocol.MOST_BYTES:
                most = f"{protocol.MOST_FILES:,} files or {protocol.MOST_BYTES >> 30} GiB"
                raise StepFailed(f"{wheel.name} is refused: it holds more than {most}, which is the limit")
            for member in members:
                check_member(wheel, member.filename)
                path = archive.extract(member, tree)
                if (member.external_attr >> 16) & 0o111:
                    os.chmod(path, 0o755)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise StepFailed(f"{wheel.name} is not a valid wheel: {error}") from None
    if len(list(tree.glob("*.dist-info/METADATA"))) != 1:
        raise StepFailed(f"{wheel.name} is not a valid wheel: it must have one .dist-info folder with a METADATA")
    return tree


def _files(tree: Path) -> list[Path]:
    return sorted(path for path in tree.rglob("*") if path.is_file())


def _add_label(tree: Path, wheel_name: str, label: str) -> str:
    """Add to the local version wherever a wheel states its version, and return the wheel's new name."""

    def labelled(version: str) -> str:
        return f"{version}{'.' if '+' in version else '+'}{label}"

    (info,) = tree.glob("*.dist-info")
    metadata = info / "METADATA"
    metadata.write_bytes(
        re.sub(
            rb"(?mi)^Version: *(\S+)",
            lambda match: f"Version: {labelled(match[1].decode())}".encode(),
            metadata.read_bytes(),
            count=1,
        )
    )
    for folder in (info, info.with_suffix(".data")):
        if folder.exists():
            folder.rename(tree / f"{labelled(folder.stem)}{folder.suffix}")
    project, version, tags = wheel_name.split("-", 2)
    return f"{project}-{labelled(version)}-{tags}"


def _pack(tree: Path, wheel: Path, seconds: int, compression: int) -> None:
    """Members in sorted order with the metadata last, one time, two modes, and a new RECORD."""
    (info,) = tree.glob("*.dist-info")
    record = info / "RECORD"
    files = sorted((path for path in _files(tree) if path != record), key=lambda path: path.is_relative_to(info))
    with record.open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        for path in files:
            digest = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).rstrip(b"=").decode()
            writer.writerow([path.relative_to(tree), f"sha256={digest}", path.stat().st_size])
        writer.writerow([record.relative_to(tree), "", ""])
    with zipfile.ZipFile(wheel, "w") as archive:
        for path in [*files, record]:
            member = zipfile.ZipInfo(str(path.relative_to(tree)), time.gmtime(seconds)[:6])
            member.external_attr = (stat.S_IFREG | (0o755 if path.stat().st_mode & 0o100 else 0o644)) << 16
            archive.writestr(member, path.read_bytes(), compression)


if __name__ == "__main__":
    # As cibuildwheel's repair command: a file with the request, the wheel, and the folder for the result.
    try:
        repair(Path(sys.argv[2]), protocol.Repair(**json.loads(Path(sys.argv[1]).read_bytes())), os.environ)
    except StepFailed as failure:
        sys.exit(failure.message)
    shutil.move(only_wheel(paths.FINAL_WHEEL), sys.argv[3])
