"""Build published projects, run their tests, and print the table that docs/reference/performance.md holds.

Each is built twice: cold in one sandbox with its own tests, then in the other with its smoke test. The two wheels
must be the same bytes. With --release, each is released instead, and then rebuilt from its release with an empty store.
"""

import argparse
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from common import CORPUS, TRUEWHEEL, build, download_sdist, print_table, read_corpus, timed, write_config

_STACKS = {"x86_64": "release", "aarch64": "release,cross-compile"}
_BUILD_STEPS = ("prepare", "before-all", "before-build", "build", "repair", "audit")


def _prepare(project: dict[str, Any], target: str, python: str, folder: Path) -> tuple[Path, list[str]]:
    folder.mkdir(parents=True, exist_ok=True)
    sdist = download_sdist(project, folder)
    flags = [f"--python={python}", f"--config={_STACKS[target]}"]
    for key in ("settings", f"{target}-settings"):
        if key in project:
            flags.append(f"--config={write_config(folder / f'{key}.toml', project[key])}")
    return sdist, flags


def reproduce(project: dict[str, Any], target: str, python: str, folder: Path) -> list[object]:
    sdist, flags = _prepare(project, target, python, folder)
    shutil.rmtree(out := folder / "release", ignore_errors=True)
    timed([*TRUEWHEEL, "release", str(sdist), f"--out={out}", "--sandbox=docker", *flags])
    seconds = timed([*TRUEWHEEL, "verify", str(out), "--rebuild", "--sandbox=bwrap"])
    return [project["name"], f"{seconds:.0f} s"]


def check(project: dict[str, Any], target: str, python: str, folder: Path) -> list[object]:
    sdist, flags = _prepare(project, target, python, folder)
    job = build(sdist, folder / "tested", *flags, "--sandbox=docker", "--no-cache")
    tests = job["checks"][0]["tests"] or {}
    if "passed" in project and tests.get("passed") != project["passed"][target]:
        raise RuntimeError(f"{tests.get('passed')} tests passed, not {project['passed'][target]}")

    smoke = {"test-command": f"python -c {shlex.quote(project['smoke'])}", "test-skip": []}
    flags.append(f"--config={write_config(folder / 'smoke.toml', smoke)}")
    again = build(sdist, folder / "smoked", *flags, "--sandbox=bwrap")
    if again["wheel"]["sha256"] != job["wheel"]["sha256"]:
        raise RuntimeError(f"{job['wheel']['path']} and {again['wheel']['path']} differ")

    seconds = sum(step["seconds"] for step in job["steps"] if step["name"] in _BUILD_STEPS)
    outcome = f"{tests.get('passed', 'all')} passed on glibc {tests['glibc']}" if tests else "it has none"
    wheel = job["wheel"]
    return [
        project["name"],
        project["kind"],
        wheel["tag"],
        f"{wheel['size'] / 1000:.0f} kB",
        f"{seconds:.0f} s",
        outcome,
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the projects to build; all by default")
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--target", choices=_STACKS, default="x86_64")
    parser.add_argument("--python", default="3.12")
    parser.add_argument("--out", type=Path, default=Path("wheelhouse/corpus"))
    parser.add_argument("--release", action="store_true")
    args = parser.parse_args()
    corpus = read_corpus(args.corpus)
    if unknown := set(args.names) - set(corpus):
        parser.error(f"the corpus has no {', '.join(sorted(unknown))}")

    rows, failed = [], []
    for name in args.names or corpus:
        try:
            rows.append(
                (reproduce if args.release else check)(
                    corpus[name], args.target, args.python, args.out / args.target / name
                )
            )
            print(f"{name}: passed", file=sys.stderr)
        except RuntimeError as error:
            print(f"{name}: FAILED\n{error}", file=sys.stderr)
            failed.append(name)
    headings = ["Rebuilt alike in"] if args.release else ["Kind", "Tag", "Size", "Cold build", "Its tests"]
    print_table(["Project", *headings], rows)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
