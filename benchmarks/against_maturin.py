"""Builds of rpds-py beside `maturin build --release` on the host, with the same rustc, linker and maturin.

Neither waits for the network. maturin also finds its crates unpacked and cargo's index read, and it runs no audit.
"""

import argparse
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import venv
from collections import defaultdict
from pathlib import Path

from common import TRUEWHEEL, build, download_sdist, make_cold, print_table, read_corpus, timed
from truewheel.fetch.conda_forge import CondaForge
from truewheel.languages.compilers import FOR_BUILD
from truewheel.locks import toolchains
from truewheel.observer import Observer
from truewheel.profile import model
from truewheel.source.project import open_project
from truewheel.store.disk import Store

_MOST = 1.15
_PYTHON = "3.12"
_EDITED = "src/lib.rs"


def maturin_command(source: Path, scratch: Path, log: str) -> tuple[list[str], dict[str, str]]:
    """`log` is that of truewheel's build, which names its maturin."""
    conda = CondaForge(Store(Observer()), offline=True)
    names = ("rust", "gcc", FOR_BUILD.system_part, f"python-{_PYTHON}")
    rust, gcc, system, python = (conda.fetch(toolchains.read_lock(name)) for name in names)
    # It would write bytecode into the store's, which truewheel's next build would find damaged and install again.
    python = Path(shutil.copytree(python, scratch / "python", symlinks=True))
    venv.create(tools := scratch / "maturin", with_pip=True)
    version = log.partition("using maturin-")[2].partition("-")[0]
    subprocess.run([tools / "bin/pip", "install", "-q", f"maturin=={version}"], check=True)
    variables = {
        "PATH": f"{rust}/bin:{os.environ['PATH']}",
        "CARGO_TARGET_DIR": str(scratch / "target"),
        "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER": f"{gcc}/bin/{FOR_BUILD.triplet}-cc",
        "CARGO_ENCODED_RUSTFLAGS": f"-Clink-arg=--sysroot={system}/{FOR_BUILD.triplet}/sysroot",
        "RUSTC_WRAPPER": "",
    }
    manifest = f"--manifest-path={source}/Cargo.toml"
    timed([f"{rust}/bin/cargo", "fetch", manifest], variables)
    options = [manifest, "--offline", f"--interpreter={python}/bin/python", f"--out={scratch / 'maturin-out'}"]
    return [str(tools / "bin/maturin"), "build", "--release", *options], variables


def compiled(out: Path) -> list[str]:
    """The crates that the last build did not find in the cache."""
    events = json.loads(gzip.decompress((out / ".reports" / model.FILE).read_bytes()))["traceEvents"]
    return [it["name"] for it in events if it.get("cat") == "compile" and it["args"].get("cache") == "miss"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11)
    parser.add_argument("--sandbox", default="bwrap")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, flags = Path(folder), ["--no-test", f"--python={_PYTHON}", f"--sandbox={args.sandbox}"]
        (unpacked := scratch / "source").mkdir()
        source, out = open_project(download_sdist(read_corpus()["rpds-py"], scratch), unpacked).folder, scratch / "out"
        log = Path(build(source, out, *flags)["log"]).read_text(errors="replace")
        maturin, variables = maturin_command(shutil.copytree(source, copy := scratch / "copy"), scratch, log)
        truewheel = [*TRUEWHEEL, "build", str(source), f"--out={out}", *flags]
        rows: dict[str, list[tuple[float, float]]] = defaultdict(list)
        recompiled: set[str] = set()
        for run in range(args.runs):
            make_cold(source)
            own = timed(truewheel)
            shutil.rmtree(scratch / "target", ignore_errors=True)
            rows["cold"].append((own, timed(maturin, variables)))
            for top in (source, copy):
                with (top / _EDITED).open("a") as file:
                    file.write(f'#[unsafe(no_mangle)] pub extern "C" fn edit_{run}() {{}}\n')
            rows["after an edit"].append((timed(truewheel), timed(maturin, variables)))
            recompiled.update(compiled(out))
            print("; ".join("{}: {:.1f} s, {:.1f} s".format(name, *pairs[-1]) for name, pairs in rows.items()))
    ratios = {name: statistics.median(own / peer for own, peer in pairs) for name, pairs in rows.items()}
    table = [
        (name, *(f"{statistics.median(it):.1f} s" for it in zip(*pairs, strict=True)), f"{ratios[name]:.2f}")
        for name, pairs in rows.items()
    ]
    print_table(["Build of rpds-py", "truewheel", "maturin", "Ratio"], table)
    print(f"\nAfter an edit of {_EDITED}, truewheel compiled: {', '.join(sorted(recompiled))}")
    return 0 if ratios["cold"] <= _MOST and recompiled == {_EDITED} else 1


if __name__ == "__main__":
    sys.exit(main())
