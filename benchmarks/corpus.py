"""Build published projects, run their tests, and print the table that docs/reference/corpus.md holds.

Each wheel must have the compiled modules and programs of the published one, and they must import and run. The
published one must pass the audit. A thorough
project is then built without any cache in Docker, and must give the same bytes. With --release, each is released
instead, and then rebuilt from its release with an empty store.
"""

import argparse
import shlex
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from common import CORPUS, TRUEWHEEL, build, download_sdist, print_table, read_corpus, timed, write_config
from published import compiled, published_wheel
from truewheel.platforms import NEWEST

_STACKS = {
    "x86_64": "release",
    "aarch64": "release,cross-compile",
    "musllinux_x86_64": "musllinux",
    "musllinux_aarch64": "musllinux,cross-compile",
    "win_amd64": "windows",
}
# The key of the corpus that says which projects are built for each.
_CHOSEN_BY = dict.fromkeys(_STACKS, "portable") | {"x86_64": "name", "aarch64": "thorough"}
# The tests whose names hash to one of twenty values, which are the same ones in every run.
_SAMPLE = {"test-requires": ["pytest-shard"], "test-environment": {"PYTEST_ADDOPTS": "--shard-id=0 --num-shards=20"}}


def _prepare(project: dict[str, Any], args: argparse.Namespace, folder: Path) -> tuple[Path, list[str]]:
    folder.mkdir(parents=True, exist_ok=True)
    keys = ("settings", "tests", f"{NEWEST[args.target].arch.name}-tests", f"{args.target}-tests")
    configs = {key: project[key] for key in keys if key in project}
    configs |= {"sample": _SAMPLE} if project.get("long") else {}
    files = [write_config(folder / f"{name}.toml", settings) for name, settings in configs.items()]
    stack = ",".join([_STACKS[args.target], *files, *args.config])
    return download_sdist(project, folder), [f"--python={args.python}", f"--config={stack}"]


def reproduce(project: dict[str, Any], args: argparse.Namespace, folder: Path) -> list[object]:
    sdist, flags = _prepare(project, args, folder)
    shutil.rmtree(out := folder / "release", ignore_errors=True)
    timed([*TRUEWHEEL, "release", str(sdist), f"--out={out}", "--sandbox=docker", *flags])
    seconds = timed([*TRUEWHEEL, "verify", str(out), "--rebuild", "--sandbox=bwrap"])
    return [project["name"], f"{seconds:.0f} s"]


def _use(modules: Collection[str], programs: Collection[str], smoke: str) -> str:
    code = f"{smoke}\nimport importlib\nfor name in {sorted(modules)}: importlib.import_module(name)"
    return " && ".join(["cd /tmp", shlex.join(["python", "-c", code]), *(f"{it} --help" for it in sorted(programs))])


def check(project: dict[str, Any], args: argparse.Namespace, folder: Path) -> list[object]:
    sdist, flags = _prepare(project, args, folder)
    theirs = published_wheel(project["sdist"], args.python, args.target, folder)
    modules, programs = compiled(theirs) if theirs else (set(), set())
    if theirs:
        timed([*TRUEWHEEL, "audit", str(theirs), *(f"--waive={it}" for it in project.get("their-faults", ()))])
    using = write_config(folder / "use.toml", {"after-test": _use(modules, programs, project.get("smoke", ""))})
    job = build(sdist, folder / "tested", *flags, f"--config={using}", "--sandbox=bwrap")
    wheel, tests = job["wheel"], job["checks"][0]["tests"]
    if tests is None:
        raise RuntimeError("its settings skip the tests, so nothing was imported")
    if project.get("passed", {}).get(args.target, tests.get("passed")) != tests.get("passed"):
        raise RuntimeError(f"{tests.get('passed')} tests passed, not {project['passed'][args.target]}")
    if lacking := (modules | programs) - set().union(*compiled(folder / "tested" / Path(wheel["path"]).name)):
        raise RuntimeError(f"it lacks {', '.join(sorted(lacking))}")

    if project.get("thorough"):
        again = build(sdist, folder / "again", *flags, "--sandbox=docker", "--no-cache", "--no-test")
        if again["wheel"]["sha256"] != wheel["sha256"]:
            raise RuntimeError(f"{wheel['path']} and {again['wheel']['path']} differ")
    found = len(modules | programs) if theirs else "no wheel is published"
    row = [project["name"], wheel["tag"], f"{wheel['size'] / 1000:,.0f} kB", found, tests.get("passed", "")]
    return [*row, " ".join(next(iter(tests.items()))), "yes" if project.get("thorough") else ""]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default those that the corpus chooses for the target")
    parser.add_argument("--corpus", type=Path, default=CORPUS)
    parser.add_argument("--target", choices=_STACKS, default="x86_64")
    parser.add_argument("--python", default="3.12")
    parser.add_argument("--out", type=Path, default=Path("wheelhouse/corpus"))
    parser.add_argument("--config", action="append", default=[], help="a further config for each project")
    parser.add_argument("--release", action="store_true")
    parser.add_argument("--skip-long", action="store_true", help="leave out those that take over five minutes")
    args = parser.parse_args()
    corpus = read_corpus(args.corpus)
    if unknown := set(args.names) - set(corpus):
        parser.error(f"the corpus has no {', '.join(sorted(unknown))}")
    key = "thorough" if args.release else _CHOSEN_BY[args.target]
    names = args.names or [name for name, project in corpus.items() if project.get(key)]

    rows, failed = [], []
    for name in (name for name in names if not (args.skip_long and corpus[name].get("long"))):
        try:
            folder = args.out / args.target / name
            rows.append((reproduce if args.release else check)(corpus[name], args, folder))
            print(f"{name}: passed {rows[-1][1:]}", file=sys.stderr)
        except RuntimeError as error:
            print(f"{name}: FAILED\n{error}", file=sys.stderr)
            failed.append(name)
    checked = ["Tag", "Size", "Modules and programs", "Tests passed", "On", "Alike in both sandboxes"]
    print_table(["Project", *(["Rebuilt alike in"] if args.release else checked)], rows)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
