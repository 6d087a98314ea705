"""Finding the first commit at which a cell fails, with `git bisect run` in a clone."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from truewheel.ci.matrix import Matrix, read_matrix
from truewheel.ci.run import Choice, run_matrix
from truewheel.errors import JobError, MachineError, SettingsError, explained
from truewheel.observer import Observer
from truewheel.pipeline.options import Options
from truewheel.processes import run_process
from truewheel.results import Failure
from truewheel.source import git
from truewheel.store.disk import Store

# What `git bisect run` takes for each verdict.
_GOOD, _BAD, _SKIP, _ABORT = 0, 1, 125, 255
_VERDICTS = {_GOOD: "passes", _BAD: "fails", _SKIP: "cannot be built"}


def bisect(matrix: Matrix, cells: Sequence[str], good: str, bad: str, flags: Sequence[str], observer: Observer) -> str:
    """Returns the commit's hash and subject. The matrix is today's, since older commits may lack it."""
    source, cell = matrix.source.resolve(), cells[-1]
    if not source.is_dir() or not (root := git.find_root(source)):
        raise SettingsError(f"{matrix.source} is not in a git checkout")
    good, bad = _commit(root, good, "--good"), _commit(root, bad, "--bad")
    # A tag on a release branch stands for the commit that it branched from.
    if (good := git.run(root, "merge-base", good, bad, check=False)) in ("", bad):
        raise SettingsError("--good must be earlier than --bad, and share its history")

    with Store(observer).scratch() as scratch:
        clone = scratch / "clone"
        git.run(scratch, "clone", "--quiet", "--shared", "--no-checkout", str(root), str(clone))
        step = [sys.executable, "-P", "-m", "truewheel", "ci", "bisect-step", str(matrix.path.resolve()), *cells]
        step += [f"--source={clone / source.relative_to(root)}", f"--origin={root}", f"--out={scratch / 'out'}", *flags]
        for commit, expected, flag in ((bad, _BAD, "--bad"), (good, _GOOD, "--good")):
            git.run(clone, "checkout", "--quiet", "--detach", commit)
            if (status := _wait(step, clone, observer)) not in _VERDICTS:
                raise MachineError(f"{cell} could not be run at {commit[:12]}")
            if status != expected:
                raise SettingsError(f"{cell} {_VERDICTS[status]} at {commit[:12]}, which was given as {flag}")
        git.run(clone, "bisect", "start", bad, good)
        _wait(git.command("bisect", "run", *step), clone, observer)
        log = git.run(clone, "bisect", "log").splitlines()
    if found := [line.partition(": [")[2].replace("]", "", 1) for line in log if line.startswith("# first bad commit")]:
        return found[0]
    if possible := [line.partition(": ")[2] for line in log if line.startswith("# possible first bad commit")]:
        raise JobError(
            "some commits cannot be built, so the first to fail is one of these", excerpt="\n".join(possible)
        )
    raise MachineError("the search ended early, because a commit could not be run")


def _commit(root: Path, revision: str, flag: str) -> str:
    if commit := git.run(
        root, "rev-parse", "--verify", "-q", "--end-of-options", f"{revision}^{{commit}}", check=False
    ):
        return commit
    raise SettingsError(f"{flag}: {root} has no commit '{revision}'")


def _wait(argv: Sequence[str], folder: Path, observer: Observer) -> int:
    """Steps report on standard error. Git's own talk is left out."""
    env = git.environment()
    return run_process(
        argv, observer.token, lambda _talk: None, env=env, cwd=folder, stop_with=signal.SIGINT, keeps_stderr=True
    )


def judge(
    matrix: Path, cells: Sequence[str], options: Options, origin: Path, out: Path, observer: Observer
) -> tuple[int, str]:
    """One step, in the clone: the status for git, which would take any error for a verdict, and a line to show."""
    failure: Failure | None
    try:
        _check_out_submodules(Path.cwd(), origin)
        run = run_matrix(
            read_matrix(matrix, str(matrix), options.source),
            Choice(cells),
            options,
            out,
            out / ".reports",
            observer,
            [],
        )
        failure = run.failure or next((result.failure for result in run.jobs if result.failure), None)
    except SettingsError as error:
        failure = Failure.of(error, "start")
    except Exception as error:
        return _ABORT, explained(error).message
    status = {0: _GOOD, 1: _BAD, 2: _SKIP}.get(failure.exit_status if failure else 0, _ABORT)
    reason = f" ({failure.step}: {failure.message})" if failure else ""
    return status, f"{git.run(Path.cwd(), 'log', '-1', '--format=%h %s')}: {_VERDICTS.get(status, 'stopped')}{reason}"


def _check_out_submodules(clone: Path, origin: Path) -> None:
    """From the user's own, and never from the network."""
    for path in map(Path, git.list_files(clone).submodules):
        theirs = origin / path.relative_to(clone)
        if not (theirs / ".git").exists():
            if not theirs.is_dir():
                raise SettingsError(f"the checkout no longer has the submodule {path.relative_to(clone)}")
            continue
        if not (path / ".git").exists():
            git.run(clone, "clone", "--quiet", "--shared", "--no-checkout", str(theirs), str(path))
        git.run(path, "checkout", "--quiet", "--detach", git.run(clone, "rev-parse", f"HEAD:{path.relative_to(clone)}"))
        _check_out_submodules(path, theirs)
